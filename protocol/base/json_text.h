// Between text and JSON documents. jansson parses and writes; for text in memory use it only through
// json_text_load() and json_text_write(), which make it safe when memory runs out.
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

// Likewise finds the value of an object's member, whose name must be spelt with no escapes. It checks
// nothing, and `*end` is `size` if the text stops short.
bool json_text_find(const char *text, size_t size, const char *name, size_t *start, size_t *end);

// Where a fault's token starts. Both count from 1, and columns count characters.
typedef struct {
    int line, column;
} JsonPlace;

// Parses one object or array, and refuses a repeated key. The caller releases `*json`. An error is
// ERROR_OUT_OF_MEMORY or else `code`, and then `*place`, unless `place` is NULL, says where.
bool json_text_load(const char *text, size_t size, ErrorCode code, json_t **json, JsonPlace *place,
                    Error *error);

// The place of the byte at `at`.
JsonPlace json_text_place(const char *text, size_t at);

// Any value as one compact line, which the caller frees. `flags` are jansson's. With NULL, errno is ENOMEM,
// or EILSEQ for a string that is not UTF-8.
char *json_text_write(const json_t *json, size_t flags);

#endif
