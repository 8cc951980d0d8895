// The shape of an elastic tile: a box whose extents the launch program works out from the actual lengths.
// Everything here is known to the host, and reaches the kernel as scalars.
//
// The box grows along the source's fastest axes until it spans a cache line there, and then along the
// destination's until shared memory is full. Short axes are taken whole, so a tile is full whatever the
// sizes.
#ifndef WEFT_JIT_SCHEDULE_BOX_H
#define WEFT_JIT_SCHEDULE_BOX_H

#include "jit/schedule/plan.h"

enum { MOST_RUN_AXES = 3 };

// The box as one operand sees it: rows that are gapless runs. Which axes make up the run is settled at
// launch, so each axis has an extent along the run and one across it, of which one is 1.
typedef struct {
    int axes; // of the operand's fastest, that may be in the run; 0 if its elements are moved singly
    Expr *in_run[MAX_RANK], *along[MAX_RANK], *across[MAX_RANK];
    Expr *length, *rows;
} Runs;

typedef struct {
    int load_width, store_width; // in elements
    int chunk;                   // elements in the widest access to shared memory
    int capacity;                // elements of shared memory, before padding
    int most_elements;           // in a tile
    int longest_inner;           // a run of the destination goes on to another axis only while it is shorter
    Expr *extent[MAX_RANK];
    Runs src, dst;
    // Strides in shared memory. Those between the source's rows equal its own modulo the load's width, so
    // that aligned vectors land aligned.
    Expr *pitch[MAX_RANK];
    Expr *period; // a chunk of padding follows every so many elements, a power of two
    int shared_bytes;
} Box;

// The goal is for any pointer.
Box box_for(const Goal *goal);

// Whether the source is read as the aligned vectors that cover its rows, rather than element by element.
bool box_covers_source(const Nest *nest);

#endif
