// Counts what a route asks of a chip, by evaluating its expressions for one wave: cache lines, sectors, bank
// conflicts and instructions.
#ifndef WEFT_JIT_SEARCH_COUNT_H
#define WEFT_JIT_SEARCH_COUNT_H

#include "jit/schedule/route.h"

// For one wave, over the average tile.
typedef struct {
    double instructions;
    double code;                   // instructions that the compiler has to make, over all phases
    double shared_words;           // that unrolled reads of shared memory may have the compiler hold at once
    double words;                  // registers that hold loads in flight
    double lines[OPERAND_SLOTS];   // cache lines, counted anew for each instruction
    double sectors[OPERAND_SLOTS]; // likewise
    double bank_cycles;
    double round_trips; // to global memory, one after another
    double conflicts;   // those cycles over the conflict-free count. 0 in an estimate, and for a timed chip
    int shared_bytes;
} Demand;

Demand demand_count(const Route *route, double tiles_along_run);

#endif
