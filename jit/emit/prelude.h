// The fixed device code in jit/device/ that a kernel's source begins with. These run inside arena_run().
#ifndef WEFT_JIT_EMIT_PRELUDE_H
#define WEFT_JIT_EMIT_PRELUDE_H

#include "protocol/request/request.h"

// Appends platform.hip, vector.hip and as much of the rest as the request needs. That includes:
// - for each move K that converts, with S, C and D the unsigned types of the elements' sizes,
//     template <int N> WEFT_DEVICE Vec<D, N> convertK(Vec<S, N> x)                     or, with any scale,
//     template <int N> WEFT_DEVICE Vec<D, N> convertK(Vec<S, N> x, Vec<C, N> scale)    (bits of scale_dtype)
// - for each type T that a move adds to,
//     template <int N> WEFT_DEVICE void atomic_add_T(D *to, Vec<D, N> x)     and sum_T(x...), of such Vecs
void emit_prelude(Text *out, const Request *request);

#endif
