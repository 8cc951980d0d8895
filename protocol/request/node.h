// One value of a graph (graph.h): an operation, its type and its inputs.
#ifndef WEFT_PROTOCOL_REQUEST_NODE_H
#define WEFT_PROTOCOL_REQUEST_NODE_H

#include "protocol/element/dtype.h"

#include <stdbool.h>
#include <stdint.h>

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

static inline bool node_is_real(const Node *node) {
    return node->type == TYPE_F32 || node->type == TYPE_F64;
}

static inline bool node_is_reduction(const Node *node) {
    return node->op == NODE_SUM_OVER || node->op == NODE_MAX_OVER || node->op == NODE_MIN_OVER;
}

#endif
