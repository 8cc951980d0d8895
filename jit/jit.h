// The kernel generator: request -> index expressions -> plan -> HIP source. It is deterministic, has no
// global state and touches no compiler. Results live in the arena. Each call extends the request's program,
// so give it a freshly parsed request.
#ifndef WEFT_JIT_JIT_H
#define WEFT_JIT_JIT_H

#include "protocol/launch/launch.h"
#include "protocol/wire/target.h"

typedef struct {
    Target plan_for; // the chip to plan for; the source itself compiles for every target
    // NULL for the planner's choice; "plain" for one element a thread with no rewriting of the axes, to
    // check other plans against; or a text from jit_plans(). Any other text is ERROR_INVALID_ARGUMENT.
    const char *plan;
} JitOptions;

typedef struct {
    const char *source;
    const char *plan; // one line; its first word is the first move's schedule: direct, registers or tile
    Launch launch;
    int widest_load, widest_store; // in bytes, of global memory, with aligned pointers
    int shared_bytes;
} JitKernel;

// Changes whenever the generator's output may.
extern const char JIT_GENERATOR[];

bool jit_generate(Arena *arena, Request *request, const JitOptions *options, JitKernel *kernel, Error *error);

// The planner's best plans, its own choice first: at least one and at most `most`.
bool jit_plans(Arena *arena, Request *request, const JitOptions *options, int most, const char ***plans,
               int *count, Error *error);

// What `weft explain` prints.
bool jit_explain(Arena *arena, Request *request, const JitOptions *options, const char **text, Error *error);

// Each view's offset and validity as a self-contained device function.
bool jit_index_function(Arena *arena, Request *request, const char **source, Error *error);

#endif
