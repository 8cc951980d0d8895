#include "jit/nest/family.h"

#include "protocol/base/integers.h"

#include <inttypes.h>
#include <string.h>

enum {
    FEWEST_MEMBERS = 4,
    MOST_NODES = 256, // in a nest's accesses, written out as trees
    MOST_NUMBERS = 96,
    // A plan depends on the very value of a length or a stride below this, so members must agree on it. If
    // that leaves too many pieces of code, they need only agree on its magnitude.
    SMALL_NUMBER = 256,
    MOST_KINDS = 12,
};

// One pass over a nest. It lists the numbers and buffers, and spells all else in `kind`: nests of one kind
// can be a family. With `shared` numbers it also builds the nest that has those instead.
typedef struct {
    const Nest *nest;
    const Request *request;
    bool is_loose;
    Text kind;
    bool is_aligned;
    int nodes, number_count, buffer_count;
    Expr *numbers[MOST_NUMBERS], *lengths[MAX_RANK];
    int buffers[MOST_NUMBERS];
    Expr *const *shared;
} Reading;

static bool is_too_complex(const Reading *reading) {
    return reading->nodes > MOST_NODES || reading->number_count == MOST_NUMBERS ||
           reading->buffer_count == MOST_NUMBERS;
}

// A number that only moves or ends the work.
static Expr *any_number(Reading *reading, Expr *number) {
    if (is_too_complex(reading))
        return number;
    reading->numbers[reading->number_count++] = number;
    return reading->shared ? reading->shared[reading->number_count - 1] : number;
}

static void note_alignment(Reading *reading, const Expr *number) {
    const NestOperand *operands = reading->nest->operands;
    reading->is_aligned &= expr_divisor(number) % (16 / min64(operands[SRC].size, operands[DST].size)) == 0;
}

// A number that shapes the work.
static Expr *shaping_number(Reading *reading, Expr *number) {
    int64_t size = abs64(number->number);
    if (!expr_is_const(number) || size >= SMALL_NUMBER) {
        text_printf(&reading->kind, "%s", expr_is_const(number) ? (number->number < 0 ? "-" : "+") : "?");
        note_alignment(reading, number);
    } else if (reading->is_loose && size > 1) {
        text_printf(&reading->kind, "~%" PRId64, number->number / size * covering_mask(size));
    } else {
        text_printf(&reading->kind, "%" PRId64, number->number);
    }
    return any_number(reading, number);
}

static void read_buffer(Reading *reading, int buffer) {
    int first = 0;
    while (first < reading->buffer_count && reading->buffers[first] != buffer)
        first++;
    if (first == reading->buffer_count && !is_too_complex(reading))
        reading->buffers[reading->buffer_count++] = buffer;
    const Buffer *about = &reading->request->buffers[buffer];
    text_printf(&reading->kind, "b%d:%d:%d ", first, about->dtype, about->written);
}

static bool goes_before(const Expr *a, const Expr *b) {
    return a->axes != b->axes ? a->axes < b->axes : a->op < b->op;
}

static Expr *read_expr(Reading *reading, Expr *e);

// The terms that vary, in an order that does not depend on which was made first.
static int sort_terms(Expr *e, Term *terms) {
    int count = 0;
    for (int i = 0; i < e->count; i++) {
        if (!e->terms[i].atom->varies)
            continue;
        int place = count++;
        for (; place > 0 && goes_before(e->terms[i].atom, terms[place - 1].atom); place--)
            terms[place] = terms[place - 1];
        terms[place] = e->terms[i];
    }
    return count;
}

// The part of a sum, a product or a condition that does not vary.
static Expr *fixed_part(ExprPool *pool, Expr *e) {
    Expr *part = expr_const(pool, e->op == EXPR_SUM ? e->number : 1);
    for (const Term *term = e->terms; term < e->terms + e->count; term++)
        if (!term->atom->varies)
            part = e->op == EXPR_SUM ? expr_add(pool, part, expr_times(pool, term->atom, term->scale))
                                     : expr_mul(pool, part, term->atom);
    return part;
}

static Expr *read_terms(Reading *reading, Expr *e) {
    ExprPool *pool = reading->nest->pool;
    Term *terms = ARENA_NEW(pool->arena, Term, e->count);
    Expr *result = any_number(reading, fixed_part(pool, e));
    if (e->op == EXPR_ALL)
        result = expr_less(pool, expr_const(pool, 0), result);
    for (int i = 0, count = sort_terms(e, terms); i < count; i++) {
        Expr *atom = read_expr(reading, terms[i].atom);
        if (e->op == EXPR_SUM)
            result =
                expr_add(pool, result,
                         expr_mul(pool, atom, shaping_number(reading, expr_const(pool, terms[i].scale))));
        else
            result = (e->op == EXPR_ALL ? expr_and : expr_mul)(pool, result, atom);
    }
    return result;
}

