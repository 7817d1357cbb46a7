/* pgcore's C interface. `pgcore.get_include()` gives the folder of this file.
 *
 * The rollout loop calls an environment and a policy through tables, on a block of rollouts. Every
 * buffer of a block is laid out [row][rollout]: row r of rollout i is buffer[r * stride + i]. Rows
 * are aligned to 64 bytes and padded, so vector code may run past `count` up to `stride`.
 *
 * Nothing here is called with the GIL, and several threads may run blocks at once.
 */
#ifndef PGCORE_H
#define PGCORE_H

#include <stddef.h>
#include <stdint.h>

#define PG_VERSION 1
#define PG_STRETCH 16

/* How a step leaves an episode. A negative status is a failure, which stops the whole call. */
enum { PG_RUNNING = 0, PG_TERMINATED = 1, PG_TRUNCATED = 2 };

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
    double *ended;        /* one row: `step` writes PG_TERMINATED or PG_TRUNCATED to end an episode.
                             Where it is not 0, a rollout may be skipped: its results are ignored. */
    double *scratch;      /* `scratch` rows, for the length of a call */
    pg_random *random;
} pg_world;

typedef struct pg_environment {
    int version;        /* PG_VERSION */
    ptrdiff_t states;   /* rows of state */
    ptrdiff_t observed; /* the first rows of the state, which the policy sees */
    ptrdiff_t actions;  /* rows of action */
    ptrdiff_t choices;  /* n if the one row of action is 0, ..., n - 1; else 0 */
    ptrdiff_t capacity; /* if not 0: one block at a time, of at most this many, in fixed slots */
    ptrdiff_t scratch;  /* rows of scratch */
    int stochastic;     /* whether it draws from `random` */
    int terminates;     /* whether it writes `ended` */
    void *constants;    /* passed to both functions */
    /* Both return 0, or anything else to report a failure.
     * Without `reset`, every state starts at zero. */
    int (*reset)(void *constants, pg_world *world);
    int (*step)(void *constants, pg_world *world);
} pg_environment;

/* The functions that pgcore.NativeEnvironment takes in place of a table. `random` holds the
 * uniform numbers and then the normal ones that it was asked to draw.
 *
 * For one rollout at a time, with plain vectors. Both return a status. */
typedef int pg_reset_one(const double *constants, double *state, const double *random);
typedef int pg_step_one(const double *constants, ptrdiff_t step, double *state,
                        const double *action, const double *random, double *reward);

/* For a block, with rows as in pg_world. Both return 0, or anything else to report a failure. */
typedef int pg_reset_block(const double *constants, ptrdiff_t count, ptrdiff_t stride,
                           double *state, const double *random);
typedef int pg_step_block(const double *constants, ptrdiff_t step, ptrdiff_t count,
                          ptrdiff_t stride, double *state, const double *action,
                          const double *random, double *reward, double *ended);

/* A task's policy for a simulator with its own loop, one rollout at a time, with plain vectors.
 * `task.controller()` gives a capsule of one, named "pg_controller". No call allocates or needs the
 * GIL. Use a controller from one thread at a time, and keep the capsule alive meanwhile. */
typedef struct pg_controller {
    int version;
    ptrdiff_t parameters, inputs, actions, noises, n_features, horizon;
    /* Starts an episode, copying theta. Its noise is that of task.rollout(theta, rng=seed) at this
     * index, or none unless `explore`. */
    void (*begin)(struct pg_controller *self, const double *theta, uint64_t seed, uint64_t rollout,
                  int explore);
    /* Takes the next step. `noise` may be NULL. Returns 0, or -1 outside an episode's horizon. */
    int (*act)(struct pg_controller *self, const double *observation, double *action,
               double *noise);
    /* Of the latest step: its features, and sum += weight * grad log pi. Both return -1 if there
     * is none. */
    int (*features)(struct pg_controller *self, double *out);
    int (*score)(struct pg_controller *self, double weight, double *sum);
} pg_controller;

/* Users write no policies in C, so the rest of this file may change between releases. */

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
    /* Returns 0, or -1 with a Python exception set, which only a policy in Python does. */
    int (*act)(void *constants, pg_agent *agent);
    /* Adds the sum of weight * grad log pi over at most PG_STRETCH steps, from `agent->step` on,
     * to the `parameters` rows of `sum`. `weight` has a row for each step. May be NULL. */
    void (*score)(void *constants, const pg_agent *agent, ptrdiff_t steps, const double *weight,
                  double *sum);
    /* Fills one row with direction . grad log pi, for one step. May be NULL. */
    void (*slope)(void *constants, const pg_agent *agent, const double *direction, double *out);
} pg_policy;

#endif
