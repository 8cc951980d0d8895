// A coordinate holds the remainder of each counter (nest/carries.h), and the value of each steady sum that
// the offset or the validity is made of. A move adds to those, and then *settles*: it works out the rest,
// such as comparisons, xor and tables, from them. Whatever depends on the variables alone is prepared once.
//
// Sums and products are unsigned and wrap, in 32 bits where the result's range allows. So nothing overflows
// outside the shape, and all is exact again on coming back.
#include "jit/emit/coordinate.h"

#include "jit/nest/carries.h"
#include "protocol/base/integers.h"

#include <inttypes.h>

typedef struct {
    Expr **items;
    int count;
} Exprs;

typedef struct {
    Expr *e;
    bool wide;
} KeptSum;

typedef struct {
    Printer *printer;
    ExprPool *pool;
    const char *stem;
    int rank;
    Access access;
    bool has_wide_offset;
    const Parameters *parameters;
    Carries carries;
    KeptSum *sums;
    int sum_count;
    Exprs constants, divisors; // the fields of the prepared view
} Coordinate;

// What an expression is worked out from.
typedef enum {
    FROM_INDEX, // its value, from the indices
    FROM_STATE, // its value, from the coordinate's fields
    FROM_STEP,  // the change of a steady one that raises no carry, in 64 bits
} Source;

// A function's statements, and the expressions that they have put in variables.
typedef struct {
    Coordinate *coordinate;
    Source source;
    Text text;
    Exprs named;
    int sign_count;
} Body;

#define FORMAT(c, ...) arena_printf((c)->pool->arena, __VA_ARGS__)
#define LINE(body, format, ...) text_printf(&(body)->text, "    " format "\n", __VA_ARGS__)

static int find(const Exprs *list, const Expr *e) {
    int i = 0;
    while (i < list->count && list->items[i] != e)
        i++;
    return i;
}

static int find_or_add(const Coordinate *c, Exprs *list, Expr *e) {
    int i = find(list, e);
    if (i == list->count)
        *ARENA_PUSH(c->pool->arena, list->items, list->count) = e;
    return i;
}

static const char *signed_type(bool wide) {
    return wide ? "long long" : "int";
}

static const char *unsigned_type(bool wide) {
    return wide ? "weft_u64" : "weft_u32";
}

static const char *magnitude(const Coordinate *c, int64_t number, bool wide) {
    uint64_t bits = number < 0 ? -(uint64_t)number : (uint64_t)number;
    return wide ? FORMAT(c, "%" PRIu64 "ull", bits) : FORMAT(c, "%" PRIu32 "u", (uint32_t)bits);
}

static const char *constant(Coordinate *c, Expr *e) {
    if (!expr_is_const(e))
        return FORMAT(c, "view->k%d", find_or_add(c, &c->constants, e));
    if (e->number == INT64_MIN)
        return "(-9223372036854775807ll - 1)";
    return FORMAT(c, "%" PRId64 "%s", e->number, expr_is_wide(e) ? "ll" : "");
}

static const char *unsigned_constant(Coordinate *c, Expr *e, bool wide) {
    return expr_is_const(e) && e->number >= 0 ? magnitude(c, e->number, wide)
                                              : FORMAT(c, "(%s)%s", unsigned_type(wide), constant(c, e));
}

// Rounds down. A negative x is complemented, divided, and complemented again.
static const char *quotient(Body *body, const char *x, bool may_be_negative, Expr *divisor, bool wide) {
    Coordinate *c = body->coordinate;
    const char *sign = "";
    if (may_be_negative) {
        LINE(body, "const %s sign%d = -(%s < 0);", signed_type(wide), body->sign_count, x);
        sign = FORMAT(c, " ^ sign%d", body->sign_count++);
        x = FORMAT(c, "(%s%s)", x, sign);
    }
    if (expr_is_const(divisor))
        return FORMAT(c, "(%s)((%s)%s / %s)%s", signed_type(wide), unsigned_type(wide), x,
                      magnitude(c, divisor->number, wide), sign);
    return FORMAT(c, "(%s)weft_quotient%d((%s)%s, &view->by%d)%s", signed_type(wide), wide ? 64 : 32,
                  unsigned_type(wide), x, find_or_add(c, &c->divisors, divisor), sign);
}

