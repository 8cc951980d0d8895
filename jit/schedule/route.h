// A route is a plan carried out in expressions: for each phase of a block's work, what a thread loads and
// stores at each step, in terms of the tile's number, the thread's and the step's. The emitter prints it, and
// the cost model counts it.
#ifndef WEFT_JIT_SCHEDULE_ROUTE_H
#define WEFT_JIT_SCHEDULE_ROUTE_H

#include "jit/schedule/plan.h"
#include "jit/schedule/vectorize.h"

typedef struct {
    const char *title;
    Expr *when; // the same for the whole block
    int steps;
    int batch;     // steps whose loads are all issued before their stores; it divides `steps`
    bool unrolled; // for a batch of 1
    bool reads_shared, writes_shared;
    bool clips;          // its loads straddle an end of the buffer
    bool is_edge;        // few of its threads have anything to do
    int element_count;   // at each step
    Expr **source_valid; // by element; where it is not, the pad value is written
    Transfers transfers[SIDE_COUNT];
} Phase;

enum { MOST_PHASES = 5 };

typedef struct {
    Job job;
    Plan plan;
    Expr *tiles;
    int phase_count;
    Phase phases[MOST_PHASES];
    int shared_bytes;
} Route;

Route *route_build(const Plan *plan);

// Whether a phase's transfers on this side go to shared memory, which holds destination elements.
bool phase_is_shared(const Phase *phase, Side side);

// The bytes in the widest access to a side's buffer; 0 if there is none.
int route_widest(const Route *route, Side side);

// The bytes that a side's pointer must be aligned to, if that is more than a request promises; else 0.
int route_alignment(const Route *route, Side side);
bool route_needs_alignment(const Route *route);

#endif
