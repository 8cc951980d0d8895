// Inside the reference: a formula as trees of terms, which are worked out one point at a time.
#ifndef WEFT_TESTS_REFERENCE_FORMULA_H
#define WEFT_TESTS_REFERENCE_FORMULA_H

#include "tests/reference/reference.h"

enum { FORMULA_AXES = 32, FORMULA_VIEWS = 32, FORMULA_STATEMENTS = 128, FORMULA_NAME = 64 };

typedef enum { INTEGER, REAL, COMPLEX } Kind;

// A real that is an f32 is held exactly.
typedef struct {
    Kind kind;
    int64_t integer;
    double real, imaginary;
} Number;

typedef enum { LITERAL, AXIS, READ, SEGMENT, CAST, REDUCTION, OPERATION } Form;

typedef struct Term {
    Form form;
    char name[FORMULA_NAME]; // of an operation, a reduction or a type; "neg" for a minus sign
    Kind kind;
    Number literal;
    int axis;
    const ReferenceView *view;
    int count;
    struct Term *inputs[REFERENCE_RANK]; // a read's are its subscripts
    uint32_t over;                       // the axes of a reduction
    uint32_t axes;                       // that it mentions
    bool is_remembered;                  // it is a local or a reduction, so many points ask for each value
    Number *values;
    bool *is_known;
    struct Term *next; // among all of the formula's
} Term;

typedef struct {
    Term *target, *value, *condition;
    char combine; // '=', '+', or '>' and '<' for max= and min=
} Statement;

typedef struct ReferenceFormula {
    Reference *job;
    bool is_wide; // reals are f64
    int axis_count, view_count, local_count, store_count;
    const char *axis_names[FORMULA_AXES], *view_names[FORMULA_VIEWS];
    int64_t lengths[FORMULA_AXES], point[FORMULA_AXES];
    ReferenceView views[FORMULA_VIEWS];
    char local_names[FORMULA_STATEMENTS][FORMULA_NAME];
    Term *locals[FORMULA_STATEMENTS], *terms;
    Statement stores[FORMULA_STATEMENTS];
} Formula;

// formula_parse.c
Formula *formula_open(Reference *job, const json_t *move);
void formula_close(Formula *formula);

// A variable, or an expression over variables.
int64_t formula_derived_number(const Reference *job, const char *text);

// formula_run.c. Reads come from each buffer's `before`.
void formula_run(Formula *formula);
Number formula_evaluate(Formula *formula, Term *term);

#endif
