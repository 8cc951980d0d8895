// Counts what a route asks of a chip, by evaluating its expressions for one wave: cache lines, sectors, bank
// conflicts and instructions.
#ifndef WEFT_JIT_SEARCH_COUNT_H
#define WEFT_JIT_SEARCH_COUNT_H

#include "jit/schedule/route.h"
#include "jit/search/geometry.h"

// A few of an item's transfers stand for them all.
enum { MOST_LANES = 64, SAMPLED_TRANSFERS = 3 };

// For one wave, over the average tile.
typedef struct {
    double instructions;
    double code;                // instructions that the compiler has to make, over all phases
    double words;               // registers that hold loads in flight
    double lines[SIDE_COUNT];   // cache lines, counted anew for each instruction
    double sectors[SIDE_COUNT]; // likewise
    double bank_cycles;
    double round_trips; // to global memory, one after another
    int shared_bytes;
} Traffic;

Traffic traffic_count(const Route *route, double tiles_along_run);

// guess.c
Traffic traffic_guess(const Plan *plan, const Geometry *geometry);

// The value of e in each lane of a typical wave.
void traffic_sample(const Job *job, Expr *e, int64_t *values);

// The cycles that shared memory takes for a wave's access of `width` elements at each lane's offset.
int traffic_bank_cycles(const Chip *chip, const int64_t *offsets, int element_size, int width);

#endif
