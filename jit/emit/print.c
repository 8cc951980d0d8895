#include "jit/emit/print.h"

#include "protocol/base/integers.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// A longer sum of launch-time values is left to the host.
enum { MOST_INLINE_TERMS = 3 };

struct Printed {
    const Printer *printer;
    int uses;
    Expr *core;       // see core_of()
    const char *name; // valid while scope number `scope` is open at `depth`
    int depth, scope;
    int hoisted_to; // a scope
};

typedef struct {
    const char *text;
    bool is_compound;
    const char *comment;
} Phrase;

static const char *const INDICES[] = {"tile", "thread", "step", "src_skew", "dst_skew"};

#define FORMAT(printer, ...) arena_printf((printer)->pool->arena, __VA_ARGS__)

static void put_line(Printer *printer, const char *format, va_list arguments, const char *end) {
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)max64(vsnprintf(NULL, 0, format, again), 0) + 1;
    va_end(again);
    char *line = arena_alloc(printer->pool->arena, size, 1);
    vsnprintf(line, size, format, arguments);
    text_printf(printer->out, "%*s%s%s\n", *line && *line != '#' ? 4 * printer->depth : 0, "", line, end);
}

void print_line(Printer *printer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    put_line(printer, format, arguments, "");
    va_end(arguments);
}

void print_open(Printer *printer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    put_line(printer, format, arguments, " {");
    va_end(arguments);
    ARENA_ASSERT(printer->pool->arena, printer->depth + 1 < MOST_SCOPES);
    printer->scopes[++printer->depth] = ++printer->scope_count;
}

void print_close(Printer *printer) {
    printer->depth--;
    print_line(printer, "}");
}

void print_else(Printer *printer, const char *condition) {
    printer->depth--;
    print_open(printer, "} else%s", condition ? FORMAT(printer, " if (%s)", condition) : "");
}

void print_index(Printer *printer, Expr *index, const char *value) {
    if (index->op != EXPR_INDEX) // it has only one value
        return;
    printer->offers[index->number].begin = printer->out->size;
    print_line(printer, "const %s %s = %s;", print_type(index), INDICES[index->number], value);
    printer->offers[index->number].end = printer->out->size;
}

void print_settle(Printer *printer, IndexKind index) {
    Text *out = printer->out;
    size_t begin = printer->offers[index].begin, end = printer->offers[index].end;
    if (begin == end)
        return;
    memmove(out->data + begin, out->data + end, out->size + 1 - end);
    out->size -= end - begin;
    printer->offers[index].end = begin;
}

const char *print_name(Printer *printer, const char *stem) {
    return FORMAT(printer, "%s%d", stem, printer->name_count++);
}

bool print_buffer_differs(const Family *family, int place) {
    for (int m = 1; m < family->count; m++)
        if (family->members[m].buffers[place] != family->members->buffers[place])
            return true;
    return false;
}

const char *print_buffer(const Printer *printer, int buffer) {
    const Buffer *b = &printer->request->buffers[buffer];
    if (printer->style == STYLE_PROSE)
        return b->name;
    const char *role = b->is_table ? "table" : b->written ? "out" : "in";
    for (int place = 0; printer->family && place < printer->family->buffer_count; place++)
        if (printer->family->members->buffers[place] == buffer &&
            print_buffer_differs(printer->family, place))
            return FORMAT(printer, "own_%s%d", role, place);
    return FORMAT(printer, "%s_%d", role, buffer);
}

bool expr_is_wide(const Expr *e) {
    return e->low < -INT32_MAX || e->high > INT32_MAX;
}

const char *print_type(const Expr *e) {
    return expr_is_wide(e) ? "i64" : "i32";
}

// The scalar's place in a list, to which it is added if it is new.
static int place_of(Arena *arena, Scalar **list, int *count, Scalar scalar) {
    for (int i = 0; i < *count; i++)
        if ((*list)[i].value == scalar.value && (*list)[i].size == scalar.size)
            return i;
    *ARENA_PUSH(arena, *list, *count) = scalar;
    return *count - 1;
}

