// Seeded random requests, each valid by construction: every transform on either side, strided and reversed
// storage, pure permutations with odd and tiny axes, fills, conversions, scales, tables, sums, several moves,
// and variables in every field that may hold one.
#ifndef WEFT_TESTS_REFERENCE_RANDOM_H
#define WEFT_TESTS_REFERENCE_RANDOM_H

#include "tests/reference/dice.h"

#include <jansson.h>

typedef struct {
    json_t *request;
    json_t *values; // an object, empty if the request has no variables
} RandomRequest;

// A move has at most `most` indices, and often nearly that many; a buffer may be a few times larger.
RandomRequest random_request(uint64_t seed, int64_t most);
// The same for formulas, with records, parts and work in place, and for copies and fills of packed types.
RandomRequest random_formula(uint64_t seed, int64_t most);
// A formula in which the last axis's length, and most others, are variables. They are named for their axes,
// as Na is, and the request stays valid where those are lowered.
RandomRequest random_general_formula(uint64_t seed, int64_t most);

void random_request_free(RandomRequest random);

// The parts that it is made of, for tests that want other mixtures.

enum { RANDOM_RANK = 8 };

typedef struct {
    int rank;
    int64_t lengths[RANDOM_RANK];
} RandomShape;

RandomShape random_shape(Dice *dice, int64_t most);

typedef struct {
    int steps;       // how long a chain to try for
    bool one_to_one; // fit to be a copy's destination
    int *tables;     // counts the tables named so far; NULL for no gather
} RandomViewOptions;

// A view with that final shape, and no `buffer` or `dtype` yet.
json_t *random_view(Dice *dice, RandomShape shape, RandomViewOptions options);

// Replaces some of the request's numbers with variables, declares them, and returns their values.
json_t *random_variables(Dice *dice, json_t *request);

#endif