static const char *remainder_of(Coordinate *c, const char *x, const char *whole, Expr *divisor, bool wide) {
    const char *type = unsigned_type(wide);
    return FORMAT(c, "(%s)%s - (%s)%s * %s", type, x, type, whole, unsigned_constant(c, divisor, wide));
}

static const char *value(Body *body, Expr *e);

static void append_term(Body *body, Text *text, int64_t scale, const char *atom, bool wide) {
    const char *sign = scale < 0 ? " - " : " + ";
    text_printf(text, "%s(%s)%s", text->size ? sign : scale < 0 ? "0u - " : "", unsigned_type(wide), atom);
    if (scale != 1 && scale != -1)
        text_printf(text, " * %s", magnitude(body->coordinate, scale, wide));
}

static bool is_steady(Body *body, Expr *e) {
    return body->source == FROM_STATE && e->varies && carries_change(&body->coordinate->carries, e);
}

// The field that holds a steady expression, or only its low half unless `wide`.
static const char *field(Coordinate *c, Expr *e, bool wide) {
    wide = wide && expr_is_wide(e);
    if (e->op == EXPR_MOD)
        return FORMAT(c, "(%s)at->rest%d", signed_type(wide), carries_counter(&c->carries, e)->number);
    int k = 0;
    while (k < c->sum_count && (c->sums[k].e != e || c->sums[k].wide != wide))
        k++;
    if (k == c->sum_count)
        *ARENA_PUSH(c->pool->arena, c->sums, c->sum_count) = (KeptSum){e, wide};
    return FORMAT(c, "(%s)at->sum%d", signed_type(wide), k);
}

// A sum's steady terms make one field. Its first scale is positive, so that both ends of a range share it.
static void append_steady_terms(Body *body, Text *text, Expr *e, bool wide) {
    ExprPool *pool = body->coordinate->pool;
    Term *terms = ARENA_NEW(pool->arena, Term, e->count);
    int count = 0;
    for (int i = 0; i < e->count; i++)
        if (is_steady(body, e->terms[i].atom))
            terms[count++] = e->terms[i];
    if (count == 0)
        return;
    int64_t sign = terms[0].scale < 0 ? -1 : 1;
    for (int i = 0; i < count; i++)
        terms[i].scale *= sign;
    Expr *steady = count == 1 && terms[0].scale == 1
                       ? terms[0].atom
                       : expr_intern(pool, (Expr){.op = EXPR_SUM, .count = count, .terms = terms});
    append_term(body, text, sign, field(body->coordinate, steady, wide), wide);
}

static const char *text_of_sum(Body *body, Expr *e, bool wide) {
    Coordinate *c = body->coordinate;
    Text text = {.arena = c->pool->arena};
    append_steady_terms(body, &text, e, wide);
    for (const Term *term = e->terms; term < e->terms + e->count; term++)
        if (!is_steady(body, term->atom) && (term->atom->varies || body->source != FROM_STEP))
            append_term(body, &text, term->scale, value(body, term->atom), wide);
    if (e->number && body->source != FROM_STEP)
        text_printf(&text, " %c %s", e->number < 0 ? '-' : '+', magnitude(c, e->number, wide));
    return FORMAT(c, "(%s)(%s)", signed_type(wide), text.data);
}

static const char *text_of_list(Body *body, const Expr *e, const char *separator, const char *cast) {
    Text text = {.arena = body->coordinate->pool->arena};
    for (int i = 0; i < e->count; i++) {
        const char *item = value(body, e->terms[i].atom);
        text_printf(&text, "%s%s%s", i ? separator : "", cast, item);
    }
    return text.data;
}

static const char *text_of_division(Body *body, Expr *e) {
    Coordinate *c = body->coordinate;
    ARENA_ASSERT(c->pool->arena, !e->b->varies);
    Expr *divisor = expr_max(c->pool, e->b, expr_const(c->pool, 1));
    bool wide = expr_is_wide(e->a) || expr_is_wide(divisor);
    const char *x = value(body, e->a), *whole = quotient(body, x, e->a->low < 0, divisor, wide);
    const char *result =
        e->op == EXPR_DIV ? whole : remainder_of(c, x, FORMAT(c, "(%s)", whole), divisor, wide);
    return FORMAT(c, "(%s)(%s)", signed_type(expr_is_wide(e)), result);
}

