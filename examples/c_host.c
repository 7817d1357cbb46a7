/* A simulator in C that hosts Python, and calls a pgcore policy from its own loop.
 * It learns to hold a point at zero. argv[1] is the Python whose environment has pgcore. */
#include <Python.h>
#include <pgcore.h>

enum { EPISODES = 32, STEPS = 15 };

static const char *setup =
    "import numpy as np, pgcore as pg\n"
    "task = pg.Task(pg.External(states=1, actions=1), pg.LinearGaussian(1, 1, 0.2), 15)\n"
    "controller = task.controller()\n"
    "def gradient(scores, rewards):\n"
    "    scores, rewards = (np.frombuffer(x).reshape(-1, 15) for x in (scores, rewards))\n"
    "    episodes = pg.Episodes(scores=scores, rewards=rewards)\n"
    "    return pg.PolicyGradientTheorem().from_episodes(episodes).gradient[0]\n";

static double scores[EPISODES][STEPS], rewards[EPISODES][STEPS];

static void simulate(pg_controller *policy, const double *theta, uint64_t seed) {
    for (int i = 0; i < EPISODES; i++) {
        double x = i % 2 ? 1 : -1, action;
        policy->begin(policy, theta, seed, i, 1);
        for (int t = 0; t < STEPS; t++) {
            policy->act(policy, &x, &action, NULL);
            scores[i][t] = 0;
            policy->score(policy, 1.0, &scores[i][t]);
            x += action;
            rewards[i][t] = -x * x;
        }
    }
}

static PyObject *view(void *data) { return PyMemoryView_FromMemory(data, sizeof scores, PyBUF_READ); }

int main(int argc, char **argv) {
    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    if (argc > 1) PyConfig_SetBytesString(&config, &config.executable, argv[1]);
    if (PyStatus_Exception(Py_InitializeFromConfig(&config)) || PyRun_SimpleString(setup)) return 1;
    PyConfig_Clear(&config);

    PyObject *python = PyImport_AddModule("__main__");
    PyObject *capsule = PyObject_GetAttrString(python, "controller");
    pg_controller *policy = PyCapsule_GetPointer(capsule, "pg_controller");
    if (!policy || policy->version != PG_VERSION) return 1;

    double theta = 0;
    for (int update = 0; update < 200; update++) {
        Py_BEGIN_ALLOW_THREADS
        simulate(policy, &theta, update);
        Py_END_ALLOW_THREADS
        PyObject *slope = PyObject_CallMethod(python, "gradient", "NN", view(scores), view(rewards));
        if (!slope) return PyErr_Print(), 1;
        theta += copysign(0.1 / (1 + update / 10.0), PyFloat_AsDouble(slope));
        Py_DECREF(slope);
    }
    printf("Gain %.2f (-1 is best)\n", theta);
    Py_DECREF(capsule);
    return Py_FinalizeEx() || fabs(theta + 1) > 0.1;
}
