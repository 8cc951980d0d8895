// The ways in which a job touches its buffers: each store, and each read that a store needs.
#ifndef WEFT_CLIENT_CLI_MEASURE_USE_H
#define WEFT_CLIENT_CLI_MEASURE_USE_H

#include "protocol/request/graph.h"

typedef struct {
    int move;
    const Graph *graph;
    const Store *store;
    int operand; // the store's own, or one that is read for it; -1 for the offsets of a `segment`
    int view;
    bool writes;
    // A read is needed only where its store happens. These are the tests of that which can fail, less any
    // that mention an axis over which the read is reduced: the whole row is needed if some of it is stored.
    bool tests_condition, tests_chain;
    uint64_t tested_dims; // of the store's operand, whose subscripts may be out of range
} Use;

typedef struct {
    Use *items;
    int count;
} Uses;

// Those of stores that have any points. Runs inside arena_run().
Uses uses_list(Arena *arena, const Request *request, const int64_t *results);

// Whether it plainly touches every element from its buffer's start, or each part's, to its view's extent.
bool use_touches_all(const Use *use, const int64_t *results);

// Whether it is an `=` whose subscripts are read from memory, so that only a table keeps it from repeating.
bool use_scatters(Arena *arena, const Use *use);

#endif
