// Searches for a sweep's spread: from a few first guesses, it keeps moving a factor of 2 from one digit to
// another while the model sees a gain.
#ifndef WEFT_JIT_FORMULA_CLIMB_H
#define WEFT_JIT_FORMULA_CLIMB_H

#include "jit/formula/model.h"

typedef struct {
    Spread spread;
    Verdict verdict;
    bool is_restaged; // other than the model would have it
} Candidate;

typedef struct {
    const Model *model;
    const Braid *braids;
    int braid_count;
    int threads; // 0 if the spread may choose
    int most_slots;
    bool any_pointer;
    bool never_stages;
    int effort; // about how many spreads it may weigh
} Search;

// Every sound spread that it met, in no order. There may be none.
Candidate *climb(const Search *search, int *count);

#endif