static const char *scalar(Printer *printer, Value value, int size) {
    Arena *arena = printer->pool->arena;
    if (printer->family && member_value(printer->family, 0, value) != value)
        return FORMAT(printer, "n%d",
                      place_of(arena, &printer->blanks, &printer->blank_count, (Scalar){value, size}));
    return FORMAT(printer, "%ss%d", printer->rereads ? "arg->" : "",
                  place_of(arena, &printer->scalars, &printer->scalar_count, (Scalar){value, size}));
}

const char *print_scalar(Printer *printer, Scalar wanted) {
    int64_t number;
    if (!program_is_const(printer->pool->program, wanted.value, &number))
        return scalar(printer, wanted.value, wanted.size);
    if (wanted.size == 4)
        return FORMAT(printer, "%" PRId32, (int32_t)number);
    return FORMAT(printer, "(i64)0x%" PRIx64 "ull", (uint64_t)number);
}

const char *print_bits(Printer *printer, Value value, int size) {
    int64_t number;
    if (!program_is_const(printer->pool->program, value, &number))
        return FORMAT(printer, "(u%d)%s", 8 * size, scalar(printer, value, size));
    return size == 4 ? FORMAT(printer, "0x%" PRIx32 "u", (uint32_t)number)
                     : FORMAT(printer, "0x%" PRIx64 "ull", (uint64_t)number);
}

static bool is_condition(const Expr *e) {
    return e->op == EXPR_NON_NEGATIVE || e->op == EXPR_ALL;
}

// A product that was too large to expand. Such products nest, and printed in place they would repeat each
// other.
static bool has_compound_factor(const Expr *e) {
    for (int i = 0; e->op == EXPR_PRODUCT && i < e->count; i++)
        if (e->terms[i].atom->op == EXPR_SUM && !expr_is_const(e->terms[i].atom))
            return true;
    return false;
}

static bool comes_from_host(const Printer *printer, const Expr *e) {
    bool is_short =
        e->op == EXPR_SUM ? e->count <= MOST_INLINE_TERMS : e->op == EXPR_PRODUCT && !has_compound_factor(e);
    return printer->style == STYLE_KERNEL && !e->varies && !is_short && !is_condition(e);
}

static bool is_leaf(const Printer *printer, const Expr *e) {
    return expr_is_const(e) || e->op == EXPR_AXIS || e->op == EXPR_INDEX || e->op == EXPR_LOCAL ||
           e->op == EXPR_LAUNCH || e->op == EXPR_VARIABLE || comes_from_host(printer, e);
}

// The terms of a sum that vary in some way of `some`, and in no way of `none`.
static Expr *select_terms(ExprPool *pool, Expr *e, unsigned some, unsigned none) {
    Term *terms = ARENA_NEW(pool->arena, Term, expr_term_count(e));
    int count = 0;
    for (int i = 0; i < expr_term_count(e); i++)
        if (expr_term(e, i).atom->varies & some && !(expr_term(e, i).atom->varies & none))
            terms[count++] = expr_term(e, i);
    return count == 1 && terms[0].scale == 1
               ? terms[0].atom
               : expr_intern(pool, (Expr){.op = EXPR_SUM, .count = count, .terms = terms});
}

// The part of a sum that it is likely to share with its neighbours, which differ by a constant or by steps.
static Expr *core_of(const Printer *printer, Expr *e) {
    if (e->op != EXPR_SUM || printer->style != STYLE_KERNEL)
        return NULL;
    Expr *core = select_terms(printer->pool, e, ~0U, 0);
    if (core == e)
        core = select_terms(printer->pool, e, ~0U, VARIES_BY_STEP);
    return core != e && core->op == EXPR_SUM && core->count > 1 ? core : NULL;
}

static struct Printed *printed(const Printer *printer, Expr *e) {
    if (!e->printed || e->printed->printer != printer) {
        e->printed = ARENA_NEW(printer->pool->arena, struct Printed, 1);
        *e->printed = (struct Printed){.printer = printer, .core = core_of(printer, e)};
    }
    return e->printed;
}

static bool is_in_core(const Printer *printer, Expr *sum, const Expr *atom) {
    const Expr *core = printed(printer, sum)->core;
    for (int i = 0; core && i < core->count; i++)
        if (core->terms[i].atom == atom)
            return true;
    return false;
}

