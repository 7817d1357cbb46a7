/* An environment as a table over a block of rollouts: stop a noisy cart at zero. */
#include <math.h>
#include <pgcore.h>

static double dt = 0.1;

static int reset(void *constants, pg_world *world) {
    (void)constants;
    double *position = world->state;
    world->random->uniform(world->random, position, 1);
    for (ptrdiff_t i = 0; i < world->count; i++) position[i] = 2 * position[i] - 1;
    return 0;
}

static int step(void *constants, pg_world *world) {
    const double h = *(double *)constants;
    double *position = world->state, *velocity = world->state + world->stride;
    double *gust = world->scratch;
    world->random->normal(world->random, gust, 1);
    for (ptrdiff_t i = 0; i < world->count; i++) {
        const double push = world->action[i];
        velocity[i] += h * push + 0.02 * gust[i];
        position[i] += h * velocity[i];
        world->reward[i] = 1 - position[i] * position[i] - 0.01 * push * push;
        world->ended[i] = fabs(position[i]) > 2 ? PG_TERMINATED : PG_RUNNING;
    }
    return 0;
}

pg_environment cart = {
    .version = PG_VERSION,
    .states = 2, .observed = 2, .actions = 1, .scratch = 1,
    .stochastic = 1, .terminates = 1,
    .constants = &dt, .reset = reset, .step = step,
};
