// Lowering: a view's chain of transforms becomes one offset and one condition over the view's indices.
#ifndef WEFT_JIT_NEST_LOWER_H
#define WEFT_JIT_NEST_LOWER_H

#include "jit/expr/expr.h"

// The offset is in elements, and means nothing where `valid` is 0.
typedef struct {
    Expr *offset, *valid;
} Access;

// Axis k of the result is dimension k of the view's final shape.
Access lower_view(ExprPool *pool, const View *view);

Access access_substitute(ExprPool *pool, Access access, Expr *const *values);

#endif
