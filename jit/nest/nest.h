// A move as a loop nest, rewritten into the form that plans are made for. Axes are split until division and
// remainder vanish, sorted from the destination's fastest to its slowest, and fused where they are adjacent
// in every view. Two requests that move the same elements thus tend to get the same nest, however they are
// spelt.
#ifndef WEFT_JIT_NEST_NEST_H
#define WEFT_JIT_NEST_NEST_H

#include "jit/nest/lower.h"

typedef enum { SIDE_SRC, SIDE_SCALE, SIDE_DST, SIDE_COUNT } Side;

typedef struct {
    Expr *length;
    int64_t size;               // the length, or a typical one if it is given at launch
    Expr *step[SIDE_COUNT];     // the offset's exact change along the axis; NULL where it is not linear
    int64_t stride[SIDE_COUNT]; // its usual change. Plans are chosen by this, but never rely on it
} Axis;

typedef struct {
    ExprPool *pool;
    const Move *move;
    bool is_empty;
    int rank; // at least 1
    Axis axes[MAX_RANK];
    Access access[SIDE_COUNT];       // valid nowhere for a view that the move lacks
    int order[SIDE_COUNT][MAX_RANK]; // the axes from each side's fastest to its slowest; broadcast ones last
    int complexity;                  // nodes in all the accesses
    const char *label;               // empty, or how it was merged
} Nest;

// Without `rewrite` the axes stay the view's own.
Nest *nest_build(ExprPool *pool, const Move *move, bool rewrite);

// The nest with the destination's `dst_axes` fastest axes merged into one, and likewise the source's. They
// must be contiguous, and not the same axes. That brings division back, but lets a tile be cut anywhere along
// them.
Nest *nest_merge(const Nest *nest, int dst_axes, int src_axes);

// Whether the axis is a merge of ones that are apart on this side, so that its stride there holds only
// briefly.
bool nest_is_broken(const Nest *nest, int axis, Side side);

// NULL for a view that the move lacks.
const View *move_view(const Move *move, Side side);

// How many of a side's fastest axes provably form one gapless ascending run with one condition.
int nest_contiguous_axes(const Nest *nest, Side side);

// A number of elements that divides a side's offset wherever its `count` fastest axes are 0.
int64_t nest_row_alignment(const Nest *nest, Side side, int count);

// The product of the lengths of a side's `count` fastest axes.
Expr *nest_run_length(const Nest *nest, Side side, int count);

#endif
