// Reading a formula, by recursive descent with Python's precedence.
#include "tests/reference/formula.h"

#include "protocol/base/integers.h"
#include "tests/reference/view.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Formula *formula;
    const char *at;
} Parser;

static _Noreturn void give_up(const Parser *parser) {
    fprintf(stderr, "reference: cannot read \"%s\"\n", parser->at);
    abort();
}

static bool is_word_character(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

// Takes the token if it is next, and is not just the start of a longer one.
static bool take(Parser *parser, const char *token) {
    static const char *const PAIRS[] = {"//", "<<", ">>", "<=", ">=", "==", "+="};
    parser->at += strspn(parser->at, " \t");
    size_t size = strlen(token);
    if (strncmp(parser->at, token, size) != 0 ||
        (is_word_character(token[size - 1]) && is_word_character(parser->at[size])))
        return false;
    for (size_t i = 0; size == 1 && i < sizeof PAIRS / sizeof *PAIRS; i++)
        if (strncmp(parser->at, PAIRS[i], 2) == 0)
            return false;
    parser->at += size;
    return true;
}

static void expect(Parser *parser, const char *token) {
    if (!take(parser, token))
        give_up(parser);
}

static void read_name(Parser *parser, char name[FORMULA_NAME]) {
    int size = 0;
    parser->at += strspn(parser->at, " \t");
    while (size < FORMULA_NAME - 1 && is_word_character(*parser->at))
        name[size++] = *parser->at++;
    name[size] = 0;
    if (size == 0)
        give_up(parser);
}

static int find(const char *name, const char *const *names, int count) {
    while (--count >= 0 && strcmp(names[count], name) != 0)
        continue;
    return count;
}

static Term *new_term(Parser *parser, Form form, Kind kind, const char *name) {
    Term *term = reference_allocate(1, sizeof *term);
    *term = (Term){.form = form, .kind = kind, .next = parser->formula->terms};
    snprintf(term->name, sizeof term->name, "%s", name);
    return parser->formula->terms = term;
}

static Term *with_input(Term *term, Term *input) {
    term->inputs[term->count++] = input;
    term->axes |= input->axes;
    return term;
}

static Term *literal(Parser *parser, Kind kind, int64_t integer, double real) {
    Term *term = new_term(parser, LITERAL, kind, "");
    term->literal = (Number){kind, integer, parser->formula->is_wide ? real : (float)real, 0};
    return term;
}

static Kind kind_of_type(const ElementType *type) {
    return type->kind == 'c' ? COMPLEX : type->kind == 'f' ? REAL : INTEGER;
}

static Term *typed(Term *operation) {
    const char *name = operation->name;
    for (int i = strcmp(name, "where") == 0; i < operation->count; i++)
        operation->kind =
            operation->inputs[i]->kind > operation->kind ? operation->inputs[i]->kind : operation->kind;
    if (reference_is_among(name, " < <= > >= == != and or not bits "))
        operation->kind = INTEGER;
    if (reference_is_among(name, " / floor ceil trunc rint round_away sqrt floor_pow2 ceil_pow2 exp log tanh "
                                 "erf rsqrt from_bits real imag "))
        operation->kind = REAL;
    if (strcmp(name, "complex") == 0)
        operation->kind = COMPLEX;
    return operation;
}

static Term *operation(Parser *parser, const char *name, Term *a, Term *b) {
    Term *term = with_input(new_term(parser, OPERATION, INTEGER, name), a);
    return typed(b ? with_input(term, b) : term);
}

static Term *expression(Parser *parser);

static const ReferenceView *view_named(const Parser *parser, const char *name) {
    int view = find(name, parser->formula->view_names, parser->formula->view_count);
    return view < 0 ? NULL : &parser->formula->views[view];
}

static Term *subscripted(Parser *parser, const ReferenceView *view) {
    Term *term = new_term(parser, READ, kind_of_type(view->type), "");
    term->view = view;
    for (int dim = 0; dim < view->rank; dim++) {
        expect(parser, dim == 0 ? "[" : ",");
        with_input(term, expression(parser));
    }
    if (view->rank > 0)
        expect(parser, "]");
    return term;
}

static Term *reduction(Parser *parser, const char *name) {
    Term *input = expression(parser),
         *term = with_input(new_term(parser, REDUCTION, input->kind, name), input);
    while (take(parser, ","))
        term->over |= expression(parser)->axes;
    term->axes &= ~term->over;
    term->is_remembered = true;
    return term;
}

static Term *segment(Parser *parser) {
    char name[FORMULA_NAME];
    read_name(parser, name);
    expect(parser, ",");
    Term *position = expression(parser), *term = with_input(new_term(parser, SEGMENT, INTEGER, ""), position);
    term->view = view_named(parser, name);
    term->view->buffer->read = term->view->buffer->is_ascending = true;
    for (int k = 0; k < parser->formula->axis_count; k++)
        term->view->buffer->table_range += position->axes >> k & 1 ? parser->formula->lengths[k] : 0;
    return term;
}

static Term *call(Parser *parser, const char *name) {
    if (strstr(name, "_over"))
        return reduction(parser, name);
    if (strcmp(name, "segment") == 0)
        return segment(parser);
    const ElementType *type = element_find(name);
    Term *term = new_term(parser, type ? CAST : OPERATION, type ? kind_of_type(type) : INTEGER, name);
    do
        with_input(term, expression(parser));
    while (take(parser, ","));
    return type ? term : typed(term);
}

static Term *variable(Parser *parser, const char *name) {
    const Reference *job = parser->formula->job;
    const json_t *value = json_object_get(job->values, name);
    const json_t *declared = json_object_get(json_object_get(job->request, "vars"), name);
    if (!value)
        give_up(parser);
    bool is_float = strcmp(reference_word(declared, "type", "int"), "float") == 0;
    return literal(parser, is_float ? REAL : INTEGER, json_integer_value(value), json_number_value(value));
}

static Term *named(Parser *parser, const char *name) {
    const Formula *formula = parser->formula;
    if (view_named(parser, name)) {
        view_named(parser, name)->buffer->read = true;
        return subscripted(parser, view_named(parser, name));
    }
    for (int i = 0; i < formula->local_count; i++)
        if (strcmp(formula->local_names[i], name) == 0)
            return formula->locals[i];
    if (reference_is_among(name, " inf nan "))
        return literal(parser, REAL, 0, name[0] == 'i' ? INFINITY : NAN);
    int axis = find(name, formula->axis_names, formula->axis_count);
    if (axis < 0)
        return variable(parser, name);
    Term *term = new_term(parser, AXIS, INTEGER, name);
    term->axis = axis;
    term->axes = 1U << axis;
    return term;
}

static Term *number(Parser *parser) {
    char *integer_end, *real_end;
    int64_t integer = strtoll(parser->at, &integer_end, 0);
    double real = strtod(parser->at, &real_end);
    parser->at = real_end;
    return literal(parser, real_end > integer_end ? REAL : INTEGER, integer, real);
}

static Term *primary(Parser *parser) {
    if (take(parser, "-"))
        return operation(parser, "neg", primary(parser), NULL);
    char name[FORMULA_NAME] = "";
    if (isdigit((unsigned char)*parser->at) || *parser->at == '.')
        return number(parser);
    if (*parser->at != '(')
        read_name(parser, name);
    if (!take(parser, "("))
        return named(parser, name);
    Term *term = *name ? call(parser, name) : expression(parser);
    expect(parser, ")");
    return term;
}

static Term *at_level(Parser *parser, int level) {
    static const char *const LEVELS[][7] = {{"or"},     {"and"},
                                            {"not"},    {"<", "<=", ">", ">=", "==", "!="},
                                            {"|"},      {"^"},
                                            {"&"},      {"<<", ">>"},
                                            {"+", "-"}, {"*", "/", "//", "%"}};
    if (level == sizeof LEVELS / sizeof *LEVELS)
        return primary(parser);
    if (strcmp(LEVELS[level][0], "not") == 0)
        return take(parser, "not") ? operation(parser, "not", at_level(parser, level), NULL)
                                   : at_level(parser, level + 1);
    Term *left = at_level(parser, level + 1);
    for (int i = 0; LEVELS[level][i]; i++)
        if (take(parser, LEVELS[level][i])) {
            left = operation(parser, LEVELS[level][i], left, at_level(parser, level + 1));
            i = -1;
        }
    return left;
}

static Term *expression(Parser *parser) {
    return at_level(parser, 0);
}

// So that reference_fill() gives the i32 and i64 views that subscripts read entries that mostly lie in range.
static void mark_tables(const Term *term, int64_t range, bool scatters) {
    if (term->form == READ && range > 0 && term->view->type->kind == 'i' && term->view->type->size >= 4) {
        ReferenceBuffer *table = term->view->buffer;
        table->is_table = true;
        table->scatters |= scatters;
        table->table_range = range > table->table_range ? range : table->table_range;
    }
    if (term->form == OPERATION && strcmp(term->name, "//") == 0 && term->inputs[1]->form == LITERAL)
        range = saturating_product(range, term->inputs[1]->literal.integer);
    for (int i = 0; i < term->count; i++)
        mark_tables(term->inputs[i], term->form == READ ? term->view->shape[i] : range, scatters);
}

static void statement(Parser *parser) {
    Formula *formula = parser->formula;
    Statement store = {.condition = take(parser, "if") ? expression(parser) : NULL};
    if (store.condition)
        expect(parser, ":");
    char *name = formula->local_names[formula->local_count];
    read_name(parser, name);
    if (!view_named(parser, name)) {
        expect(parser, "=");
        Term *value = expression(parser);
        value->is_remembered = true;
        formula->locals[formula->local_count++] = value;
        return;
    }
    store.target = subscripted(parser, view_named(parser, name));
    store.combine = (char)(take(parser, "+=")     ? '+'
                           : take(parser, "max=") ? '>'
                           : take(parser, "min=") ? '<'
                                                  : '=');
    if (store.combine == '=')
        expect(parser, "=");
    store.value = expression(parser);
    store.target->view->buffer->written = true;
    store.target->view->buffer->in_sum |= store.combine == '+';
    mark_tables(store.target, 0, store.combine == '=');
    mark_tables(store.value, 0, false);
    formula->stores[formula->store_count++] = store;
}

static void read_lines(Formula *formula, const char *text) {
    Parser parser = {formula, text};
    while (*(parser.at += strspn(parser.at, " \t\n")))
        statement(&parser);
}

static int in_byte_order(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

Formula *formula_open(Reference *job, const json_t *move) {
    Formula *formula = reference_allocate(1, sizeof *formula);
    formula->job = job;
    const char *name;
    json_t *json, *views = json_object_get(move, "views"), *lines = json_object_get(move, "formula");
    json_object_foreach(json_object_get(move, "axes"), name, json) {
        formula->axis_names[formula->axis_count] = name;
        formula->lengths[formula->axis_count++] = reference_integer(job, json);
    }
    json_object_foreach(views, name, json) {
        formula->view_names[formula->view_count++] = name;
    }
    qsort(formula->view_names, (size_t)formula->view_count, sizeof(char *), in_byte_order);
    for (int i = 0; i < formula->view_count; i++) {
        name = formula->view_names[i];
        reference_read_view(job, json_object_get(views, name), name, NULL, true, &formula->views[i]);
        formula->views[i].buffer->in_formula = true;
        formula->is_wide |= formula->views[i].type->mantissa_bits == 52;
    }
    if (json_is_string(lines))
        read_lines(formula, json_string_value(lines));
    for (size_t i = 0; i < json_array_size(lines); i++)
        read_lines(formula, json_string_value(json_array_get(lines, i)));
    return formula;
}

void formula_close(Formula *formula) {
    for (int i = 0; i < formula->view_count; i++)
        free(formula->views[i].steps);
    for (Term *term = formula->terms, *next; term; term = next) {
        next = term->next;
        free(term->values);
        free(term->is_known);
        free(term);
    }
    free(formula);
}

int64_t formula_derived_number(const Reference *job, const char *text) {
    Formula *formula = reference_allocate(1, sizeof *formula);
    formula->job = (Reference *)job;
    int64_t result = formula_evaluate(formula, expression(&(Parser){formula, text})).integer;
    formula_close(formula);
    return result;
}
