// What a copy or a fill stores, read off its graph of values (protocol/request/graph.h). Such a graph has one
// store, and reads each of its views at the store's own indices.
#ifndef WEFT_JIT_NEST_VALUES_H
#define WEFT_JIT_NEST_VALUES_H

#include "protocol/request/graph.h"

// Graphs with more go to the schedules for formulas.
enum { MOST_READS = 2 };

typedef struct {
    const Graph *graph;
    int read_count;     // the graph's first operands; the written one follows them
    const Node *stored; // the element where the first read is valid; NULL if nothing is read
    Value pad_bits;     // the element everywhere else
    bool converts;      // `stored` is not simply what was read
    bool adds;
    // A number in `stored` that is the same for every element, such as a scale, or NULL; and its bits.
    const Node *uniform;
    Value uniform_bits;
} Values;

Values values_of(const Graph *graph);

// Whether two moves that read do the same to their elements, given the same pad_bits and uniform_bits.
bool values_match(const Values *a, const Values *b);

// The type of element that has the bits of a real node.
static inline Dtype real_dtype(const Node *node) {
    return node->type == TYPE_F64 ? DTYPE_F64 : DTYPE_F32;
}

#endif