// An offset with no constant and one term is read like any other sum.
static Expr *read_sum(Reading *reading, Expr *e) {
    Term only = {1, e};
    return read_terms(reading, e->op == EXPR_SUM ? e : &(Expr){.op = EXPR_SUM, .count = 1, .terms = &only});
}

static Expr *read_operation(Reading *reading, Expr *e) {
    ExprPool *pool = reading->nest->pool;
    if (e->op == EXPR_AXIS) {
        text_printf(&reading->kind, "i%d", (int)e->number);
        return expr_axis(pool, (int)e->number, reading->lengths[e->number]);
    }
    if (e->count)
        return read_terms(reading, e);
    Expr *a = read_sum(reading, e->a);
    if (e->op == EXPR_NON_NEGATIVE)
        return expr_non_negative(pool, a);
    if (e->op == EXPR_LOOKUP) {
        read_buffer(reading, (int)e->number);
        Expr *limit = any_number(reading, e->b);
        return expr_lookup(pool, (int)e->number, a, limit, any_number(reading, e->c));
    }
    if (e->op == EXPR_DIV || e->op == EXPR_MOD)
        return (e->op == EXPR_DIV ? expr_div : expr_mod)(
            pool, a, e->b->varies ? read_expr(reading, e->b) : shaping_number(reading, e->b));
    ARENA_ASSERT(pool->arena, e->op == EXPR_XOR || e->op == EXPR_MIN || e->op == EXPR_MAX);
    return (e->op == EXPR_XOR   ? expr_xor
            : e->op == EXPR_MIN ? expr_min
                                : expr_max)(pool, a, read_sum(reading, e->b));
}

static Expr *read_expr(Reading *reading, Expr *e) {
    if (reading->nodes++ > MOST_NODES)
        return e;
    text_printf(&reading->kind, "(%d ", e->op);
    Expr *result = read_operation(reading, e);
    text_printf(&reading->kind, ")");
    return result;
}

static Access read_access(Reading *reading, Access access) {
    ExprPool *pool = reading->nest->pool;
    Expr *offset = read_sum(reading, access.offset), *valid = access.valid;
    if (access.offset->op == EXPR_SUM)
        note_alignment(reading, fixed_part(pool, access.offset));
    if (valid->varies)
        valid = read_expr(reading, valid);
    else
        text_printf(&reading->kind, "if%u", valid->id);
    return (Access){offset, valid};
}

// Bits are not numbers to compute with, so they keep their Value.
static Value read_bits(Reading *reading, Value bits) {
    ExprPool *pool = reading->nest->pool;
    Expr *shared = any_number(
        reading,
        expr_intern(pool, (Expr){.op = EXPR_LAUNCH, .number = bits, .low = -INT64_MAX, .high = INT64_MAX}));
    return (Value)shared->number;
}

static Nest read_nest(Reading *reading) {
    Nest nest = *reading->nest;
    ExprPool *pool = nest.pool;
    reading->kind.arena = pool->arena;
    reading->is_aligned = true;
    text_printf(&reading->kind, "%d %d ", nest.rank, nest.page);
    for (int k = 0; k < nest.rank; k++) {
        bool is_slowest = k == nest.rank - 1 && k == nest.operands[SRC].order[k];
        if (nest.rank == 1)
            note_alignment(reading, nest.axes[k].length);
        reading->lengths[k] = nest.axes[k].length =
            (is_slowest ? any_number : shaping_number)(reading, nest.axes[k].length);
        text_printf(&reading->kind, "@%d ", nest.operands[SRC].order[k]);
    }
    FOR_EACH_OPERAND (operand, &nest) {
        NestOperand *own = &nest.operands[operand];
        if (!own->view)
            continue;
        View *view = arena_copy(pool->arena, own->view, 1, sizeof *view);
        read_buffer(reading, view->buffer);
        Expr *extent = any_number(reading, expr_from_value(pool, view->extent));
        view->extent = reading->shared ? expr_to_value(pool, extent) : view->extent;
        own->view = view;
        own->access = read_access(reading, own->access);
    }
    nest.values.pad_bits = read_bits(reading, nest.values.pad_bits);
    if (nest.values.uniform)
        nest.values.uniform_bits = read_bits(reading, nest.values.uniform_bits);
    text_printf(&reading->kind, "%d", reading->is_aligned);
    return nest;
}

