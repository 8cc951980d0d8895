// What bench_model needs of a cost model. Everything here runs inside arena_run().
#ifndef WEFT_BENCH_MODEL_MODELS_H
#define WEFT_BENCH_MODEL_MODELS_H

#include "jit/passes.h"

#include <jansson.h>

typedef struct {
    const char *name; // the folder of jit/ that holds its weights.def
    size_t weight_count;
    bool keeps_planning; // what it finds points into the arena that it planned in

    // Plans the request, and gives the share of a copy's speed that it expects, or 0 if nothing is moved.
    // If it knows the plan texts[i], it sets found[i] to what it needs to weigh that again, made in `kept`.
    double (*plan)(Arena *arena, Request *request, const JitOptions *options, const json_t *texts,
                   Arena *kept, const void **found);

    double (*time)(const double *weights, const void *found);
} CostModel;

extern const CostModel ROUTE_MODEL, SPREAD_MODEL;

#endif
