// Runs a request's kernel on the host and compares every buffer with the plain interpreter's.
#ifndef WEFT_TESTS_JIT_RUNNER_H
#define WEFT_TESTS_JIT_RUNNER_H

#include "jit/emit/kernel.h"
#include "jit/jit.h"
#include "jit/passes.h"
#include "jit/search/candidates.h"
#include "tests/reference/reference.h"

typedef struct {
    Arena arena;
    json_t *json, *values;
    Request request;
    KernelPlan plan;  // a test may replace its routes before trial_run()
    JitKernel kernel; // from the first trial_run(); later ones may have other values
} Trial;

// Plans for `target`. `values` may be NULL, and `plan` as in JitOptions.
void trial_open(Trial *trial, json_t *request, json_t *values, const char *target, const char *plan);

// The same from JSON text, with ' for ".
void trial_open_text(Trial *trial, const char *request, const char *values, const char *target,
                     const char *plan);

json_t *trial_json(const char *text);

// Calls work(context) with the trial's arena open, and fails the test if that fails.
void trial_call(Trial *trial, void (*work)(void *context), void *context);

// Readies a move for routes of the test's own, which then serve all values of its variables. Gives their
// goal.
Goal trial_one_route(MovePlan *move);

JitKernel trial_emit(Trial *trial);

// The blocks that a launch with the trial's values has.
int64_t trial_grid(const Trial *trial, const JitKernel *kernel);

// Fails the test unless launcher_check() finds the kernel right.
void trial_run(Trial *trial, uint64_t seed);

// Whether a step of the launch program is not 0 at the trial's values.
bool trial_holds(const Trial *trial, Value condition);

void trial_close(Trial *trial);

// 1 in an ordinary run; WEFT_TEST_SCALE multiplies the number of random cases.
int trial_scale(void);

#endif
