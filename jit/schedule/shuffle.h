// How a block carries out a shuffle (jit/nest/strips.h).
//
// A *group* is a number of rows in which every strip is whole vectors. A thread has the same few vectors, its
// *slots*, in every group, so it works out once where their elements lie in shared memory. A tile is some
// groups, and a block takes several tiles in turn if that work is worth spreading over more.
#ifndef WEFT_JIT_SCHEDULE_SHUFFLE_H
#define WEFT_JIT_SCHEDULE_SHUFFLE_H

#include "jit/nest/strips.h"
#include "jit/schedule/chip.h"

typedef struct {
    const Shuffle *shuffle;
    int threads;
    int width; // elements in a vector
    int piece; // elements that stay together on both sides
    int group_rows, groups, turns;
    int gaps; // vectors of padding in a group, against bank conflicts: none, or one after each strip
    int tile_bytes, shared_bytes; // the second includes the list of strips
    Expr *blocks;
} ShufflePlan;

// The longest row, in bytes of the destination, for which there is always a plan.
int shuffle_most_bytes(const Chip *chip);

// At least one plan, the likeliest to be fastest first. With `threads` of 0 they may choose their own.
ShufflePlan *shuffle_plans(const Shuffle *shuffle, const Chip *chip, int threads, int *count);

const char *shuffle_text(const ShufflePlan *plan);

// Fails with ERROR_INTERNAL if the plan breaks a rule that device/shuffle.hip relies on.
void shuffle_verify(const ShufflePlan *plan);

#endif
