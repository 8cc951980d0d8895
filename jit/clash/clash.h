// The proof that no element is written twice, or both written and read.
#ifndef WEFT_JIT_CLASH_CLASH_H
#define WEFT_JIT_CLASH_CLASH_H

#include "protocol/request/request.h"

// Runs inside arena_run(). Fails on a clash, and adds guards for what depends on variables.
void clash_check(Arena *arena, Request *request);

#endif
