// Going through a whole store, to remove what is damaged or no longer wanted. Both write.
#ifndef WEFT_CACHE_AUDIT_H
#define WEFT_CACHE_AUDIT_H

#include "cache/store.h"

typedef struct {
    size_t checked, damaged;
} AuditCounts;

// What audit_prune() removes.
typedef struct {
    const char *unless_generator; // entries of any other that were not imported; NULL for none
    int64_t older_than;           // in seconds; negative for none
    int64_t max_bytes;            // negative for no bound
    bool tunings;
} Pruning;

// Both add to the counts.
void audit_verify(CacheStore *store, AuditCounts *counts);
bool audit_prune(CacheStore *store, const Pruning *pruning, size_t *removed, Error *error);

#endif
