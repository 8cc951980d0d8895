// The kernel generator: request -> index expressions -> plan -> HIP source. It is deterministic, has no
// global state and touches no compiler. Results live in the arena. Each call extends the request's program,
// so give it a freshly parsed request.
#ifndef WEFT_JIT_JIT_H
#define WEFT_JIT_JIT_H

#include "jit/emit/result.h"
#include "jit/search/options.h"

bool jit_generate(Arena *arena, Request *request, const JitOptions *options, JitKernel *kernel, Error *error);

// The planner's best plans, its own choice first: at least one and at most `most`.
bool jit_plans(Arena *arena, Request *request, const JitOptions *options, int most, const char ***plans,
               int *count, Error *error);

// What `weft explain` prints.
bool jit_explain(Arena *arena, Request *request, const JitOptions *options, const char **text, Error *error);

// Each view's offset and validity as a self-contained device function.
bool jit_index_function(Arena *arena, Request *request, const char **source, Error *error);

#endif
