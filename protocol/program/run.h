// Running a program, as a client does before each launch. Nothing here allocates.
#ifndef WEFT_PROTOCOL_PROGRAM_RUN_H
#define WEFT_PROTOCOL_PROGRAM_RUN_H

#include "protocol/program/program.h"

// Checks `values` (one for each variable) against the declarations, fills `results` (one for each
// instruction) and checks the guards.
bool program_run(const Program *program, const int64_t *values, int64_t *results, Error *error);

typedef struct {
    const char *name;
    bool is_float; // which of the two holds it
    int64_t integer;
    double real;
} NamedValue;

// Reads "37", "8.0", "1e-3", "inf" or "nan", whatever the locale. `value` keeps the pointer `name`.
bool named_value_parse(const char *name, const char *text, NamedValue *value, Error *error);

// Makes the `values` of program_run(). An integer may stand for a float, and a whole float for an integer.
// A name that is unknown, repeated or missing is an error.
bool program_name_values(const Program *program, const NamedValue *named, int count, int64_t *values,
                         Error *error);

#endif
