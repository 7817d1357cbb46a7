/* The tables through which the rollout loop calls an environment and a policy.
 *
 * Both work on a block of rollouts. Every buffer is laid out [row][rollout]: row r of rollout i
 * is buffer[r * stride + i]. Rows are aligned to 64 bytes and padded, so vector code may run past
 * `count` up to `stride`.
 */
#ifndef PGCORE_H
#define PGCORE_H

#include <stddef.h>

#define PG_STRETCH 16

/* Random numbers from one stream per rollout. Each call fills `rows` rows of `out`. */
typedef struct pg_random {
    void (*normal)(struct pg_random *self, double *out, ptrdiff_t rows);
    void (*uniform)(struct pg_random *self, double *out, ptrdiff_t rows); /* in [0, 1) */
} pg_random;

/* What an environment sees of a block. */
typedef struct pg_world {
    ptrdiff_t count, stride;
    ptrdiff_t step;       /* steps taken so far, the same for the whole block */
    double *state;        /* `states` rows, zero before `reset` */
    const double *action; /* `actions` rows */
    double *reward;       /* one row, which `step` fills */
    double *ended;        /* one row: `step` writes 1 to end an episode. Where it is 1 already,
                             the rollout may be skipped and its results are ignored. */
    double *scratch;      /* `states` rows, for the length of a call */
    pg_random *random;
} pg_world;

typedef struct pg_environment {
    ptrdiff_t states;   /* rows of state */
    ptrdiff_t observed; /* the first rows of the state, which the policy sees */
    ptrdiff_t actions;  /* rows of action */
    int stochastic;     /* whether it draws from `random` */
    int terminates;     /* whether it writes `ended` */
    void *constants;    /* passed to both functions */
    /* Both return 0 on success. Without `reset`, every state starts at zero. */
    int (*reset)(void *constants, pg_world *world);
    int (*step)(void *constants, pg_world *world);
} pg_environment;

/* What a policy sees of a block. */
typedef struct pg_agent {
    ptrdiff_t count, stride;
    ptrdiff_t step;
    const double *theta;       /* one vector if `shared`, else a row for each parameter */
    int shared;
    const double *observation; /* `inputs` rows for each step */
    double *noise;             /* `noises` rows for each step: `act` fills them for `score` */
    double *trace;             /* for each step, `traces` * `stride` doubles that `act` may leave
                                  for `score`, in place of the observation. NULL if not kept. */
    double *memory;            /* `memories` rows that last for an episode, zero at its start */
    double *action;            /* the rows that `act` fills */
    double *scratch;           /* `scratch` aligned doubles, for the length of a call */
    pg_random *random;         /* NULL asks for the noise-free action */
} pg_agent;

typedef struct pg_policy {
    ptrdiff_t parameters;
    ptrdiff_t inputs; /* 0 for a policy that follows the clock alone */
    ptrdiff_t noises;
    ptrdiff_t traces;
    ptrdiff_t memories;
    ptrdiff_t scratch;
    void *constants;
    void (*act)(void *constants, pg_agent *agent);
    /* Adds the sum of weight * grad log pi over at most PG_STRETCH steps, from `agent->step` on,
     * to the `parameters` rows of `sum`. `weight` has a row for each step. */
    void (*score)(void *constants, const pg_agent *agent, ptrdiff_t steps, const double *weight,
                  double *sum);
    /* Fills one row with direction . grad log pi, for one step. May be NULL. */
    void (*slope)(void *constants, const pg_agent *agent, const double *direction, double *out);
} pg_policy;

#endif