// x >= 0 reads better as `left >= right`, or as `left < right` where x falls with the indices.
typedef struct {
    Expr *left, *right;
    bool is_reversed;
} Comparison;

static Comparison comparison_of(ExprPool *pool, Expr *x) {
    Expr *left = select_terms(pool, x, ~0U, 0), *rest = expr_sub(pool, x, left);
    int falling = 0;
    for (int i = 0; i < expr_term_count(left); i++)
        falling += expr_term(left, i).scale < 0;
    if (expr_is_const(left) || max64(abs64(x->low), x->high) > INT64_MAX / 4)
        return (Comparison){x, expr_const(pool, 0), false};
    if (falling == expr_term_count(left) || (falling && rest->low >= 0))
        return (Comparison){expr_times(pool, left, -1), expr_plus(pool, rest, 1), true};
    return (Comparison){left, expr_times(pool, rest, -1), false};
}

static bool is_shift(const Expr *e) {
    return expr_is_const(e->b) && is_power_of_two(e->b->number);
}

static Expr *plain_quotient(ExprPool *pool, const Expr *remainder) {
    return expr_intern(pool, (Expr){.op = EXPR_DIV, .a = remainder->a, .b = remainder->b});
}

static void for_each_operand(Printer *printer, Expr *e, void (*visit)(Printer *, Expr *)) {
    if (is_leaf(printer, e))
        return;
    if (e->op == EXPR_NON_NEGATIVE) {
        visit(printer, comparison_of(printer->pool, e->a).left);
        return;
    }
    if (printed(printer, e)->core)
        visit(printer, e->printed->core);
    for (int i = 0; i < e->count; i++)
        if (!is_in_core(printer, e, e->terms[i].atom))
            visit(printer, e->terms[i].atom);
    if (e->a)
        visit(printer, e->a);
    if (e->b && e->b->varies)
        visit(printer, e->b);
    if (e->op == EXPR_MOD && e->b && !is_shift(e) && printer->style == STYLE_KERNEL)
        visit(printer, plain_quotient(printer->pool, e));
}

void print_expect(Printer *printer, Expr *e) {
    if (printed(printer, e)->uses++ == 0)
        for_each_operand(printer, e, print_expect);
}

static const char *literal(const Printer *printer, int64_t number) {
    return FORMAT(printer, "%" PRId64 "%s", number,
                  abs64(number) > INT32_MAX && printer->style != STYLE_PROSE ? "ll" : "");
}

// An operand of arithmetic that is done in 64 bits if `wide`.
static const char *operand(Printer *printer, Expr *e, bool wide) {
    const char *text = print_operand(printer, e);
    return wide && !expr_is_wide(e) && printer->style == STYLE_KERNEL ? FORMAT(printer, "(i64)%s", text)
                                                                      : text;
}

static Phrase narrowed(const Printer *printer, const Expr *e, bool was_wide, Phrase phrase) {
    if (!was_wide || expr_is_wide(e) || printer->style != STYLE_KERNEL)
        return phrase;
    return (Phrase){FORMAT(printer, phrase.is_compound ? "(i32)(%s)" : "(i32)%s", phrase.text), false,
                    phrase.comment};
}

static int64_t magnitude(const Expr *e) {
    return max64(abs64(e->low), abs64(e->high));
}

static void append_term(Printer *printer, Text *text, Term term, bool wide) {
    const char *sign = term.scale < 0 ? (text->size ? " - " : "-") : (text->size ? " + " : "");
    text_printf(text, "%s%s", sign, operand(printer, term.atom, wide));
    if (abs64(term.scale) != 1)
        text_printf(text, " * %s", literal(printer, abs64(term.scale)));
}

// Terms that change least come first, so that the compiler finds sums that begin alike.
static int term_rank(const Expr *atom) {
    return !atom->varies ? 3 : atom->varies & VARIES_BY_STEP ? 2 : atom->varies & 1U << INDEX_THREAD ? 1 : 0;
}

