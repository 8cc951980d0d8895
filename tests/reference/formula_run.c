// What a formula computes. Each operation on reals is done in double and then rounded, which for one
// operation on two f32 is what f32 arithmetic gives.
#include "tests/reference/formula.h"
#include "tests/reference/view.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IS(word) (name[0] == (word)[0] && strcmp(name, word) == 0)

static _Noreturn void unknown(const char *name) {
    fprintf(stderr, "reference: cannot compute %s\n", name);
    abort();
}

static Number integer(uint64_t bits) {
    return (Number){.kind = INTEGER, .integer = (int64_t)bits};
}

static double rounded(const Formula *formula, long double x) {
    volatile float narrow = (float)x; // GCC 12's vectoriser drops a pair of these conversions
    return formula->is_wide ? (double)x : narrow;
}

static Number real(const Formula *formula, double x) {
    return (Number){.kind = REAL, .real = rounded(formula, x)};
}

static Number pair(const Formula *formula, double x, double y) {
    return (Number){.kind = COMPLEX, .real = rounded(formula, x), .imaginary = rounded(formula, y)};
}

static Number promote(const Formula *formula, Number x, Kind kind) {
    if (x.kind == INTEGER && kind != INTEGER)
        x.real = rounded(formula, x.integer);
    x.kind = kind > x.kind ? kind : x.kind;
    return x;
}

static bool is_true(Number x) {
    return x.kind == INTEGER ? x.integer != 0 : x.real != 0;
}

static const ElementType *part_type(const ElementType *type) {
    return element_type(type->size == 8 ? "f32" : "f64");
}

static Number decode(const Formula *formula, const ElementType *type, const void *element) {
    long double x = element_load(type, element);
    if (type->kind == 'c')
        return pair(formula, (double)x,
                    (double)element_load(part_type(type), (const char *)element + type->size / 2));
    if (type->kind == 'f')
        return real(formula, (double)x);
    return integer(x < 0 ? (uint64_t)(int64_t)x : (uint64_t)x);
}

static void encode(const ElementType *type, void *element, Number x) {
    element_store(type, element, x.kind == INTEGER ? (long double)x.integer : x.real,
                  x.kind == INTEGER ? ELEMENT_WRAPS : ELEMENT_TRUNCATES);
    if (type->kind == 'c')
        element_store(part_type(type), (char *)element + type->size / 2, x.imaginary, ELEMENT_TRUNCATES);
}

// Passes over a NaN, and takes -0 to be below +0.
static long double extreme(bool highest, long double a, long double b) {
    if (isnan(a) || isnan(b))
        return isnan(a) ? b : a;
    bool a_is_lower = a < b || (a == b && signbit(a));
    return a_is_lower == highest ? b : a;
}

static Number of_integers(const char *name, int64_t a, int64_t b) {
    uint64_t x = (uint64_t)a, y = (uint64_t)b;
    if (IS("+") || IS("sum_over"))
        return integer(x + y);
    if (IS("-") || IS("neg"))
        return integer(IS("-") ? x - y : -x);
    if (IS("*"))
        return integer(x * y);
    if (IS("//") || IS("%")) {
        __int128 rest = b ? ((__int128)a % b + b) % b : 0;
        return integer((uint64_t)(IS("%") || b == 0 ? rest : (a - rest) / b));
    }
    if (IS("&") || IS("|") || IS("^"))
        return integer(IS("&") ? x & y : IS("|") ? x | y : x ^ y);
    if (IS("<<") || IS(">>"))
        return integer(IS("<<") ? x << y % 64 : (uint64_t)(a >> y % 64));
    if (IS("abs"))
        return integer(a < 0 ? -x : x);
    if (IS("max") || IS("max_over") || IS("min") || IS("min_over"))
        return integer((a < b) == (name[1] == 'a') ? y : x);
    unknown(name);
}

static double floor_pow2(double x) {
    return x == 0 || !isfinite(x) ? fabs(x) : ldexp(1, ilogb(x));
}

static double ceil_pow2(double x) {
    return floor_pow2(x) < fabs(x) ? 2 * floor_pow2(x) : floor_pow2(x);
}

static double rsqrt_of(double x) {
    return 1 / sqrt(x);
}

