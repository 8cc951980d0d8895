// Finds how operands lie in memory by trying points. What it finds steers plans, and never decides a result.
#ifndef WEFT_JIT_FORMULA_PROBE_H
#define WEFT_JIT_FORMULA_PROBE_H

#include "jit/formula/sweep.h"

// A kernel is planned for two sets of values of its variables: their typical or else large ones, and their
// typical or else small ones.
typedef enum { SIZES_LARGE, SIZES_SMALL, SIZES_COUNT } Sizes;

typedef struct {
    const Sweep *sweep;
    double lengths[SIZES_COUNT][MAX_RANK];
    // Offsets are found with large values that have no factor of 2 but those that were declared, since no
    // other could be proved.
    int64_t variables[MAX_VARIABLES], odd_lengths[MAX_RANK];
    int64_t *values; // by node
    bool *counts_up; // likewise
    int *found_at, point_count;
} Probe;

Probe *probe_new(const Sweep *sweep);

// In elements. Whatever comes from memory is taken to be scattered, unless it `counts_up`.
int64_t probe_offset(Probe *probe, int operand, const int64_t *point);

#endif
