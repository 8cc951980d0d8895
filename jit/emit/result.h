// What the generator makes of a request.
#ifndef WEFT_JIT_EMIT_RESULT_H
#define WEFT_JIT_EMIT_RESULT_H

#include "protocol/launch/launch.h"

typedef struct {
    const char *source;
    const char *plan; // one line; its first word is the first move's schedule: direct, registers or tile
    Launch launch;
    int widest_load, widest_store; // in bytes, of global memory, with aligned pointers
    int shared_bytes;
} JitKernel;

#endif
