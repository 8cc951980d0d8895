// Reading a JSON document field by field, inside arena_run(). A Field knows its place in the document, so any
// complaint about it can name its path, and the path is only spelled out when there is one to make.
//
// Reading a request also writes its canonical text: the `field_read_` functions echo what they read, in one
// spelling, unless it is the default. Fields are always read in the same order, so equal requests echo alike.
#ifndef WEFT_PROTOCOL_REQUEST_FIELD_H
#define WEFT_PROTOCOL_REQUEST_FIELD_H

#include "protocol/request/request.h"

#include <jansson.h>

typedef struct {
    Arena *arena;
    ErrorCode code; // of every complaint
    Program *program;
    Text *echo;             // or NULL
    const char **spellings; // by Value: how a derived number was first written, or NULL
    int spelling_count;
} Reader;

typedef struct Field {
    Reader *reader;
    const struct Field *parent; // NULL at the root
    const char *key;            // NULL for an item of a list
    int index;
    const json_t *json; // NULL if the field is absent
} Field;

Field field_member(const Field *object, const char *key);
Field field_item(const Field *list, int index);
const char *field_path(const Field *field);

_Noreturn void field_fail(const Field *field, const char *format, ...) __attribute__((format(printf, 2, 3)));

// program_require() at the field's path. The message is formatted first, and then its "{}"s are filled in.
void field_require(const Field *field, Value holds, const Value *details, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

// These fail if the field is absent or of another kind. Lists of names end with NULL.
void field_object(const Field *field, const char *const *known); // `known` may be NULL for any
int field_list(const Field *field, int most, const char *items); // "more than the limit of `most` `items`"
const char *field_string(const Field *field);                    // it lives as long as the JSON
const char *field_identifier(const Field *field);                // likewise
bool field_boolean(const Field *field);
int field_choice(const Field *field, const char *const *names);
int64_t field_integer(const Field *field, int64_t least, int64_t most);
Dtype field_dtype(const Field *field);
int field_variable(const Field *field); // the index of the variable that a string names
Value field_value(const Field *field);  // an integer, an integer variable, or a derived number

// An object's keys in byte order, copied to the arena. More than `most` are refused as field_list() does.
const char **field_sorted_keys(const Field *field, int most, const char *items, int *count);

// How a value that field_value() gave is written in a request, without quotes.
const char *field_spell_value(const Field *field, Value value);

// Writes `"key":` if the field has one, and then the text. field_echo_end() closes what "{" or "[" opened.
void field_echo(const Field *field, const char *text);
void field_echo_end(const Field *field, const char *bracket);
void field_echo_name(const Field *field, const char *name);
void field_echo_integer(const Field *field, int64_t number);
void field_echo_value(const Field *field, Value value); // one that field_value() gave
void field_echo_values(const Field *field, const Value *values, int count);

// A `fallback` of FIELD_REQUIRED means that the field must be there.
#define FIELD_REQUIRED INT32_MIN
int64_t field_read_integer(const Field *object, const char *key, int64_t least, int64_t fallback);
Value field_read_value(const Field *field, Value fallback);
bool field_read_boolean(const Field *object, const char *key, bool fallback);
int field_read_choice(const Field *object, const char *key, const char *const *names); // the first by default

// A list of at most MAX_RANK values, not echoed.
Value *field_values(const Field *field, int *count);

#endif
