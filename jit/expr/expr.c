// The pool of nodes, their ranges, and the algebra of sums and products. See expr.h.
#include "jit/expr/expr.h"

#include "protocol/base/integers.h"

#include <string.h>

// Beyond this many terms a product of sums stays factored, and so does a launch-time factor of an index.
enum { MOST_EXPANDED_TERMS = 36, MOST_STRIDE_TERMS = 3 };

void expr_pool_init(ExprPool *pool, Arena *arena, Program *program) {
    *pool = (ExprPool){.arena = arena, .program = program, .bucket_count = 1024, .walk = 1};
    pool->buckets = ARENA_NEW(arena, Expr *, pool->bucket_count);
}

static void set_range(Expr *e, int64_t a, int64_t b, int64_t c, int64_t d) {
    e->low = min64(min64(a, b), min64(c, d));
    e->high = max64(max64(a, b), max64(c, d));
}

static void range_of_sum(Expr *e) {
    __int128 low = e->number, high = e->number;
    const __int128 far = (__int128)1 << 100; // keeps the totals from overflowing
    for (int i = 0; i < e->count; i++) {
        Term term = e->terms[i];
        __int128 least = (__int128)term.scale * (term.scale > 0 ? term.atom->low : term.atom->high);
        __int128 most = (__int128)term.scale * (term.scale > 0 ? term.atom->high : term.atom->low);
        low += least < -far ? -far * 1024 : least > far ? far : least;
        high += most > far ? far * 1024 : most < -far ? -far : most;
    }
    e->low = saturate(low);
    e->high = saturate(high);
}

static void range_of_product(Expr *e) {
    e->low = e->high = 1;
    for (int i = 0; i < e->count; i++) {
        const Expr *factor = e->terms[i].atom;
        set_range(e, saturating_product(e->low, factor->low), saturating_product(e->low, factor->high),
                  saturating_product(e->high, factor->low), saturating_product(e->high, factor->high));
    }
}

// Xor changes only the bits that the smaller operand can have.
static void range_of_xor(Expr *e) {
    const Expr *large = e->a->high > e->b->high ? e->a : e->b, *small = large == e->a ? e->b : e->a;
    if (small->low >= 0) {
        int64_t mask = covering_mask(small->high);
        e->low = max64(large->low & ~mask, -INT64_MAX);
        e->high = large->high | mask;
    } else {
        e->high = covering_mask(max64(large->high, -min64(large->low, small->low)));
        e->low = max64(~e->high, -INT64_MAX);
    }
}

static void find_range(Expr *e) {
    const Expr *a = e->a, *b = e->b;
    switch (e->op) {
    case EXPR_SUM: range_of_sum(e); break;
    case EXPR_PRODUCT: range_of_product(e); break;
    case EXPR_XOR: range_of_xor(e); break;
    case EXPR_AXIS: e->high = max64(a->high, 1) - 1; break;
    case EXPR_MOD: e->high = min64(max64(b->high, 1) - 1, a->low < 0 ? INT64_MAX : a->high); break;
    case EXPR_DIV:
        set_range(e, floor_div(a->low, b->low), floor_div(a->low, b->high), floor_div(a->high, b->low),
                  floor_div(a->high, b->high));
        break;
    case EXPR_MIN: e->low = min64(a->low, b->low), e->high = min64(a->high, b->high); break;
    case EXPR_MAX: e->low = max64(a->low, b->low), e->high = max64(a->high, b->high); break;
    case EXPR_LOOKUP: e->low = -1, e->high = max64(b->high, 0) - 1; break;
    case EXPR_NON_NEGATIVE:
    case EXPR_ALL: e->high = 1; break;
    case EXPR_INDEX:
    case EXPR_LOCAL:
    case EXPR_LAUNCH:
    case EXPR_OPAQUE:
    case EXPR_VARIABLE: break; // given by the caller
    }
}

static void inherit(Expr *e, const Expr *child) {
    if (child) {
        e->axes |= child->axes;
        e->varies |= child->varies;
    }
}

static uint32_t mix(uint32_t hash, uint64_t word) {
    return (uint32_t)(((hash ^ word) * 0x9E3779B97F4A7C15U + (word >> 32)) >> 29);
}

static uint32_t hash_of(const Expr *e) {
    uint32_t hash = mix(mix(e->op, (uint64_t)e->number), (uint64_t)e->high);
    hash = mix(mix(hash, e->a ? e->a->id : 0), e->b ? e->b->id : 0);
    for (int i = 0; i < e->count; i++)
        hash = mix(mix(hash, (uint64_t)e->terms[i].scale), e->terms[i].atom->id);
    return hash;
}

