// Integer operations of a formula as index expressions, where that is exact: a formula's integers wrap at 64
// bits, and expressions do not.
#ifndef WEFT_JIT_FORMULA_INDEX_H
#define WEFT_JIT_FORMULA_INDEX_H

#include "jit/expr/expr.h"
#include "protocol/request/graph.h"

// Within this of 0, sums of a few numbers cannot wrap.
#define TAME_LIMIT (INT64_C(1) << 60)

static inline bool range_is_tame(int64_t low, int64_t high) {
    return low > -TAME_LIMIT && high < TAME_LIMIT;
}

// NULL if no expression is equal to the operation. `b` is NULL for an operation on one value.
Expr *index_apply(ExprPool *pool, NodeOp op, Expr *a, Expr *b);

// The conditions "e is not 0", and "this condition does not hold".
Expr *index_truth(ExprPool *pool, Expr *e);
Expr *index_not(ExprPool *pool, Expr *condition);

// Both conditions. Of two bounds on one sum it keeps the tighter.
Expr *index_both(ExprPool *pool, Expr *a, Expr *b);

#endif
