// Finds how operands lie in memory by trying points. What it finds steers plans, and never decides a result.
#ifndef WEFT_JIT_FORMULA_PROBE_H
#define WEFT_JIT_FORMULA_PROBE_H

#include "jit/formula/sweep.h"

// A kernel is planned for two sets of values of its variables: their typical or else large ones, and their
// typical or else small ones.
typedef enum { SIZES_LARGE, SIZES_SMALL, SIZES_COUNT } Sizes;

// A sweep with so many points keeps a chip busy.
#define MANY_POINTS 5e7

typedef struct {
    const Sweep *sweep;
    double lengths[SIZES_COUNT][MAX_RANK];
    // Offsets are found with large values that have no factor of 2 but those that were declared, since no
    // other could be proved.
    int64_t variables[MAX_VARIABLES], odd_lengths[MAX_RANK];
    // The axes whose lengths are unknown, and those of them that are not inner ones; and for each axis a
    // length that it may well have. usual_guess() sets these.
    bool is_ordinary;
    uint64_t guessed, outer;
    uint64_t row; // as in Roles
    double ordinary[MAX_RANK];
    uint64_t shared; // the streams whose elements each serve many points of such an axis
    int64_t *values; // by node
    bool *counts_up; // likewise
    int *found_at, point_count;
} Probe;

Probe *probe_new(const Sweep *sweep);

// From now on offsets are found with the factors of 2 that these give too.
void probe_believe(Probe *probe, const Belief *beliefs);

// Along these axes, at large sizes.
double probe_points(const Probe *probe, uint64_t axes);

// Of an expression that has no axes, at the values with which offsets are found.
int64_t probe_value(const Probe *probe, Expr *e);

// In elements. Whatever comes from memory is taken to be scattered, unless it `counts_up`.
int64_t probe_offset(Probe *probe, int operand, const int64_t *point);

// A stream's stride along each axis, without sign. Gives the axis that has the least but for 0, or -1.
int probe_strides(Probe *probe, const Stream *stream, int64_t strides[MAX_RANK]);

#endif
