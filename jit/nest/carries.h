// How index expressions change when the indices move by a step, with no division.
//
// A *counter* keeps the remainder of one division. A step adds its own remainder to it, and if that reaches
// the divisor, takes the divisor off and raises a *carry*. An expression is *steady* if it is linear in the
// indices and in the counters' quotients and remainders. It then changes by an amount that depends on the
// step alone, plus a weight for each carry that was raised. The dividend of a counter is itself steady, so
// carries ripple.
#ifndef WEFT_JIT_NEST_CARRIES_H
#define WEFT_JIT_NEST_CARRIES_H

#include "jit/expr/expr.h"

// Past these, dividing by a multiplier is less work.
enum { MOST_CARRIES = 32, MOST_RIPPLES = 3 };

// By carry. A weight does not vary, and NULL is 0.
typedef struct {
    Expr *weights[MOST_CARRIES];
} Change;

typedef struct {
    Expr *dividend, *divisor; // the divisor is at least 1
    int number;
    int carry_in; // an earlier carry that adds 1, which fits in with the step's own remainder; or -1
    // Each other earlier carry that alters the remainder is added by itself, and may raise a carry of its
    // own.
    int ripple_count;
    struct {
        int carry;
        Expr *amount;
    } ripples[MOST_RIPPLES];
    int first_carry; // that of the step; those of the ripples follow
    Change quotient, remainder;
} Counter;

// Set the first two fields and zero the rest. All of this runs inside arena_run().
typedef struct {
    ExprPool *pool;
    int most_carries; // at most MOST_CARRIES
    int carry_count, counter_count;
    Counter *counters[MOST_CARRIES]; // each after those that its dividend uses
    struct CarryNote **notes;        // by an expression's id
    uint32_t note_count;
} Carries;

// Tells it of a whole expression first, so that a quotient and a remainder that belong together share a
// counter.
void carries_survey(Carries *carries, Expr *e);

// NULL if e is not steady. It adds the counters that e needs.
const Change *carries_change(Carries *carries, Expr *e);

// Of a steady EXPR_DIV or EXPR_MOD.
const Counter *carries_counter(Carries *carries, Expr *e);

#endif
