// What one instruction of one wave asks of memory, found by evaluating its offset in each lane.
#ifndef WEFT_JIT_SCHEDULE_BANKS_H
#define WEFT_JIT_SCHEDULE_BANKS_H

#include "jit/expr/expr.h"
#include "jit/schedule/chip.h"

enum { MOST_LANES = 64 };

// This many of an item's transfers stand for them all.
enum { SAMPLED_TRANSFERS = 3 };

// The value of e in each lane of one of a typical tile's waves, at one of its steps.
void wave_sample_at(ExprPool *pool, const Chip *chip, Expr *e, int wave, int step, int64_t *values);

static inline void wave_sample(ExprPool *pool, const Chip *chip, Expr *e, int64_t *values) {
    wave_sample_at(pool, chip, e, 0, 0, values);
}

// The cycles that shared memory takes for a wave's access of `width` elements at each lane's offset.
int bank_cycles(const Chip *chip, const int64_t *offsets, int element_size, int width, bool reads);

// The cache lines or sectors, of `unit_bytes` each, that the lanes' offsets fall in.
int units_touched(const Chip *chip, const int64_t *offsets, int element_size, int unit_bytes);

#endif
