// A copy transposes in place if its source is its destination with two axes of one length exchanged. Its nest
// is then *mirrored*: what is written at (i, j) was read at (j, i).
#ifndef WEFT_JIT_NEST_MIRROR_H
#define WEFT_JIT_NEST_MIRROR_H

#include "jit/nest/nest.h"

// The nest of a request that is one such copy, else NULL. Both run inside arena_run().
Nest *mirror_nest(ExprPool *pool, const Request *request, bool rewrite);

// The request with its source in a buffer of its own. The schedule keeps reads ahead of writes, so what is
// left to prove is that no element is written twice.
Request mirror_writes(const Request *request);

#endif
