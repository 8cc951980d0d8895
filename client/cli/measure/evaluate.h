// A graph's values at one point, worked out on the host from a trial's inputs. Where a kernel has leeway, in
// an approximate function or the order of a sum, the host follows the range that the result must lie in.
#ifndef WEFT_CLIENT_CLI_MEASURE_EVALUATE_H
#define WEFT_CLIENT_CLI_MEASURE_EVALUATE_H

#include "client/cli/measure/trial.h"
#include "protocol/request/graph.h"

typedef enum {
    KNOWN_NOT, // the leeway could change it at will, or the evaluator's steps ran out
    KNOWN_RANGE,
    KNOWN_EXACTLY,
} Known;

typedef struct {
    Known known;
    Bits low, high; // as numbers of the node's type; equal if it is known exactly
} Estimate;

// A node's estimate is kept until one of its axes moves, so a row's reduction serves the whole row.
typedef struct {
    const Trial *trial;
    const Graph *graph;
    int64_t steps_left;
    int64_t point[MAX_RANK];
    int64_t clock, moved_at[MAX_RANK];
    int64_t *computed_at;
    Estimate *estimates;
} Evaluator;

// Runs inside arena_run().
Evaluator evaluator_new(Arena *arena, const Trial *trial, const Graph *graph);

// Goes to the origin, and forgets what was not known for want of steps.
void evaluator_restart(Evaluator *evaluator, int64_t steps);

void evaluator_move(Evaluator *evaluator, int axis, int64_t index);

// Goes on to the next point of `axes`. After the last it returns false, and is back at their first.
bool evaluator_advance(Evaluator *evaluator, uint64_t axes);

// How many points these axes have.
int64_t evaluator_count(const Evaluator *evaluator, uint64_t axes);

Estimate evaluate(Evaluator *evaluator, const Node *node);

// The operand's element, as trial_locate() gives it. False if that is not known.
bool evaluate_place(Evaluator *evaluator, int operand, int64_t *element);

#endif