// The number itself if all members agree on it, and else a blank times what divides them all.
static Expr *share_number(Family *family, Reading *const *readings, int place) {
    ExprPool *pool = readings[0]->nest->pool;
    int64_t divisor = 0, low = INT64_MAX, high = -INT64_MAX, typical = 0;
    bool agree = true;
    for (int m = 0; m < family->count; m++) {
        agree &= readings[m]->numbers[place] == readings[0]->numbers[place];
        divisor = gcd(divisor, expr_divisor(readings[m]->numbers[place]));
    }
    if (agree)
        return readings[0]->numbers[place];
    for (int m = 0; m < family->count; m++) {
        Expr *units = expr_div_by(pool, readings[m]->numbers[place], divisor);
        Value value = family->members[m].values[family->blank_count] = expr_to_value(pool, units);
        low = min64(low, units->low);
        high = max64(high, units->high);
        typical = abs64(program_typical(pool->program, value)) > abs64(typical)
                      ? program_typical(pool->program, value)
                      : typical;
    }
    Value blank = family->blanks[family->blank_count++] = program_blank(pool->program, low, high, typical);
    return expr_times(pool, expr_launch(pool, blank), divisor);
}

static Nest *share_nest(Reading *const *readings, int count) {
    const Reading *first = readings[0];
    Arena *arena = first->nest->pool->arena;
    Family *family = ARENA_NEW(arena, Family, 1);
    *family = (Family){count, 0, first->buffer_count, ARENA_NEW(arena, Member, count),
                       ARENA_NEW(arena, Value, first->number_count)};
    for (int m = 0; m < count; m++)
        family->members[m] =
            (Member){readings[m]->nest, ARENA_NEW(arena, Value, first->number_count), readings[m]->buffers};
    // A length that is also a stride must be one blank, or the rows would not be seen to follow each other.
    Expr *shared[MOST_NUMBERS];
    for (int place = 0; place < first->number_count; place++) {
        shared[place] = NULL;
        for (int other = 0; other < place && !shared[place]; other++) {
            int m = 0;
            while (m < count && readings[m]->numbers[place] == readings[m]->numbers[other])
                m++;
            shared[place] = m == count ? shared[other] : NULL;
        }
        shared[place] = shared[place] ? shared[place] : share_number(family, readings, place);
    }
    Nest *nest = ARENA_NEW(arena, Nest, 1);
    *nest = read_nest(&(Reading){first->nest, first->request, .shared = shared});
    nest->family = family;
    nest_restore(nest);
    return nest;
}

static bool are_kin(const Reading *a, const Reading *b) {
    return strcmp(a->kind.data, b->kind.data) == 0 && values_match(&a->nest->values, &b->nest->values);
}

// Gives each nest the index of the first of its kind, and counts the pieces of code that will be left.
static int sort_into_kinds(Reading *readings, Nest *const *nests, int count, const Request *request,
                           bool is_loose, int *firsts) {
    int members[MAX_MOVES] = {0}, pieces = 0;
    for (int i = 0; i < count; i++) {
        readings[i] =
            (Reading){nests[i], request, is_loose, .nodes = nests[i]->term_count > 1 ? MOST_NODES + 1 : 0};
        read_nest(&readings[i]);
        for (firsts[i] = 0; firsts[i] < i; firsts[i]++)
            if (members[firsts[i]] && !is_too_complex(&readings[i]) &&
                !is_too_complex(&readings[firsts[i]]) && are_kin(&readings[firsts[i]], &readings[i]))
                break;
        members[firsts[i]]++;
    }
    for (int i = 0; i < count; i++)
        pieces += members[i] >= FEWEST_MEMBERS ? 1 : members[i];
    return pieces;
}

void families_form(Nest **nests, int *count, const Request *request) {
    int total = *count, firsts[MAX_MOVES];
    if (total < FEWEST_MEMBERS)
        return;
    Reading *readings = ARENA_NEW(request->program->arena, Reading, total), *kin[MAX_MOVES];
    if (sort_into_kinds(readings, nests, total, request, false, firsts) > MOST_KINDS)
        sort_into_kinds(readings, nests, total, request, true, firsts);
    *count = 0;
    for (int i = 0; i < total; i++) {
        int members = 0;
        for (int k = 0; k < total; k++)
            if (firsts[k] == firsts[i])
                kin[members++] = &readings[k];
        if (members < FEWEST_MEMBERS)
            nests[(*count)++] = nests[i];
        else if (firsts[i] == i)
            nests[(*count)++] = share_nest(kin, members);
    }
}

Value member_value(const Family *family, int member, Value value) {
    return program_fill(family->members->nest->pool->program, value, family->blanks,
                        family->members[member].values, family->blank_count);
}
