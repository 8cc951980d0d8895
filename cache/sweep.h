// Going through a whole store, to remove what is damaged or no longer wanted. Both write.
#ifndef WEFT_CACHE_SWEEP_H
#define WEFT_CACHE_SWEEP_H

#include "cache/store.h"

typedef struct {
    size_t checked, damaged;
} Verdict;

// What sweep_prune() removes.
typedef struct {
    const char *unless_generator; // entries of any other that were not imported; NULL for none
    int64_t older_than;           // in seconds; negative for none
    int64_t max_bytes;            // negative for no bound
    bool tunings;
} Pruning;

// Both add to the counts.
void sweep_verify(Store *store, Verdict *verdict);
bool sweep_prune(Store *store, const Pruning *pruning, size_t *removed, Error *error);

#endif
