// What a move computes: the operands that it reads, the stores that it makes, and a graph of typed values
// between them. Copies, fills and formulas all come to this form.
//
// An *operand* is a view at some subscripts. A *node* is a value at each point of the axes that it depends
// on. Nodes are immutable and shared, so == compares them, and each comes after those that it uses. There are
// no complex nodes: a complex element is decoded into two reals, and encoded from two.
#ifndef WEFT_PROTOCOL_REQUEST_GRAPH_H
#define WEFT_PROTOCOL_REQUEST_GRAPH_H

#include "protocol/request/node.h"
#include "protocol/request/request.h"

typedef struct {
    const char *name; // for people; it never reaches a kernel
    Value length;
} GraphAxis;

typedef struct {
    const char *name; // likewise
    View view;
    Value pad_bits; // the element that an invalid read gives
} GraphView;

typedef struct {
    int view;
    const Node *const *subscripts; // integers, one for each dimension of the view's final shape
    uint64_t axes;                 // that they mention
} Operand;

typedef enum { COMBINE_SET, COMBINE_ADD, COMBINE_MAX, COMBINE_MIN } Combine;

typedef struct {
    int operand;
    const Node *value;     // an element of the view's type
    const Node *condition; // an integer, or NULL
    Combine combine;
    uint64_t axes; // it runs once for each point of these, which may be more than its nodes mention
    int statement; // of a formula, for errors
} Store;

struct Graph {
    Program *program;
    int axis_count, view_count, operand_count, node_count, store_count;
    GraphAxis *axes;
    GraphView *views;
    Operand *operands;
    const Node **nodes; // some may be used by no store
    Store *stores;
    const Node **slots; // a hash table of the nodes
    int slot_count;
    int *operand_slots; // and one of the operands, each plus one
    int operand_slot_count;
};

// The builders run inside arena_run(). Operands of the wrong type are an internal error: checking what a user
// wrote is the parser's job. They fold constants, and never drop an axis that a value mentions.
Graph *graph_new(Program *program);
int graph_add_axis(Graph *graph, const char *name, Value length);
int graph_add_view(Graph *graph, const char *name, const View *view, Value pad_bits);

// Equal subscripts of one view give the same operand.
int graph_operand(Graph *graph, int view, const Node *const *subscripts);
void graph_store(Graph *graph, int operand, const Node *value, const Node *condition, Combine combine,
                 int statement);

const Node *graph_integer(Graph *graph, int64_t number);
const Node *graph_real(Graph *graph, NodeType type, double number);
const Node *graph_axis(Graph *graph, int axis);

// An integer, and an element's bits, that the launch program gives.
const Node *graph_launch_integer(Graph *graph, Value value);
const Node *graph_launch_element(Graph *graph, Value bits, Dtype dtype);

const Node *graph_read(Graph *graph, int operand);
const Node *graph_valid(Graph *graph, int operand);
const Node *graph_segment(Graph *graph, int view, const Node *position);

// An integer for integer types and bool, an f64 for f64 and c128, and else an f32.
const Node *graph_decode(Graph *graph, const Node *element, bool imaginary);

// `imaginary` is NULL unless `dtype` is complex. A float goes to an integer type by truncation.
const Node *graph_encode(Graph *graph, Dtype dtype, const Node *number, const Node *imaginary);
const Node *graph_convert(Graph *graph, NodeType real, const Node *number);
const Node *graph_reinterpret(Graph *graph, Dtype dtype, const Node *element);

// From NODE_ADD to NODE_RSQRT. `b` is NULL for an operation on one value.
const Node *graph_op(Graph *graph, NodeOp op, const Node *a, const Node *b);
const Node *graph_where(Graph *graph, const Node *condition, const Node *then, const Node *otherwise);
const Node *graph_reduce(Graph *graph, NodeOp op, const Node *a, uint64_t over);

// The graph of a copy or a fill. Its views are, of src, scale and dst, those that the move has, in that
// order.
const Graph *graph_of_move(Program *program, const Move *move);

static inline const View *operand_view(const Graph *graph, int operand) {
    return &graph->views[graph->operands[operand].view].view;
}

#endif
