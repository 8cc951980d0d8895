// A request after parsing and validation: defaults are written out, dimensions count from the front, and
// every rule either holds or is a guard of `program`. docs/requests.md says what the fields mean.
#ifndef WEFT_PROTOCOL_REQUEST_REQUEST_H
#define WEFT_PROTOCOL_REQUEST_REQUEST_H

#include "protocol/program/program.h"

enum {
    MAX_RANK = 64,
    MAX_TRANSFORMS = 128,
    MAX_MOVES = 256,
    MAX_BUFFERS = 512,
    MAX_REQUEST_BYTES = 1 << 20,
    MAX_JSON_DEPTH = 32,
    SKEW_PERIOD = 64, // the largest sector of any target
};

// Of a formula move. The last also bounds a derived number.
enum { MAX_VIEWS = 32, MAX_AXES = 32, MAX_STATEMENTS = 128, MAX_OPERATIONS = 4096, MAX_NESTING = 64 };

// A buffer with parts is an array of their addresses, each of which the caller aligns.
enum { ADDRESS_BYTES = 8, PART_ALIGNMENT = 16 };

// The most elements, and the most bytes, in a view at any point of its chain.
#define MAX_VIEW_SIZE (INT64_C(1) << 62)

// traits.c has what each of these promises.
typedef enum {
    // In the first three, lower = offset + sum of upper[i] * coefficients[i].
    OP_EMBED,
    OP_SLICE,   // reaches some lower indices, once each; freeze and vectorize too
    OP_RESHAPE, // reaches them all, once each: unmerge, flip and pass_through
    OP_PERMUTE, // lower_dims is the order
    OP_PAD,     // left_pad and right_pad too
    OP_MERGE,
    OP_INSERT,
    OP_MODULO,
    OP_XOR,
    OP_ROLL,
    OP_GATHER,
    OP_COMPOUND, // a chain of its own, from the dimensions that it consumes: conv_bwd_data and fragment
} TransformOp;

typedef enum { PAD_CONSTANT, PAD_EDGE, PAD_WRAP, PAD_REFLECT, PAD_SYMMETRIC } PadMode;

typedef struct {
    int rank;
    const Value *lengths;
} Shape;

// Dimensions that are in neither list pass through, in order.
typedef struct Transform {
    TransformOp op;
    const char *name;   // the op as the user knows it
    int position;       // in the user's chain; a `rearrange` becomes several transforms at one position
    Shape lower, upper; // the whole shape before and after
    int lower_count, upper_count;
    const int *lower_dims; // what it consumes, in the order given
    const int *upper_dims; // where its own dimensions stand in `upper`
    bool mask;             // embed and xor: invalid outside the lower dimension
    union {
        struct {
            Value offset;
            const Value *coefficients;
        } affine;
        struct {
            Value left;
            PadMode mode;
        } pad;
        struct {
            Value modulus;
        } modulo;
        struct {
            bool modulo;
        } swizzle;
        struct {
            Value shift; // reduced to [0, n)
        } roll;
        struct {
            int table;
        } gather; // an index into Request.buffers
        struct {
            int count;
            const struct Transform *steps; // none is a gather
        } compound;
    };
} Transform;

typedef struct {
    const char *path; // "src", "moves[1].dst"
    int buffer;       // an index into Request.buffers
    Dtype dtype;
    bool has_parts; // then dimension 0 of `memory` picks an address from the buffer, and its stride is 0
    bool states_order, is_column_major; // it has `column_major`, or follows a source that has; and the value
    bool has_strides;
    Shape memory;
    const Value *strides;
    Value offset;
    Value extent;        // elements that it needs of its buffer, or of a part; 0 if `memory` is empty
    int transform_count; // at most MAX_TRANSFORMS
    const Transform *chain;
    Shape shape; // after the chain
} View;

typedef enum { SCALE_NONE, SCALE_NUMBER, SCALE_VIEW } ScaleKind;

typedef struct Graph Graph;

typedef struct {
    const char *path;   // what its fields' paths start with: "" or "moves[1]."
    const Graph *graph; // what it computes. The other fields hold a copy or a fill as it was written
    bool is_formula;    // then they are unset
    bool is_fill;       // then `src` is unset
    View src, dst;
    Value value_bits; // `value` or `pad_value` as an element of dst; for a complex type, its real part
    ScaleKind scale_kind;
    Dtype scale_dtype; // the view's; for a number, the type in which it is applied (f32 or f64)
    Value scale_bits;  // SCALE_NUMBER: a constant or a variable, as an element of scale_dtype
    View scale;        // SCALE_VIEW
    bool scale_divides, round_nearest, add; // the first two are false where they have no effect
} Move;

// Whether a copy changes its elements' bits: the types differ, or it has a scale.
static inline bool move_converts(const Move *move) {
    return !move->is_fill && (move->src.dtype != move->dst.dtype || move->scale_kind != SCALE_NONE);
}

typedef struct {
    const char *name;
    Dtype dtype; // of a record, the widest
    bool read, written, is_table;
    bool is_record; // its views differ in type, and each counts offsets in its own elements
    bool has_parts;
    Value bytes;      // that it must hold; with parts, those of their addresses
    Value part_bytes; // that each part must hold
    Value parts;      // how many; a launch description leaves that to `bytes`
    int skew; // bytes that its pointer usually lies past a multiple of SKEW_PERIOD; it only guides plans
} Buffer;

// Whether it is no plain array of its type, so that files and arrays hold it as bytes.
static inline bool buffer_is_bytes(const Buffer *buffer) {
    return buffer->is_record || dtype_is_packed(buffer->dtype);
}

// What its pointer must be a multiple of.
static inline int buffer_alignment(const Buffer *buffer) {
    return buffer->has_parts ? ADDRESS_BYTES : DTYPES[buffer->dtype].alignment;
}

typedef struct {
    const char *name; // the label, or NULL
    Program *program;
    bool assume_disjoint;
    bool guards_rows; // set by the generator, if a guard for each pair of stores leaves its kernel no steps
    int move_count, buffer_count;
    Move *moves;
    Buffer *buffers; // in order of first use, which in a move is that of its graph's views, each before its
                     // tables
} Request;

#endif
