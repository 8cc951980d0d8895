// From text to a JSON document. jansson does the parsing; use it only through json_text_load(), which makes
// it safe when memory runs out.
#ifndef WEFT_PROTOCOL_BASE_JSON_TEXT_H
#define WEFT_PROTOCOL_BASE_JSON_TEXT_H

#include "protocol/base/error.h"

#include <jansson.h>

typedef struct {
    size_t size;          // up to its closing bracket, or all of the text
    size_t longest_token; // an upper bound
    size_t containers;    // objects and lists
    int depth;            // the deepest nesting
    bool closed;
} JsonExtent;

// Finds the end of the object or array that the text starts with, without parsing or allocating.
JsonExtent json_text_measure(const char *text, size_t size);

// Parses one object or array, and refuses a repeated key. The caller releases `*json`. An error is
// ERROR_OUT_OF_MEMORY or else `code`, and then `*line`, unless `line` is NULL, says where, from 1.
bool json_text_load(const char *text, size_t size, ErrorCode code, json_t **json, int *line, Error *error);

#endif
