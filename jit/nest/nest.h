// A move as a loop nest, rewritten into the form that plans are made for. Axes are split until division and
// remainder vanish, sorted from the destination's fastest to its slowest, and fused where they are adjacent
// in every view. Two requests that move the same elements thus tend to get the same nest, however they are
// spelt.
#ifndef WEFT_JIT_NEST_NEST_H
#define WEFT_JIT_NEST_NEST_H

#include "jit/nest/lower.h"
#include "jit/nest/values.h"

// A nest's operands are its reads, from SRC up, and its one write, DST. Tiles are shaped to suit SRC and DST,
// and any other read follows along. A fill has a SRC too, which has no view and is valid nowhere.
enum { SRC = 0, DST = MOST_READS, OPERAND_SLOTS };

// NOLINTBEGIN(bugprone-macro-parentheses): `operand` is declared here
#define FOR_EACH_READ(operand, nest) for (int operand = SRC; (operand) < (nest)->read_count; (operand)++)
#define FOR_EACH_OPERAND(operand, nest)       \
    for (int operand = SRC; (operand) <= DST; \
         (operand) = (operand) + 1 == (nest)->read_count ? DST : (operand) + 1)
// NOLINTEND(bugprone-macro-parentheses)

typedef struct {
    const View *view;
    int size; // of an element, in bytes
    int skew; // elements that its pointer is expected to lie past an aligned address
    Access access;
    Access *terms;       // of a read that is summed: one for each term. `access` is then a typical one
    int order[MAX_RANK]; // the axes from its fastest to its slowest; broadcast ones last
} NestOperand;

typedef struct {
    Expr *length;
    int64_t size;                  // the length, or a typical one if it is given at launch
    Expr *step[OPERAND_SLOTS];     // the offset's exact change along the axis; NULL where it is not linear
    int64_t stride[OPERAND_SLOTS]; // its usual change. Plans are chosen by this, but never rely on it
} Axis;

typedef struct Nest {
    ExprPool *pool;
    int move; // its index in the request
    Values values;
    bool is_empty;
    int rank; // at least 1
    Axis axes[MAX_RANK];
    int read_count; // at least 1
    NestOperand operands[OPERAND_SLOTS];
    int term_count;              // the values that a thread adds up before each store: see terms.h
    Expr **has_term;             // for each, where it exists; NULL if the only one always does
    int page;                    // see tables.h; else 0
    const struct Nest *unpaged;  // with a page, the nest as it was before
    const struct Family *family; // if the nest stands for several moves: see family.h
    int complexity;              // nodes in all the accesses
    int merged_dst, merged_src;  // the arguments of nest_merge(), if that made it; else 0
    bool is_mirrored;            // it transposes the axes `mirror` in place; see mirror.h
    int mirror[2];
} Nest;

// Without `rewrite` the axes stay the view's own.
Nest *nest_build(ExprPool *pool, const Request *request, int move, bool rewrite);

// For passes that rewrite a nest. They add or shorten axes, say what each old index has become, and then
// restore the nest's form. Restoring it drops axes of length 1, and sorts and fuses the others unless terms
// are summed.
Expr *nest_index(const Nest *nest, int axis);
void nest_replace_axes(Nest *nest, Expr *const *values);
void nest_restore(Nest *nest);

// Makes the axis `length` long, and adds one that counts its repeats. Returns where the old index is in
// range.
Expr *nest_split_axis(Nest *nest, int axis, int64_t length);

// The nest with the destination's `dst_axes` fastest axes merged into one, and likewise the source's. They
// must be contiguous, and not the same axes. That brings division back, but lets a tile be cut anywhere along
// them.
Nest *nest_merge(const Nest *nest, int dst_axes, int src_axes);

// Whether the axis is a merge of ones that are apart in this operand, so that its stride there holds only
// briefly.
bool nest_is_broken(const Nest *nest, int axis, int operand);

// How many of an operand's fastest axes provably form one gapless ascending run with one condition.
int nest_contiguous_axes(const Nest *nest, int operand);

// A number of elements that divides an operand's offset plus its skew wherever its `count` fastest axes are
// 0.
int64_t nest_row_alignment(const Nest *nest, int operand, int count);

// The product of the lengths of an operand's `count` fastest axes.
Expr *nest_run_length(const Nest *nest, int operand, int count);

#endif