static double of_reals(const char *name, double a, double b) {
    static const struct {
        const char *name;
        double (*function)(double);
    } FUNCTIONS[] = {{"abs", fabs},
                     {"floor", floor},
                     {"ceil", ceil},
                     {"trunc", trunc},
                     {"rint", rint},
                     {"round_away", round},
                     {"sqrt", sqrt},
                     {"floor_pow2", floor_pow2},
                     {"ceil_pow2", ceil_pow2},
                     {"exp", exp},
                     {"log", log},
                     {"tanh", tanh},
                     {"erf", erf},
                     {"rsqrt", rsqrt_of}};
    if (IS("+") || IS("sum_over"))
        return a + b;
    if (IS("-") || IS("neg"))
        return IS("-") ? a - b : -a;
    if (IS("*") || IS("/"))
        return IS("*") ? a * b : a / b;
    if (IS("max") || IS("max_over") || IS("min") || IS("min_over"))
        return (double)extreme(name[1] == 'a', a, b);
    for (size_t i = 0; i < sizeof FUNCTIONS / sizeof *FUNCTIONS; i++)
        if (IS(FUNCTIONS[i].name))
            return FUNCTIONS[i].function(a);
    unknown(name);
}

static Number of_pairs(const Formula *formula, const char *name, Number a, Number b) {
    if (IS("*"))
        return pair(formula, rounded(formula, a.real * b.real) - rounded(formula, a.imaginary * b.imaginary),
                    rounded(formula, a.real * b.imaginary) + rounded(formula, a.imaginary * b.real));
    if (IS("conj"))
        return pair(formula, a.real, -a.imaginary);
    return pair(formula, of_reals(name, a.real, b.real), of_reals(name, a.imaginary, b.imaginary));
}

// An operation whose inputs and result are all of one kind.
static Number arithmetic(const Formula *formula, const char *name, Kind kind, Number a, Number b) {
    a = promote(formula, a, kind);
    b = promote(formula, b, kind);
    if (kind == INTEGER)
        return of_integers(name, a.integer, b.integer);
    return kind == REAL ? real(formula, of_reals(name, a.real, b.real)) : of_pairs(formula, name, a, b);
}

static bool compare(const Formula *formula, const char *name, Number a, Number b) {
    bool are_integers = a.kind == INTEGER && b.kind == INTEGER;
    long double x = are_integers ? (long double)a.integer : promote(formula, a, REAL).real;
    long double y = are_integers ? (long double)b.integer : promote(formula, b, REAL).real;
    if (IS("!="))
        return x != y;
    return (name[0] == '<' && x < y) || (name[0] == '>' && x > y) || (name[1] == '=' && x == y);
}

static Number operate(const Formula *formula, const Term *term, const Number *in) {
    const char *name = term->name;
    union {
        float real;
        uint32_t bits;
    } word = {(float)promote(formula, in[0], REAL).real};
    if (strchr("<>=!", name[0]) && !IS("<<") && !IS(">>"))
        return integer(compare(formula, name, in[0], in[1]));
    if (IS("and") || IS("or"))
        return integer(IS("and") ? is_true(in[0]) && is_true(in[1]) : is_true(in[0]) || is_true(in[1]));
    if (IS("not"))
        return integer(!is_true(in[0]));
    if (IS("where"))
        return promote(formula, in[is_true(in[0]) ? 1 : 2], term->kind);
    if (IS("clamp"))
        return arithmetic(formula, "min", term->kind, arithmetic(formula, "max", term->kind, in[0], in[1]),
                          in[2]);
    if (IS("bits"))
        return integer(word.bits);
    if (IS("from_bits")) {
        word.bits = (uint32_t)in[0].integer;
        return real(formula, word.real);
    }
    if (IS("complex"))
        return pair(formula, promote(formula, in[0], REAL).real, promote(formula, in[1], REAL).real);
    if (IS("real") || IS("imag"))
        return real(formula, IS("real") ? promote(formula, in[0], REAL).real : in[0].imaginary);
    return arithmetic(formula, name, term->kind, in[0], in[1]);
}

static int64_t point_count(const Formula *formula, uint32_t axes) {
    int64_t count = 1;
    for (int k = 0; k < formula->axis_count; k++)
        count *= axes >> k & 1 ? formula->lengths[k] : 1;
    return count;
}

static void go_to(Formula *formula, uint32_t axes, int64_t flat) {
    for (int k = formula->axis_count - 1; k >= 0; k--)
        if (axes >> k & 1) {
            formula->point[k] = flat % formula->lengths[k];
            flat /= formula->lengths[k];
        }
}

