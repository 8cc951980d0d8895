// Looking for a clash by visiting indices, where no proof was found.
#ifndef WEFT_JIT_CLASH_SEARCH_H
#define WEFT_JIT_CLASH_SEARCH_H

#include "jit/clash/region.h"

// One use of a buffer by a move.
typedef struct {
    Region region;
    const Move *move;
    bool writes;
    bool is_table;
    bool suspect; // no proof clears it, and it can be searched
} Access;

// Whether the two may not share an element; for one access, whether it may not reach one twice.
bool clash_is_possible(const Access *a, const Access *b);

// Fails with the first clash among the suspects. Otherwise, returns whether it visited all their indices.
bool clash_search(Arena *arena, const Request *request, const Access *accesses, int count);

#endif
