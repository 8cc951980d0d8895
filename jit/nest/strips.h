// Finds the moves that only rearrange the columns of rows. One at a time, they would each write (or read) a
// sliver of every sector. Together they are a *shuffle*: whole rows go through shared memory, and every
// access to global memory is a whole vector.
//
// A *strip* is some neighbouring columns of every row, in one buffer. A shuffle has strips on both sides:
//   join     many in, one out: concatenating or stacking along the last axis;
//   split    one in, many out;
//   gather   one in, one out, and a table picks each output's column;
//   scatter  the same, but the table picks each input's place;
//   stitch   one in, one out, and a table picks whole rows that are not whole vectors. It needs no shared
//   memory.
//
// A join or a split whose rows are too long for one block is cut into *sections*, which share their code.
#ifndef WEFT_JIT_NEST_STRIPS_H
#define WEFT_JIT_NEST_STRIPS_H

#include "jit/nest/nest.h"

typedef enum { SHUFFLE_JOIN, SHUFFLE_SPLIT, SHUFFLE_GATHER, SHUFFLE_SCATTER, SHUFFLE_STITCH } ShuffleKind;

typedef struct {
    const Nest *nest;
    const View *view;    // NULL where a fill stands among the inputs
    Expr *start, *pitch; // the offset of its first row, and from one row to the next
    int begin, width;    // its columns, among all that its side has
} Strip;

// With sections, `count` and `width` are the most that one has. Each has `count` places in `strips`, and
// those that it does not need have no width and begin at NO_COLUMN.
typedef struct {
    int count, width;
    Strip *strips;
} Strips;

enum { NO_COLUMN = UINT16_MAX };

typedef struct {
    ShuffleKind kind;
    Strips in, out;
    Expr *rows;
    const Nest *copy; // one of its moves; one that reads, if any does. Those all convert alike
    // For a gather or a scatter, the column on the table's side that goes with column i0 on the other. For a
    // stitch,
    // where row i0 begins in the source.
    Access pick;
    bool is_long; // a gather or a scatter whose rows pass through shared memory in chunks. It is its kernel's
                  // only work
    int sections;
} Shuffle;

// Takes the nests that make shuffles of rows up to `most_bytes` long out of the list, and returns those.
Shuffle *shuffles_take(Nest **nests, int *nest_count, const Request *request, int most_bytes, int *count);

static inline bool shuffle_has_table(const Shuffle *shuffle) {
    return shuffle->kind != SHUFFLE_JOIN && shuffle->kind != SHUFFLE_SPLIT;
}

#endif