static Phrase phrase_of_sum(Printer *printer, Expr *e) {
    Expr *core = printed(printer, e)->core;
    __int128 reach = (__int128)abs64(e->number) + (core ? magnitude(core) : 0);
    for (int i = 0; i < e->count; i++)
        if (!is_in_core(printer, e, e->terms[i].atom))
            reach += saturating_product(abs64(e->terms[i].scale), magnitude(e->terms[i].atom));
    bool wide = reach > INT32_MAX;
    Text text = {.arena = printer->pool->arena};
    if (core)
        append_term(printer, &text, (Term){1, core}, wide);
    for (int rank = 0; rank <= 3; rank++)
        for (int i = 0; i < e->count; i++)
            if (term_rank(e->terms[i].atom) == rank && !is_in_core(printer, e, e->terms[i].atom))
                append_term(printer, &text, e->terms[i], wide);
    if (e->number)
        text_printf(&text, " %c %s", e->number < 0 ? '-' : '+', literal(printer, abs64(e->number)));
    return narrowed(printer, e, wide, (Phrase){text.data, true, NULL});
}

static Phrase phrase_of_list(Printer *printer, const Expr *e, const char *separator) {
    bool wide = false;
    for (int i = 0; i < e->count; i++)
        wide |= expr_is_wide(e) || expr_is_wide(e->terms[i].atom);
    Text text = {.arena = printer->pool->arena};
    for (int i = 0; i < e->count; i++) {
        Expr *atom = e->terms[i].atom;
        text_printf(&text, "%s%s", i ? separator : "",
                    e->op == EXPR_ALL ? print_expr(printer, atom) : operand(printer, atom, wide));
    }
    return narrowed(printer, e, wide, (Phrase){text.data, true, NULL});
}

// x * m >> s, where x is small enough for that to be exact in 32 bits.
static const char *small_division(Printer *printer, Expr *x, int64_t d) {
    for (int shift = 1; shift < 31 && x->low >= 0; shift++) {
        int64_t multiplier = ceil_div((int64_t)1 << shift, d);
        if (saturating_product(multiplier, x->high) > INT32_MAX)
            break;
        if (saturating_product(multiplier * d - ((int64_t)1 << shift), x->high) < (int64_t)1 << shift)
            return FORMAT(printer, "%s * %" PRId64 " >> %d", print_operand(printer, x), multiplier, shift);
    }
    return NULL;
}

static Phrase phrase_of_division(Printer *printer, const Expr *e) {
    bool wide = expr_is_wide(e->a) || expr_is_wide(e->b);
    if (is_shift(e)) {
        const char *text = FORMAT(printer, "%s >> %d", operand(printer, e->a, wide),
                                  __builtin_ctzll((uint64_t)e->b->number));
        return narrowed(printer, e, wide, (Phrase){text, true, NULL});
    }
    if (e->b->op == EXPR_OPAQUE && e->b->number) {
        Value power = expr_to_value(printer->pool, e->b);
        const char *shift = scalar(printer, program_op(printer->pool->program, INSTR_SHIFT, power, power), 4);
        return narrowed(
            printer, e, wide,
            (Phrase){FORMAT(printer, "%s >> %s", operand(printer, e->a, wide), shift), true, NULL});
    }
    const char *comment = expr_is_const(e->b) ? FORMAT(printer, "divides by %" PRId64, e->b->number) : NULL;
    const char *small = comment && !wide ? small_division(printer, e->a, e->b->number) : NULL;
    if (small)
        return (Phrase){small, true, comment};
    Program *program = printer->pool->program;
    Value divisor = expr_to_value(printer->pool, e->b),
          shift = program_op(program, INSTR_SHIFT, divisor, divisor);
    const char *x = operand(printer, e->a, wide);
    const char *magic = print_bits(
        printer, program_op(program, wide ? INSTR_MAGIC64 : INSTR_MAGIC32, divisor, divisor), wide ? 8 : 4);
    int64_t bits;
    const char *shift_text =
        program_is_const(program, shift, &bits) ? literal(printer, bits) : scalar(printer, shift, 4);
    const char *text =
        FORMAT(printer, "%squotient(%s, %s, %s)", e->a->low < 0 ? "floor_" : "", x, magic, shift_text);
    return narrowed(printer, e, wide, (Phrase){text, false, comment});
}

