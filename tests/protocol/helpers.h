// What the suites of this folder share. Their JSON is written with ' for ", to be readable in C.
#ifndef WEFT_TESTS_PROTOCOL_HELPERS_H
#define WEFT_TESTS_PROTOCOL_HELPERS_H

#include "protocol/request/request.h"

#include <criterion/criterion.h>
#include <jansson.h>

json_t *load(const char *text);

// Lasts until the next call.
const char *show(const json_t *json);

// A request after validation and the clash check, and then after running its program.
typedef struct {
    Arena arena;
    Request request;
    int64_t *results;
    Error error;
} Checked;

// The caller frees checked->arena, whatever these return.
bool compile_request(Checked *checked, const json_t *json);
bool launch_request(Checked *checked, const json_t *values);

// What becomes of a request: "ok", "refused PATH: MESSAGE" or "at launch PATH: MESSAGE". `values` may be
// NULL. Lasts until the next call.
const char *verdict_of(const json_t *request, const json_t *values);

// The verdict must begin with `wanted`.
void expect_verdict(const char *request, const char *values, const char *wanted);

#endif
