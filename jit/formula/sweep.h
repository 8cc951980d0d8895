// A *sweep* is a set of a move's stores that one range of blocks carries out together, with all that is known
// of them before any plan. Stores share a sweep where that lets them share a read, and where one works in
// place on what the other reads.
#ifndef WEFT_JIT_FORMULA_SWEEP_H
#define WEFT_JIT_FORMULA_SWEEP_H

#include "jit/nest/lower.h"
#include "jit/search/beliefs.h"
#include "protocol/request/graph.h"

// Of one node.
typedef struct {
    int uses;
    int store;           // the last one that uses it
    bool is_common;      // several stores use it, or a user with more axes does
    bool is_narrowed;    // its users only round it to types that have no number below 2^-39
    bool is_positive;    // a real that is expected not to be negative; nothing relies on it
    bool reads_in_place; // it depends on an element that the sweep overwrites
    uint64_t read_axes;  // of the reads below it
    uint64_t rivals;     // of a read: the axes that it lacks and a store that overwrites it has
    uint64_t guards;     // a bit for each of Sweep.guards that holds wherever it is needed
    int depth;           // loads that must follow each other to give it
    int height;          // likewise, reductions
    Expr *index;         // its value over the axes, for an integer that needs no read
} Facts;

// The condition of a `where` or an `if`. A read that is needed on one side only is not made on the other.
typedef struct {
    const Node *condition;
    bool holds;
} Branch;

// Reads, or stores, of one view along the same axes. Their elements may share a vector.
typedef struct {
    const View *view;
    uint64_t axes;   // of the operands
    bool is_written; // then the members are indices of Graph.stores, and else of Graph.nodes
    Combine combine;
    bool can_be_staged;
    int count, *members;
} Stream;

// The address of an element is `offset` elements into the buffer, or into its part number `part`.
typedef struct {
    Expr *part, *offset, *valid;
} Site;

typedef struct {
    ExprPool *pool;
    const Request *request;
    const Graph *graph;
    int store_count, node_count, reduction_count, guard_count, stream_count;
    const Store **stores;
    const Node **nodes; // that the stores use, each after its inputs
    const Node **reductions;
    Facts *facts; // by the node's id
    Branch guards[64];
    Stream *streams;
    Site *views; // over each view's own dimensions
    Site *sites; // of each operand over the axes; unset if its subscripts read memory
    Expr *lengths[MAX_RANK];
    uint64_t axes;   // that it runs along: those of length 1 are left out
    uint64_t owned;  // those that one block must see whole
    uint64_t rivals; // of all its reads
    bool works_in_place;
    // By variable, in a sweep that is made for some of their values only (usual.h); else NULL. Whoever makes
    // more expressions for it hands `assumed` to expr_assume().
    const Belief *beliefs;
    Expr *const *assumed;
} Sweep;

// Stores that can never run are in none.
Sweep *sweeps_of(ExprPool *pool, const Request *request, const Graph *graph, int *count);

// 0 if the sweep has nothing to write, and else 1.
Expr *sweep_has_work(const Sweep *sweep);

int stream_operand(const Sweep *sweep, const Stream *stream, int member);

// The site of a view's element at these subscripts, which the caller has to keep within its shape.
Site site_substitute(ExprPool *pool, Site site, Expr *const *subscripts);

// Whether a subscript is known to lie within its dimension wherever the axes are within theirs.
bool sweep_proves_inside(const Sweep *sweep, int operand, int dim);

// The divisor of a `//` or a `%` of some axis, if it is known at launch, as the G of scales[k // G] is; else
// NULL.
Expr *launch_divisor(const Sweep *sweep, const Node *node);

// A node's inputs, with a read's subscripts. Gives their number.
int node_inputs(const Graph *graph, const Node *node, const Node *inputs[MAX_RANK]);
int store_inputs(const Graph *graph, const Store *store, const Node *inputs[MAX_RANK + 2]);

// facts.c: fills in all that follows from `stores`.
void sweep_analyse(Sweep *sweep);

// Whether a store overwrites the very element that a read reads.
bool overwrites(const Graph *graph, const Store *store, const Node *read);

#endif
