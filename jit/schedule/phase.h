// A phase is one loop of a block's work. At each step a thread loads the elements of one item, and stores
// them.
#ifndef WEFT_JIT_SCHEDULE_PHASE_H
#define WEFT_JIT_SCHEDULE_PHASE_H

#include "jit/nest/nest.h"
#include "jit/schedule/vectorize.h"

typedef struct {
    const char *title;
    Expr *when; // the same for the whole block
    int steps;
    int batch;     // steps whose loads are all issued before their stores; it divides `steps`
    Expr *rounds;  // the batches that a launch needs, if `steps` only bounds them; else NULL
    bool unrolled; // for a batch of 1
    bool reads_shared, writes_shared;
    bool is_async;     // it copies whole vectors to shared memory as they are, and does not wait for them
    bool clips;        // its loads straddle an end of the buffer
    bool is_edge;      // few of its threads have anything to do
    int element_count; // that it stores at each step
    int terms;         // that are read for each; term t of element e is read as element t * element_count + e
    Expr **source_valid; // by element that is read; where it is not, the pad value takes its place
    Expr **has_term;     // likewise, if terms are summed; where it has not, nothing does
    Transfers transfers[OPERAND_SLOTS];
} Phase;

// A phase whose elements are not yet grouped into transfers.
typedef struct {
    Phase *phase;
    Access access[OPERAND_SLOTS][MOST_ITEM_ELEMENTS];
    Expr *staged_row[MOST_ITEM_ELEMENTS]; // the row of shared memory that each element is in
} Draft;

// Whether an operand's transfers go to shared memory, which holds destination elements.
static inline bool phase_is_shared(const Phase *phase, int operand) {
    return operand == SRC ? phase->reads_shared : operand == DST && phase->writes_shared;
}

#endif