static Phrase phrase_of_remainder(Printer *printer, const Expr *e) {
    bool wide =
        expr_is_wide(e->a) || expr_is_wide(e->b) || (e->a->low < 0 && e->a->low + INT32_MAX < e->b->high);
    const char *x = operand(printer, e->a, wide);
    if (is_shift(e))
        return narrowed(
            printer, e, wide,
            (Phrase){FORMAT(printer, "%s & %s", x, literal(printer, e->b->number - 1)), true, NULL});
    const char *quotient = operand(printer, plain_quotient(printer->pool, e), wide);
    Expr *divisor = expr_max(printer->pool, e->b, expr_const(printer->pool, 1));
    return narrowed(
        printer, e, wide,
        (Phrase){FORMAT(printer, "%s - %s * %s", x, quotient, print_operand(printer, divisor)), true, NULL});
}

// A condition is printed as a bool, from which a template cannot deduce its type.
static bool is_bool(const Expr *e) {
    return e->op == EXPR_OPAQUE ? is_bool(e->a) : is_condition(e);
}

static Phrase phrase_of_call(Printer *printer, const Expr *e, const char *kernel_name, const char *name) {
    bool wide = expr_is_wide(e->a) || expr_is_wide(e->b);
    const char *a = print_expr(printer, e->a), *b = print_expr(printer, e->b);
    const char *type = wide ? "<i64>" : is_bool(e->a) || is_bool(e->b) ? "<i32>" : "";
    if (printer->style == STYLE_KERNEL)
        return narrowed(printer, e, wide,
                        (Phrase){FORMAT(printer, "%s%s(%s, %s)", kernel_name, type, a, b), false, NULL});
    return (Phrase){
        FORMAT(printer, "%s%s(%s, %s)", printer->style == STYLE_FUNCTION ? "weft_" : "", name, a, b), false,
        NULL};
}

static Phrase phrase_of_operator(Printer *printer, const Expr *e, const char *symbol) {
    const char *a = print_operand(printer, e->a), *b = print_operand(printer, e->b);
    return narrowed(printer, e, expr_is_wide(e->a) || expr_is_wide(e->b),
                    (Phrase){FORMAT(printer, "%s %s %s", a, symbol, b), true, NULL});
}

static Phrase phrase_of_lookup(Printer *printer, const Expr *e) {
    const char *table = print_buffer(printer, (int)e->number), *entry = print_operand(printer, e->a);
    if (printer->style == STYLE_PROSE)
        return (Phrase){FORMAT(printer, "%s[%s]", table, print_expr(printer, e->a)), false, NULL};
    const char *entries = print_operand(printer, e->c), *limit = print_expr(printer, e->b);
    if (printer->style == STYLE_FUNCTION)
        return (Phrase){FORMAT(printer, "weft_entry(%s >= 0 && %s < %s ? %s[%s] : -1, %s)", entry, entry,
                               entries, table, entry, limit),
                        false, NULL};
    return (Phrase){FORMAT(printer, "(%s)look_up((const %s *)%s, %s, %s, %s)", print_type(e),
                           DTYPES[printer->request->buffers[e->number].dtype].name, table, entry, entries,
                           limit),
                    false, NULL};
}

static const char *text_of_leaf(Printer *printer, Expr *e) {

    if (expr_is_const(e))
        return literal(printer, e->number);
    if (e->op == EXPR_AXIS)
        return FORMAT(printer, "i%d", (int)e->number);
    if (e->op == EXPR_LOCAL)
        return e->name;
    if (e->op == EXPR_INDEX) {
        printer->offers[e->number].end = printer->offers[e->number].begin;
        return INDICES[e->number];
    }
    if (printer->style == STYLE_KERNEL)
        return scalar(printer, expr_to_value(printer->pool, e), expr_is_wide(e) ? 8 : 4);
    if (e->op == EXPR_LAUNCH)
        return FORMAT(printer, "n%d", (int)e->number);
    const Variable *variable = &printer->pool->program->variables[e->number];
    const char *name =
        printer->style == STYLE_PROSE ? variable->name : FORMAT(printer, "v%d", (int)e->number);
    return variable->multiple == 1 ? name : FORMAT(printer, "(%s / %" PRId64 ")", name, variable->multiple);
}

static Phrase print(Printer *printer, Expr *e, bool must_name);

