// From JSON to a Request.
#ifndef WEFT_PROTOCOL_REQUEST_PARSE_H
#define WEFT_PROTOCOL_REQUEST_PARSE_H

#include "protocol/request/request.h"

#include <jansson.h>

// Parses and validates. The result lives in `arena` and does not refer to `json`.
bool request_from_json(Arena *arena, const json_t *json, Request *request, Error *error);

// Parses UTF-8 text as JSON, within the limits on size and depth, and refuses a repeated key. The caller
// releases `*json` with json_decref().
bool request_load_json(const char *text, size_t size, json_t **json, Error *error);

// request_load_json(), then request_from_json().
bool request_from_text(Arena *arena, const char *text, size_t size, Request *request, Error *error);

// The request as one line of JSON without its label, equal for spellings that mean the same (order of
// fields, type names, defaults, 8.0 for 8), and itself a request with the same meaning and error paths.
bool request_canonical(Arena *arena, const json_t *json, const char **canonical, Error *error);

#endif
