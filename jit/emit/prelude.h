// What comes before a kernel of routes: the parts of jit/device/ that it uses, and its moves' own functions.
#ifndef WEFT_JIT_EMIT_PRELUDE_H
#define WEFT_JIT_EMIT_PRELUDE_H

#include "jit/emit/library.h"
#include "jit/nest/values.h"

// Set the two arenas, and zero the rest.
typedef struct {
    Library library;
    Text functions;
    bool adds[DTYPE_COUNT];
} Prelude;

// With S, C and D the unsigned types of the elements' sizes, a move K that converts gets
//     template <int N> Vec<D, N> convertK(Vec<S, N> x)                     or, with any scale,
//     template <int N> Vec<D, N> convertK(Vec<S, N> x, Vec<C, N> scale)
// and a type T that a move adds to gets
//     template <int N> void atomic_add_T(D *to, Vec<D, N> x)               and sum_T(x...), of such Vecs.
void prelude_add(Prelude *prelude, const Values *values, int move);

void prelude_emit(const Prelude *prelude, Text *out);

#endif