static bool same_parts(const Expr *x, const Expr *y) {
    return x->hash == y->hash && x->op == y->op && x->number == y->number && x->a == y->a && x->b == y->b &&
           x->c == y->c && x->count == y->count && (x->op != EXPR_INDEX || x->high == y->high) &&
           (x->op != EXPR_OPAQUE || (x->low == y->low && x->high == y->high)) &&
           (x->count == 0 || memcmp(x->terms, y->terms, (size_t)x->count * sizeof(Term)) == 0);
}

static void grow_buckets(ExprPool *pool) {
    uint32_t count = pool->bucket_count * 4;
    Expr **buckets = ARENA_NEW(pool->arena, Expr *, count);
    for (uint32_t i = 0; i < pool->bucket_count; i++)
        for (Expr *e = pool->buckets[i], *next; e; e = next) {
            next = e->next;
            e->next = buckets[e->hash & (count - 1)];
            buckets[e->hash & (count - 1)] = e;
        }
    pool->buckets = buckets;
    pool->bucket_count = count;
}

Expr *expr_intern(ExprPool *pool, Expr parts) {
    pool->work += 1 + (uint64_t)parts.count / 4;
    parts.hash = hash_of(&parts);
    Expr **bucket = &pool->buckets[parts.hash & (pool->bucket_count - 1)];
    for (Expr *e = *bucket; e; e = e->next)
        if (same_parts(e, &parts))
            return e;

    find_range(&parts);
    if (parts.low == parts.high && abs64(parts.low) < INT64_MAX && !expr_is_const(&parts))
        return expr_const(pool, parts.low);
    inherit(&parts, parts.a);
    inherit(&parts, parts.b);
    for (int i = 0; i < parts.count; i++)
        inherit(&parts, parts.terms[i].atom);
    parts.terms = arena_copy(pool->arena, parts.terms, (size_t)parts.count, sizeof(Term));
    parts.id = ++pool->count;
    parts.next = *bucket;
    Expr *e = *bucket = arena_copy(pool->arena, &parts, 1, sizeof parts);
    if (pool->count > pool->bucket_count)
        grow_buckets(pool);
    return e;
}

Expr *expr_const(ExprPool *pool, int64_t number) {
    return expr_intern(pool, (Expr){.op = EXPR_SUM, .number = number});
}

Expr *expr_axis(ExprPool *pool, int axis, Expr *length) {
    return expr_intern(
        pool,
        (Expr){.op = EXPR_AXIS, .number = axis, .a = length, .axes = bit(axis), .varies = VARIES_BY_AXIS});
}

Expr *expr_index(ExprPool *pool, IndexKind kind, int64_t count) {
    return expr_intern(
        pool, (Expr){.op = EXPR_INDEX, .number = kind, .high = max64(count, 1) - 1, .varies = 1U << kind});
}

Expr *expr_local(ExprPool *pool, const char *name, int64_t low, int64_t high) {
    Expr parts = {
        .op = EXPR_LOCAL, .number = pool->count, .low = low, .high = high, .varies = VARIES_BY_TABLE};
    return expr_named(expr_intern(pool, parts), name);
}

Expr *expr_lookup(ExprPool *pool, int table, Expr *entry, Expr *limit, Expr *entries) {
    Expr parts = {
        .op = EXPR_LOOKUP, .number = table, .a = entry, .b = limit, .c = entries, .varies = VARIES_BY_TABLE};
    return expr_named(expr_intern(pool, parts), "entry");
}

Expr *expr_opaque(ExprPool *pool, Expr *e, int64_t low, int64_t high) {
    int64_t divisor = expr_divisor(e);
    if (expr_is_const(e))
        return e;
    Expr *units = expr_div_by(pool, e, divisor);
    low = max64(ceil_div(low, divisor), units->low);
    high = min64(floor_div(high, divisor), units->high);
    bool is_one_term = units->op != EXPR_SUM && units->op != EXPR_PRODUCT;
    if (low > high || (is_one_term && low == units->low && high == units->high))
        return e;
    return expr_times(
        pool, expr_intern(pool, (Expr){.op = EXPR_OPAQUE, .a = units, .low = low, .high = high}), divisor);
}

Expr *expr_power_of_two(ExprPool *pool, Expr *e, int64_t low, int64_t high) {
    return expr_is_const(e)
               ? e
               : expr_intern(pool, (Expr){.op = EXPR_OPAQUE, .a = e, .number = 1, .low = low, .high = high});
}