static Number reduce(Formula *formula, const Term *term) {
    int64_t outside[FORMULA_AXES];
    memcpy(outside, formula->point, sizeof outside);
    double nothing = term->name[0] == 's' ? 0 : term->name[1] == 'a' ? -INFINITY : INFINITY;
    Number result = {term->kind, nothing < 0 ? INT64_MIN : nothing > 0 ? INT64_MAX : 0, nothing, 0};
    for (int64_t flat = 0, count = point_count(formula, term->over); flat < count; flat++) {
        go_to(formula, term->over, flat);
        Number x = formula_evaluate(formula, term->inputs[0]);
        result = flat == 0 ? x : arithmetic(formula, term->name, term->kind, result, x);
    }
    memcpy(formula->point, outside, sizeof outside);
    return result;
}

static bool locate(Formula *formula, const Term *term, int64_t *offset) {
    int64_t flat = 0;
    for (int dim = 0; dim < term->count; dim++) {
        int64_t index = formula_evaluate(formula, term->inputs[dim]).integer;
        if (index < 0 || index >= term->view->shape[dim])
            return false;
        flat = flat * term->view->shape[dim] + index;
    }
    return reference_locate(term->view, flat, offset);
}

static Number read_at(const Formula *formula, const ReferenceView *view, bool is_valid, int64_t offset) {
    uint64_t element[2] = {0};
    if (is_valid)
        reference_load(formula->job, view, offset, element);
    else
        element_store(view->type, element, view->pad_value, ELEMENT_TRUNCATES);
    return decode(formula, view->type, element);
}

static Number segment(Formula *formula, const Term *term) {
    int64_t position = formula_evaluate(formula, term->inputs[0]).integer, found = term->view->elements - 1;
    for (int64_t offset = 0; found >= 0; found--) {
        bool is_valid = reference_locate(term->view, found, &offset);
        if (read_at(formula, term->view, is_valid, offset).integer <= position)
            break;
    }
    return integer((uint64_t)found);
}

static Number work_out(Formula *formula, const Term *term) {
    Number inputs[3] = {0};
    uint64_t element[2] = {0};
    int64_t offset = 0;
    switch (term->form) {
    case LITERAL: return term->literal;
    case AXIS: return integer((uint64_t)formula->point[term->axis]);
    case READ: {
        bool is_valid = locate(formula, term, &offset);
        return read_at(formula, term->view, is_valid, offset);
    }
    case SEGMENT: return segment(formula, term);
    case CAST:
        encode(element_type(term->name), element, formula_evaluate(formula, term->inputs[0]));
        return decode(formula, element_type(term->name), element);
    case REDUCTION: return reduce(formula, term);
    case OPERATION: break;
    }
    for (int i = 0; i < term->count; i++)
        inputs[i] = formula_evaluate(formula, term->inputs[i]);
    return operate(formula, term, inputs);
}

Number formula_evaluate(Formula *formula, Term *term) {
    if (!term->is_remembered)
        return work_out(formula, term);
    if (!term->values) {
        term->values = reference_allocate((size_t)point_count(formula, term->axes), sizeof *term->values);
        term->is_known = reference_allocate((size_t)point_count(formula, term->axes), sizeof *term->is_known);
    }
    int64_t flat = 0;
    for (int k = 0; k < formula->axis_count; k++)
        flat = term->axes >> k & 1 ? flat * formula->lengths[k] + formula->point[k] : flat;
    if (!term->is_known[flat])
        term->values[flat] = work_out(formula, term);
    term->is_known[flat] = true;
    return term->values[flat];
}

static void store_at(Formula *formula, const Statement *store, int64_t offset) {
    const ReferenceView *view = store->target->view;
    uint64_t element[2] = {0}, there[2] = {0};
    encode(view->type, element, formula_evaluate(formula, store->value));
    element_fetch(view->type, view->buffer->data, offset, there);
    if (store->combine == '+')
        element_add(view->type, element, there);
    if (store->combine == '>' || store->combine == '<')
        element_store(view->type, element,
                      extreme(store->combine == '>', element_load(view->type, element),
                              element_load(view->type, there)),
                      ELEMENT_WRAPS);
    reference_store(formula->job, view, offset, element, true);
}

void formula_run(Formula *formula) {
    for (const Statement *store = formula->stores; store < formula->stores + formula->store_count; store++) {
        uint32_t axes =
            store->target->axes | store->value->axes | (store->condition ? store->condition->axes : 0);
        for (int64_t flat = 0, count = point_count(formula, axes), offset; flat < count; flat++) {
            go_to(formula, axes, flat);
            if (locate(formula, store->target, &offset) &&
                (!store->condition || is_true(formula_evaluate(formula, store->condition))))
                store_at(formula, store, offset);
        }
    }
}
