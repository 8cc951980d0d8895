// What a plan takes for granted of the variables, beyond their declarations, and the condition by which the
// launch program checks it.
#ifndef WEFT_JIT_SEARCH_BELIEFS_H
#define WEFT_JIT_SEARCH_BELIEFS_H

#include "jit/expr/expr.h"
#include "protocol/request/graph.h"

// Of one variable.
typedef struct {
    int64_t multiple; // a power of two, in units of the declared one
    int64_t most;     // or 0, and then nothing is assumed unless it is pinned
    bool is_pinned;   // at its typical value
    bool is_positive;
} Belief;

// A bit for each variable in it.
uint64_t variables_in(ExprPool *pool, Expr *e);

// What the variable is then a multiple of.
int64_t belief_unit(const Variable *variable, Belief belief);

// Gives the condition under which they hold, and sets the `values` for expr_assume().
Expr *beliefs_hold(ExprPool *pool, const Belief *beliefs, Expr *values[MAX_VARIABLES]);

// Lowers each multiple as far as it can be without lowering the score. Where one of several would do, the
// innermost length keeps its own: a row is usually whole vectors, and a count of rows or a position is not.
void beliefs_weaken(const Program *program, const Graph *graph, Belief *beliefs,
                    int64_t (*score)(const Belief *, void *), void *context);

#endif
