// The uses that a request makes of its written buffers: each store, each read that some store needs, and each
// table. Clashes are between pairs of these.
#ifndef WEFT_JIT_CLASH_USES_H
#define WEFT_JIT_CLASH_USES_H

#include "jit/clash/region.h"
#include "protocol/request/graph.h"

typedef unsigned __int128 StoreSet; // a bit for each store of a graph

// Where a node's value comes from, and where it goes.
typedef struct {
    bool reads_memory;
    bool is_computable; // by the host, from the axes alone
    StoreSet users;
    uint64_t over;   // the axes of the reductions that it is under; 0 for none
    bool over_mixed; // they are not all over the same ones
    bool is_tested;  // some store's `if` depends on it
} Flow;

typedef struct {
    Region region;
    const Move *move;
    const Flow *flows;  // of the move's graph, by node
    int operand;        // -1 for a table, or the offsets of a segment(), all of which count as read
    const Store *store; // NULL for a read
    Flow flow;          // of a read. A store is its own user
    uint64_t axes;      // it happens at each point of these
    const char *path;   // a copy's view, or a formula's store; for a read, the first store that needs it
    Value distinct;     // of a store: whether its points all have different subscripts
    Value placed;       // of one with an `if`: the same, of the points of its subscripts' own axes
    bool suspect;       // no proof clears it, and it can be searched
} Use;

// Those of a move are together, its reads first.
Use *list_uses(Prover *prover, const Request *request, int *count);

// Whether the two may not share a bit; for one use, whether it may not reach one twice.
bool uses_conflict(const Use *a, const Use *b);

// Whether the read is in the place of a store with an `if`, and is needed also at points that do not store.
bool read_outlives_if(const Use *writer, const Use *read);

// Whether two stores go through one view, and it is up to the contents of tables whether they meet.
bool tables_decide(const Use *a, const Use *b);

// Whether the host can tell where an operand lies, at each point of axes whose lengths it knows.
bool operand_is_fixed(const Graph *graph, const Flow *flows, int operand);

// The stores that the caller's `assume_disjoint` puts beyond the search.
StoreSet stores_assumed_disjoint(const Graph *graph, const Flow *flows);

// For messages: "read by", or for a store `adverb` and "by". The use's path follows.
const char *use_verb(Arena *arena, const Use *use, const char *adverb);

// What the user might do about a clash between the two, to end a message with; perhaps "".
const char *clash_advice(Arena *arena, const Use *writer, const Use *other);

#endif