static const char *text_of(Body *body, Expr *e, bool wide) {
    Coordinate *c = body->coordinate;
    const char *type = signed_type(wide);
    if (e->op == EXPR_SUM)
        return text_of_sum(body, e, wide);
    if (e->op == EXPR_PRODUCT)
        return FORMAT(c, "(%s)(%s)", type,
                      text_of_list(body, e, " * ", FORMAT(c, "(%s)", unsigned_type(wide))));
    if (e->op == EXPR_ALL)
        return text_of_list(body, e, " & ", "");
    if (e->op == EXPR_DIV || e->op == EXPR_MOD)
        return text_of_division(body, e);
    const char *a = value(body, e->a);
    if (e->op == EXPR_NON_NEGATIVE)
        return FORMAT(c, "%s >= 0", a);
    const char *b = value(body, e->b);
    if (e->op == EXPR_XOR)
        return FORMAT(c, "(%s)(%s ^ %s)", type, a, b);
    if (e->op == EXPR_LOOKUP)
        return FORMAT(c, "(%s)weft_entry(%s >= 0 && %s < %s ? view->%s[%s] : -1, %s)", type, a, a,
                      value(body, e->c), print_buffer(c->printer, (int)e->number), a, b);
    ARENA_ASSERT(c->pool->arena, e->op == EXPR_MIN || e->op == EXPR_MAX);
    return FORMAT(c, "(%s)(%s %c %s ? %s : %s)", type, a, e->op == EXPR_MIN ? '<' : '>', b, a, b);
}

// A signed operand.
static const char *value(Body *body, Expr *e) {
    Coordinate *c = body->coordinate;
    bool is_step = body->source == FROM_STEP, wide = is_step || expr_is_wide(e);
    if (!e->varies)
        return constant(c, e);
    if (e->op != EXPR_SUM && is_steady(body, e))
        return field(c, e, true);
    if (e->op == EXPR_AXIS)
        return FORMAT(c, "%s%c%d", wide ? "" : "(int)", is_step ? 'd' : 'i', (int)e->number);
    if (body->source != FROM_STATE && (e->op == EXPR_DIV || e->op == EXPR_MOD)) // see start_body()
        return FORMAT(c, "%s%d", e->op == EXPR_DIV ? "whole" : "rest",
                      carries_counter(&c->carries, e)->number);
    int number = find(&body->named, e);
    if (number == body->named.count) {
        const char *text = text_of(body, e, wide);
        number = find_or_add(c, &body->named, e);
        LINE(body, "const %s t%d = %s;", signed_type(wide), number, text);
    }
    return FORMAT(c, "t%d", number);
}

// The same, of which only the low half is wanted unless `wide`.
static const char *value_in(Body *body, Expr *e, bool wide) {
    if (e->op == EXPR_SUM && e->varies)
        return text_of_sum(body, e, wide);
    return wide ? value(body, e) : FORMAT(body->coordinate, "(int)%s", value(body, e));
}

// `others` are the function's parameters after the view. It may not need them all.
static Body new_body(Coordinate *c, Source source, const char *others) {
    Body body = {c, source, {.arena = c->pool->arena}, {0}, 0};
    LINE(&body, "(void)view%s;", others);
    return body;
}

static const char *settle_body(Coordinate *c) {
    Body body = new_body(c, FROM_STATE, "");
    const char *offset = value_in(&body, c->access.offset, c->has_wide_offset);
    const char *valid = value(&body, c->access.valid);
    LINE(&body, "at->offset = %s;", offset);
    LINE(&body, "at->valid = %s;", valid);
    return body.text.data;
}

static const char *index_list(const Coordinate *c, const char *each) {
    Text list = {.arena = c->pool->arena};
    for (int k = 0; k < c->rank; k++)
        text_printf(&list, "%s%d", each, k);
    return list.size ? list.data : "";
}

// The fields of a coordinate from its index, or those of a step from its lengths.
static const char *start_body(Coordinate *c, Source source, const char *result) {
    Body body = new_body(c, source, index_list(c, source == FROM_STEP ? ", (void)d" : ", (void)i"));
    for (int k = 0; k < c->carries.counter_count; k++) {
        const Counter *counter = c->carries.counters[k];
        bool wide = source == FROM_STEP || expr_is_wide(counter->dividend) || expr_is_wide(counter->divisor);
        const char *x = value(&body, counter->dividend), *type = signed_type(wide);
        const char *whole =
            quotient(&body, x, source == FROM_STEP || counter->dividend->low < 0, counter->divisor, wide);
        LINE(&body, "const %s whole%d = %s;", type, k, whole);
        LINE(&body, "const %s rest%d = (%s)(%s);", type, k, type,
             remainder_of(c, x, FORMAT(c, "whole%d", k), counter->divisor, wide));
        LINE(&body, "%s.rest%d = (%s)rest%d;", result, k, unsigned_type(expr_is_wide(counter->divisor)), k);
    }
    for (int k = 0; k < c->sum_count; k++) {
        const char *sum = value_in(&body, c->sums[k].e, c->sums[k].wide);
        LINE(&body, "%s.sum%d = (%s)%s;", result, k, unsigned_type(c->sums[k].wide), sum);
    }
    return body.text.data;
}

