// A view's chain while it is being read: the shape so far, and the steps that transforms are built from.
// Everything here runs inside arena_run().
#ifndef WEFT_PROTOCOL_REQUEST_CHAIN_H
#define WEFT_PROTOCOL_REQUEST_CHAIN_H

#include "protocol/request/field.h"

typedef struct {
    Request *request;
    Program *program;
    Dtype dtype;
    Shape shape;
    Transform *transforms;
    int count;
    const Field *step; // the entry of the user's chain that is being read
    const char *name;  // its op
} Chain;

// Reads the list `field` and appends its transforms.
void chain_read(Chain *chain, const Field *field);

// Reads chain->step, a `rearrange`, and appends the transforms that it stands for.
void chain_read_rearrange(Chain *chain);

// Appends a transform that replaces the dimensions `dims` with `lengths`, where the first of them stood.
// The caller fills in the rest before appending another.
Transform *chain_replace(Chain *chain, TransformOp op, const int *dims, int dim_count, const Value *lengths,
                         int length_count);

void chain_permute(Chain *chain, const int *order);
void chain_merge(Chain *chain, const int *dims, int count);
void chain_insert(Chain *chain, int dim, Value length);

// A transform that is made of simpler ones. They go on the chain that the first call returns, whose shape is
// the dimensions `dims`; they count towards no limit on rank or length of chain.
Chain chain_begin_compound(const Chain *chain, const int *dims, int count);
void chain_end_compound(Chain *chain, const int *dims, int count, const Chain *inner);

// lengths[inferred] is worked out, unless `inferred` is -1. `field` is blamed if the lengths do not fit.
void chain_unmerge(Chain *chain, const Field *field, int dim, Value *lengths, int count, int inferred);

void chain_require_length(const Field *field, Value length);

// Requires that the current shape is within the limit on a view's size, and returns its element count.
Value chain_require_size(const Chain *chain, const Field *field);

// Row-major strides for `lengths`.
Value *chain_packed_strides(Program *program, const Value *lengths, int count);

#endif
