// Each view as a function that users' own kernels can call. It runs inside arena_run().
#ifndef WEFT_JIT_EMIT_INDEX_FUNCTION_H
#define WEFT_JIT_EMIT_INDEX_FUNCTION_H

#include "protocol/request/request.h"

const char *index_functions(Arena *arena, Request *request);

#endif