static const char *if_carried(Coordinate *c, int carry, Expr *amount, bool wide) {
    return expr_is(amount, 1) ? FORMAT(c, "carry%d", carry)
                              : FORMAT(c, "(carry%d ? %s : 0)", carry, unsigned_constant(c, amount, wide));
}

static void move_counter(Body *body, const Counter *counter) {
    Coordinate *c = body->coordinate;
    bool wide = expr_is_wide(counter->divisor);
    int k = counter->number;
    for (int i = 0; i <= counter->ripple_count; i++) {
        if (i > 0)
            LINE(body, "at->rest%d += %s;", k,
                 if_carried(c, counter->ripples[i - 1].carry, counter->ripples[i - 1].amount, wide));
        else if (counter->carry_in >= 0)
            LINE(body, "at->rest%d += step->rest%d + carry%d;", k, k, counter->carry_in);
        else
            LINE(body, "at->rest%d += step->rest%d;", k, k);
        LINE(body, "const weft_u32 carry%d = at->rest%d >= %s;", counter->first_carry + i, k,
             unsigned_constant(c, counter->divisor, wide));
        LINE(body, "at->rest%d -= %s;", k, if_carried(c, counter->first_carry + i, counter->divisor, wide));
    }
}

static const char *move_body(Coordinate *c) {
    Body body = new_body(c, FROM_STATE, ", (void)step");
    for (int k = 0; k < c->carries.counter_count; k++)
        move_counter(&body, c->carries.counters[k]);
    for (int k = 0; k < c->sum_count; k++) {
        const Change *change = carries_change(&c->carries, c->sums[k].e);
        text_printf(&body.text, "    at->sum%d += step->sum%d", k, k);
        for (int carry = 0; carry < MOST_CARRIES; carry++)
            if (change->weights[carry])
                text_printf(&body.text, " + %s",
                            if_carried(c, carry, change->weights[carry], c->sums[k].wide));
        text_printf(&body.text, ";\n");
    }
    return body.text.data;
}

static void print_struct(const Coordinate *c, const char *name, const Text *fields) {
    text_printf(c->printer->out, "\ntypedef struct {\n%s} %s_%s;\n",
                fields->size ? fields->data : "    char nothing;\n", c->stem, name);
}

static void print_types(const Coordinate *c) {
    Text view = {.arena = c->pool->arena}, step = view, coordinate = view;
    for (int k = 0; k < c->divisors.count; k++)
        text_printf(&view, "    weft_divisor by%d;\n", k);
    for (int i = c->parameters->first_table; i < c->parameters->count; i++)
        text_printf(&view, "    %s%s;\n", c->parameters->types[i], c->parameters->names[i]);
    for (int k = 0; k < c->constants.count; k++)
        text_printf(&view, "    %s k%d;\n", signed_type(expr_is_wide(c->constants.items[k])), k);
    for (int k = 0; k < c->carries.counter_count; k++)
        text_printf(&step, "    %s rest%d;\n", unsigned_type(expr_is_wide(c->carries.counters[k]->divisor)),
                    k);
    for (int k = 0; k < c->sum_count; k++)
        text_printf(&step, "    %s sum%d;\n", unsigned_type(c->sums[k].wide), k);
    text_printf(&coordinate, "    %s offset;\n    int valid;\n%s", signed_type(c->has_wide_offset),
                step.size ? step.data : "");
    print_struct(c, "view", &view);
    print_struct(c, "coordinate", &coordinate);
    print_struct(c, "step", &step);
}

void emit_waiver(Printer *printer, const Parameters *parameters, int rank) {
    Text list = {.arena = printer->pool->arena};
    for (int k = 0; k < rank; k++)
        text_printf(&list, ", (void)i%d", k);
    for (int i = 0; i < parameters->count; i++)
        text_printf(&list, ", (void)%s", parameters->names[i]);
    if (list.size)
        print_line(printer, "%s;", list.data + 2);
}

