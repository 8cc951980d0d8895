// Launches a generated kernel on the host, and compares every buffer with the plain interpreter's.
#ifndef WEFT_TESTS_JIT_LAUNCHER_H
#define WEFT_TESTS_JIT_LAUNCHER_H

#include "jit/emit/result.h"

#include <jansson.h>

// The results of a program at these values, which the caller frees. Fails the test if a guard does.
int64_t *launcher_results(const Program *program, json_t *request, const json_t *values);

// Launches with pointers as the request expects, and then with misaligned ones. Each buffer, and each part,
// is a heap block of its exact size, so that a sanitized build sees any stray access. Gives NULL, or else
// what went wrong and in which launch.
const char *launcher_check(const JitKernel *kernel, json_t *request, json_t *values, uint64_t seed,
                           bool *misaligned);

#endif
