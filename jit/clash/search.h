// Looking for a clash by visiting indices, where no proof was found.
#ifndef WEFT_JIT_CLASH_SEARCH_H
#define WEFT_JIT_CLASH_SEARCH_H

#include "jit/clash/uses.h"

bool can_search(const Request *request, const Use *use);

// Fails with the first clash among the suspects. Otherwise, returns whether it visited all their indices.
bool clash_search(Arena *arena, const Request *request, const Use *uses, int count);

#endif
