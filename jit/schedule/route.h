// A route is a plan carried out in expressions: for each phase of a block's work, what a thread loads and
// stores at each step, in terms of the tile's number, the thread's and the step's. The emitter prints it, and
// the cost model counts it.
#ifndef WEFT_JIT_SCHEDULE_ROUTE_H
#define WEFT_JIT_SCHEDULE_ROUTE_H

#include "jit/schedule/gaps.h"
#include "jit/schedule/phase.h"
#include "jit/schedule/plan.h"

enum { MOST_PHASES = 7 };

typedef struct {
    Goal goal;
    Plan plan;
    Expr *tiles;
    Expr *all_tiles; // the same number, without the claim that it keeps to the goal's limit
    Gaps gaps;
    int phase_count;
    Phase phases[MOST_PHASES];
    int shared_bytes;
    bool shares_lines; // with neighbouring tiles, which had then better have the same second-level cache
} Route;

Route *route_build(const Plan *plan);

// The bytes in the widest access to an operand's buffer; 0 if there is none.
int route_widest(const Route *route, int operand);

// The bytes that an operand's pointer must be aligned to, if that is more than a request promises; else 0.
int route_alignment(const Route *route, int operand);
bool route_needs_alignment(const Route *route);

// Whether each thread would read from shared memory only what it wrote there itself.
bool route_stages_in_vain(const Route *route);

#endif