static Phrase phrase_of(Printer *printer, Expr *e) {
    switch (e->op) {
    case EXPR_SUM: return phrase_of_sum(printer, e);
    case EXPR_PRODUCT: return phrase_of_list(printer, e, " * ");
    case EXPR_ALL: return phrase_of_list(printer, e, printer->style == STYLE_PROSE ? " and " : " && ");
    case EXPR_DIV:
    case EXPR_MOD: {
        const char *name = e->op == EXPR_DIV ? "div" : "mod";
        if (printer->style == STYLE_KERNEL)
            return e->op == EXPR_DIV ? phrase_of_division(printer, e) : phrase_of_remainder(printer, e);
        return printer->style == STYLE_PROSE ? phrase_of_operator(printer, e, name)
                                             : phrase_of_call(printer, e, NULL, name);
    }
    case EXPR_XOR: return phrase_of_operator(printer, e, printer->style == STYLE_PROSE ? "xor" : "^");
    case EXPR_MIN: return phrase_of_call(printer, e, "least", "min");
    case EXPR_MAX: return phrase_of_call(printer, e, "most", "max");
    case EXPR_OPAQUE: return narrowed(printer, e, expr_is_wide(e->a), print(printer, e->a, false));
    case EXPR_LOOKUP: return phrase_of_lookup(printer, e);
    default: {
        Comparison c = comparison_of(printer->pool, e->a);
        const char *left =
            c.left->op == EXPR_SUM ? print_expr(printer, c.left) : print_operand(printer, c.left);
        const char *right =
            c.right->op == EXPR_SUM ? print_expr(printer, c.right) : print_operand(printer, c.right);
        return (Phrase){FORMAT(printer, "%s %s %s", left, c.is_reversed ? "<" : ">=", right), true, NULL};
    }
    }
}

static bool deserves_name(const Printer *printer, const Expr *e) {
    bool is_light = e->op == EXPR_SUM || e->op == EXPR_PRODUCT || is_condition(e);
    if (has_compound_factor(e))
        return true;
    if (printer->style == STYLE_PROSE)
        return e->printed->uses > 1 && e->varies && e->op != EXPR_PRODUCT;
    return (e->printed->uses > 1 && e->varies) || !is_light;
}

static Phrase print(Printer *printer, Expr *e, bool must_name) {
    if (is_leaf(printer, e))
        return (Phrase){text_of_leaf(printer, e), expr_is_const(e) && e->number < 0, NULL};
    struct Printed *state = printed(printer, e);
    if (state->name && state->depth <= printer->depth && printer->scopes[state->depth] == state->scope)
        return (Phrase){state->name, false, NULL};
    Phrase phrase = phrase_of(printer, e);
    if (!must_name && !deserves_name(printer, e))
        return phrase;
    state->name = print_name(printer, is_condition(e) ? "ok" : e->name ? e->name : "t");
    state->depth = printer->depth;
    state->scope = printer->scopes[printer->depth];
    if (printer->style == STYLE_PROSE)
        print_line(printer, "%s = %s", state->name, phrase.text);
    else
        print_line(printer, "const %s %s = %s;%s%s",
                   printer->style == STYLE_FUNCTION ? "long long"
                   : is_condition(e)                ? "bool"
                                                    : print_type(e),
                   state->name, phrase.text, phrase.comment ? " // " : "",
                   phrase.comment ? phrase.comment : "");
    return (Phrase){state->name, false, NULL};
}

const char *print_expr(Printer *printer, Expr *e) {
    return print(printer, e, false).text;
}

const char *print_operand(Printer *printer, Expr *e) {
    Phrase phrase = print(printer, e, false);
    return phrase.is_compound ? FORMAT(printer, "(%s)", phrase.text) : phrase.text;
}

void print_hoist(Printer *printer, Expr *e) {
    int here = printer->scopes[printer->depth];
    // A sum that only adds a constant folds into the instruction that uses it.
    bool is_offset = e->op == EXPR_SUM && e->number && (printed(printer, e)->core || e->count == 1);
    if (!e->varies || printed(printer, e)->hoisted_to == here)
        return;
    e->printed->hoisted_to = here;
    if (e->varies & VARIES_BY_STEP || is_offset)
        for_each_operand(printer, e, print_hoist);
    else
        print(printer, e, true);
}