static void print_prepare(const Coordinate *c) {
    Printer *printer = c->printer;
    const Parameters *parameters = c->parameters;
    Text list = {.arena = c->pool->arena};
    for (int i = 0; i < parameters->count; i++)
        text_printf(&list, "%s%s%s", i ? ", " : "", parameters->types[i], parameters->names[i]);
    print_line(printer, "%s", "");
    print_open(printer, "WEFT_INDEX_FUNCTION %s_view %s_prepare(%s)", c->stem, c->stem,
               list.size ? list.data : "void");
    emit_waiver(printer, parameters, 0);
    bool is_empty =
        c->divisors.count + c->constants.count == 0 && parameters->first_table == parameters->count;
    print_line(printer, "%s_view view%s;", c->stem, is_empty ? " = {0}" : "");
    for (int k = 0; k < c->divisors.count; k++)
        print_expect(printer, c->divisors.items[k]);
    for (int k = 0; k < c->constants.count; k++)
        print_expect(printer, c->constants.items[k]);
    for (int k = 0; k < c->divisors.count; k++)
        print_line(printer, "view.by%d = weft_divisor_of((weft_u64)%s);", k,
                   print_operand(printer, c->divisors.items[k]));
    for (int i = parameters->first_table; i < parameters->count; i++)
        print_line(printer, "view.%s = %s;", parameters->names[i], parameters->names[i]);
    for (int k = 0; k < c->constants.count; k++)
        print_line(printer, "view.k%d = (%s)%s;", k, signed_type(expr_is_wide(c->constants.items[k])),
                   print_operand(printer, c->constants.items[k]));
    print_line(printer, "return view;");
    print_close(printer);
}

static void write_coordinate(void *context) {
    Coordinate *c = context;
    carries_survey(&c->carries, c->access.offset);
    carries_survey(&c->carries, c->access.valid);
    // Settling finds the fields, so it goes first. All four find constants, so the types go last.
    const char *settle = settle_body(c), *at = start_body(c, FROM_INDEX, "at");
    const char *step = start_body(c, FROM_STEP, "step"), *move = move_body(c), *stem = c->stem;
    print_types(c);
    print_prepare(c);
    Text *out = c->printer->out;
    const char *both = FORMAT(c, "const %s_view *view, %s_coordinate *at", stem, stem);
    text_printf(out, "\nWEFT_INDEX_FUNCTION void %s_settle(%s) {\n%s}\n", stem, both, settle);
    text_printf(out, "\nWEFT_INDEX_FUNCTION %s_coordinate %s_at(const %s_view *view%s) {\n", stem, stem, stem,
                index_list(c, ", long long i"));
    text_printf(out, "    %s_coordinate at;\n%s    %s_settle(view, &at);\n    return at;\n}\n", stem, at,
                stem);
    text_printf(out, "\nWEFT_INDEX_FUNCTION %s_step %s_step_by(const %s_view *view%s) {\n", stem, stem, stem,
                index_list(c, ", long long d"));
    text_printf(out, "    %s_step step%s;\n%s    return step;\n}\n", stem,
                c->sum_count + c->carries.counter_count ? "" : " = {0}", step);
    text_printf(out, "\nWEFT_INDEX_FUNCTION void %s_move(%s, const %s_step *step) {\n", stem, both, stem);
    text_printf(out, "%s    %s_settle(view, at);\n}\n", move, stem);
}

void emit_coordinate(Printer *printer, const char *stem, const View *view, Access access,
                     const Parameters *parameters) {
    ExprPool *pool = printer->pool;
    // Wherever the offset is valid it lies in the buffer, whatever its range is elsewhere.
    bool is_wide = expr_is_wide(access.offset) && expr_is_wide(expr_from_value(pool, view->extent));
    Coordinate carrying = {
        printer, pool,    stem,       view->shape.rank,
        access,  is_wide, parameters, .carries = {.pool = pool, .most_carries = MOST_CARRIES}};
    Coordinate dividing = carrying;
    dividing.carries.most_carries = 0;
    // Near the limits of 64 bits a carry's weight may overflow where no offset does. That is before any
    // printing.
    if (!arena_attempt(pool->arena, write_coordinate, &carrying))
        write_coordinate(&dividing);
}