Expr *expr_whole(ExprPool *pool, Expr *e) {
    return expr_opaque(pool, e, e->low, e->high);
}

Expr *expr_select(ExprPool *pool, Expr *condition, Expr *then, Expr *otherwise) {
    if (expr_is_const(condition))
        return condition->number ? then : otherwise;
    Expr *gap = expr_sub(pool, then, otherwise);
    Expr *chosen = expr_add(pool, otherwise, expr_mul(pool, condition, expr_whole(pool, gap)));
    return expr_opaque(pool, chosen, min64(then->low, otherwise->low), max64(then->high, otherwise->high));
}

Expr *expr_named(Expr *e, const char *name) {
    if (!e->name)
        e->name = name;
    return e;
}

int64_t expr_divisor(const Expr *e) {
    if (e->op != EXPR_SUM)
        return 1;
    int64_t divisor = abs64(e->number);
    for (int i = 0; i < e->count && divisor != 1; i++)
        divisor = gcd(divisor, e->terms[i].scale);
    return divisor;
}

static Term *terms_of(Sum *sum) {
    return sum->spilled ? sum->spilled : sum->first;
}

static bool fits(__int128 number) {
    return number == saturate(number);
}

static int64_t checked(ExprPool *pool, __int128 number) {
    if (!fits(number))
        arena_fail(pool->arena, ERROR_INVALID_REQUEST, NULL, "index arithmetic passes the limit of 64 bits");
    return (int64_t)number;
}

// Returns the place of `atom`, which it adds with scale 0 if it is new.
static Term *find_or_insert(Sum *sum, Expr *atom) {
    Term *terms = terms_of(sum);
    int at = sum->count;
    while (at > 0 && terms[at - 1].atom->id > atom->id)
        at--;
    if (at > 0 && terms[at - 1].atom == atom)
        return &terms[at - 1];
    if (sum->count == (sum->spilled ? sum->capacity : (int)(sizeof sum->first / sizeof(Term)))) {
        sum->capacity = sum->count * 4;
        terms = sum->spilled = memcpy(ARENA_NEW(sum->pool->arena, Term, sum->capacity), terms,
                                      (size_t)sum->count * sizeof(Term));
    }
    memmove(terms + at + 1, terms + at, (size_t)(sum->count++ - at) * sizeof(Term));
    terms[at] = (Term){0, atom};
    return &terms[at];
}

static Expr *product_of(ExprPool *pool, Expr *a, Expr *b) {
    const Term only_a = {1, a}, only_b = {1, b};
    const Term *x = a->op == EXPR_PRODUCT ? a->terms : &only_a,
               *y = b->op == EXPR_PRODUCT ? b->terms : &only_b;
    int x_count = a->op == EXPR_PRODUCT ? a->count : 1, y_count = b->op == EXPR_PRODUCT ? b->count : 1;
    Term *factors = ARENA_NEW(pool->arena, Term, x_count + y_count);
    for (int i = 0, j = 0; i + j < x_count + y_count;)
        if (j == y_count || (i < x_count && x[i].atom->id <= y[j].atom->id))
            factors[i + j] = x[i], i++;
        else
            factors[i + j] = y[j], j++;
    return expr_intern(pool, (Expr){.op = EXPR_PRODUCT, .count = x_count + y_count, .terms = factors});
}

void sum_add(Sum *sum, Expr *e, int64_t scale) {
    // Only lanes that are masked off can reach a scale that overflows. Keeping it factored lets them wrap.
    bool expands = fits((__int128)expr_constant(e) * scale);
    for (int i = 0; i < expr_term_count(e); i++)
        expands &= fits((__int128)expr_term(e, i).scale * scale);
    if (!expands) {
        e = product_of(sum->pool, e, expr_const(sum->pool, scale));
        scale = 1;
    }
    sum->constant = checked(sum->pool, sum->constant + (__int128)expr_constant(e) * scale);
    for (int i = 0; i < expr_term_count(e); i++) {
        Term *term = find_or_insert(sum, expr_term(e, i).atom);
        term->scale = checked(sum->pool, term->scale + (__int128)expr_term(e, i).scale * scale);
    }
}

