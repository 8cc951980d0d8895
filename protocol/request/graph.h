// What a move computes: the operands that it reads, the stores that it makes, and a graph of typed values
// between them. Copies, fills and formulas all come to this form.
//
// An *operand* is a view at some subscripts. A *node* is a value at each point of the axes that it depends
// on. Nodes are immutable and shared, so == compares them, and each comes after those that it uses. There are
// no complex nodes: a complex element is decoded into two reals, and encoded from two.
#ifndef WEFT_PROTOCOL_REQUEST_GRAPH_H
#define WEFT_PROTOCOL_REQUEST_GRAPH_H

#include "protocol/request/request.h"

typedef enum {
    TYPE_ELEMENT,  // the bits of a `dtype`, as memory holds them
    TYPE_INTEGER,  // i64, wrapping; a truth is 0 or 1
    TYPE_UNSIGNED, // u64, which only a copy decodes, and which can only be converted or encoded
    TYPE_F32,
    TYPE_F64,
} NodeType;

// Where a comment does not say otherwise, a node's operands a and b have its own type.
typedef enum {
    NODE_CONST,   // `number`: an integer, or the bits of a real or an element (of a complex one's real part)
    NODE_LAUNCH,  // the same, but `number` is the Value that gives it at launch
    NODE_AXIS,    // the index along axis `number`
    NODE_READ,    // the element of operand `number`, or its view's pad value where that is invalid
    NODE_VALID,   // whether operand `number` is valid
    NODE_SEGMENT, // the last index of view `number` whose entry is at most a, or -1

    NODE_DECODE,      // the element a as a number; `number` is 1 for a complex element's imaginary part
    NODE_ENCODE,      // the number a, as a store converts it; b is a complex element's imaginary part
    NODE_CONVERT,     // the number a, rounded to this real type
    NODE_REINTERPRET, // the element a, as one of another type of its width

    NODE_ADD,
    NODE_SUB,
    NODE_MUL,
    NODE_NEG,
    NODE_ABS,
    NODE_MIN,
    NODE_MAX,
    NODE_WHERE, // b where the integer a is not 0, else c

    // Truths about two numbers of one type.
    NODE_LESS,
    NODE_LESS_EQUAL,
    NODE_EQUAL,
    NODE_NOT_EQUAL,

    // Of integers.
    NODE_FLOOR_DIV,
    NODE_MOD,
    NODE_AND,
    NODE_OR,
    NODE_XOR,
    NODE_SHIFT_LEFT,
    NODE_SHIFT_RIGHT,

    // Of reals.
    NODE_DIV,
    NODE_FLOOR,
    NODE_CEIL,
    NODE_TRUNC,
    NODE_RINT,
    NODE_ROUND_AWAY,
    NODE_SQRT,
    NODE_FLOOR_POW2,
    NODE_CEIL_POW2,

    // Of an f32, approximately.
    NODE_EXP,
    NODE_LOG,
    NODE_TANH,
    NODE_ERF,
    NODE_RSQRT,

    // Of a, over every point of the axes `over`.
    NODE_SUM_OVER,
    NODE_MAX_OVER,
    NODE_MIN_OVER,
} NodeOp;

typedef struct Node {
    NodeOp op;
    NodeType type;
    Dtype dtype; // of an element
    const struct Node *a, *b, *c;
    int64_t number;
    uint64_t over;
    uint64_t axes; // a bit for each axis that it mentions, outside reductions over that axis
    int id;        // its place in Graph.nodes
} Node;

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
    uint64_t axes; // it runs once for each point of these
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

static inline bool node_is_real(const Node *node) {
    return node->type == TYPE_F32 || node->type == TYPE_F64;
}

static inline bool node_is_reduction(const Node *node) {
    return node->op == NODE_SUM_OVER || node->op == NODE_MAX_OVER || node->op == NODE_MIN_OVER;
}

static inline const View *operand_view(const Graph *graph, int operand) {
    return &graph->views[graph->operands[operand].view].view;
}

#endif
