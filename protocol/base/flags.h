// The command lines of weft and weftd. A program lists its flags in a table, which gives both their parsing
// and their help.
#ifndef WEFT_PROTOCOL_BASE_FLAGS_H
#define WEFT_PROTOCOL_BASE_FLAGS_H

#include "protocol/base/error.h"

#include <stdint.h>
#include <stdio.h>

enum { MAX_FLAGS = 64 };

// Stores `text` in `field` and returns NULL, or else returns what it expected: "a number from 1 to 256".
typedef const char *FlagReader(const char *text, void *field);

// A table ends with a zeroed row.
typedef struct {
    const char *name;  // "--cache-size"
    const char *value; // "SIZE", as the help shows it; NULL for a switch
    FlagReader *read;
    size_t offset; // of its field in the program's settings
    const char *help;
    const char *fallback; // the default, if the program sets it from this text
} Flag;

typedef struct {
    const char **items;
    int count;
} Words;

FlagReader flag_switch; // a bool
FlagReader flag_text;   // a const char *
FlagReader flag_list;   // Words, with room for one more

// A number with a unit after it, or none: a count, bytes (8M, 1.5GiB) or milliseconds (250ms, 30, 7d).
typedef enum { AMOUNT_COUNT, AMOUNT_BYTES, AMOUNT_MILLISECONDS } AmountKind;
bool flag_amount(const char *text, AmountKind kind, double least, double most, double *amount);

// An error names `source`: the flag, or the variable that `text` came from.
bool flag_set(const Flag *flag, const char *source, const char *text, void *settings, Error *error);

// Takes "--name", "--name value" and "--name=value". Other words, and all after "--", go to `operands`, which
// has room for them, or is NULL if the program takes none.
bool flags_parse(const Flag *flags, char **words, int count, void *settings, Words *operands, Error *error);

void flags_print_help(const Flag *flags, FILE *out);

#endif