// Given the term k * (x mod d), looks for the next digit of x and joins the two:
//   d * (x div d) + x mod d = x
//   d * ((x div d) mod e) + x mod d = x mod (d * e)
static bool join_digits(Sum *sum, Term low) {
    Expr *x = low.atom->a, *quotient = low.atom->quotient;
    int64_t d = low.atom->b->number;
    for (int i = 0; i < sum->count; i++) {
        Term high = terms_of(sum)[i];
        if (high.scale != (__int128)low.scale * d)
            continue;
        Expr *whole, *upper = high.atom;
        if (expr_term_count(quotient) == 1 && expr_term(quotient, 0).atom == upper &&
            expr_term(quotient, 0).scale == 1) {
            whole = x;
            upper = quotient;
        } else if (upper->op == EXPR_MOD && upper->a == quotient && expr_is_const(upper->b) &&
                   fits((__int128)d * upper->b->number)) {
            whole = expr_mod_by(sum->pool, x, d * upper->b->number);
            if (whole->op != EXPR_MOD)
                continue; // the rules took it apart again
        } else {
            continue;
        }
        sum_add(sum, upper, -high.scale);
        sum_add(sum, low.atom, -low.scale);
        sum_add(sum, whole, low.scale);
        return true;
    }
    return false;
}

Expr *sum_finish(Sum *sum) {
    enum { MOST_JOINED = 128 }; // the search is quadratic, and a longer sum is no number's digits
    for (int i = 0; i < sum->count && sum->count <= MOST_JOINED; i++) {
        Term term = terms_of(sum)[i];
        if (term.scale && term.atom->quotient && join_digits(sum, term))
            i = -1;
    }
    Term *terms = terms_of(sum);
    int count = 0;
    for (int i = 0; i < sum->count; i++)
        if (terms[i].scale)
            terms[count++] = terms[i];
    sum->count = count;
    if (count == 1 && terms[0].scale == 1 && sum->constant == 0)
        return terms[0].atom;
    return expr_intern(sum->pool,
                       (Expr){.op = EXPR_SUM, .count = count, .terms = terms, .number = sum->constant});
}

static Expr *combine(ExprPool *pool, Expr *a, int64_t a_scale, Expr *b, int64_t b_scale) {
    Sum sum = {.pool = pool};
    sum_add(&sum, a, a_scale);
    if (b)
        sum_add(&sum, b, b_scale);
    return sum_finish(&sum);
}

Expr *expr_add(ExprPool *pool, Expr *a, Expr *b) {
    return combine(pool, a, 1, b, 1);
}

Expr *expr_sub(ExprPool *pool, Expr *a, Expr *b) {
    return combine(pool, a, 1, b, -1);
}

Expr *expr_plus(ExprPool *pool, Expr *a, int64_t number) {
    return number == 0 ? a : combine(pool, a, 1, expr_const(pool, number), 1);
}

Expr *expr_times(ExprPool *pool, Expr *a, int64_t number) {
    return number == 1 ? a : combine(pool, a, number, NULL, 0);
}

// Each term of the index, times the whole stride.
static Expr *times_long_stride(ExprPool *pool, Expr *index, Expr *stride) {
    int64_t divisor = expr_divisor(stride);
    Expr *factor = expr_div_by(pool, stride, divisor);
    Sum sum = {.pool = pool};
    sum_add(&sum, factor, expr_constant(index));
    for (int i = 0; i < expr_term_count(index); i++)
        sum_add(&sum, product_of(pool, expr_term(index, i).atom, factor), expr_term(index, i).scale);
    return expr_times(pool, sum_finish(&sum), divisor);
}

Expr *expr_mul(ExprPool *pool, Expr *a, Expr *b) {
    if (expr_is_const(b))
        return expr_times(pool, a, b->number);
    if (expr_is_const(a))
        return expr_times(pool, b, a->number);
    int a_count = expr_term_count(a), b_count = expr_term_count(b);
    if (a->varies && !b->varies && b_count > MOST_STRIDE_TERMS)
        return times_long_stride(pool, a, b);
    if (b->varies && !a->varies && a_count > MOST_STRIDE_TERMS)
        return times_long_stride(pool, b, a);
    if (a_count * b_count > MOST_EXPANDED_TERMS)
        return product_of(pool, a, b);
    Sum sum = {.pool = pool};
    sum_add(&sum, b, expr_constant(a));
    for (int i = 0; i < a_count; i++) {
        Term x = expr_term(a, i);
        Sum row = {.pool = pool};
        sum_add(&row, x.atom, expr_constant(b));
        for (int j = 0; j < b_count; j++)
            sum_add(&row, product_of(pool, x.atom, expr_term(b, j).atom), expr_term(b, j).scale);
        sum_add(&sum, sum_finish(&row), x.scale);
    }
    return sum_finish(&sum);
}
