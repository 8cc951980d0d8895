#include "jit/clash/region.h"

#include <string.h>

enum { MOST_SETTINGS = MAX_RANK + 1 };

static Span *new_span(Program *program, Value first) {
    Span *span = ARENA_NEW(program->arena, Span, 1);
    span->first = first;
    return span;
}

static Span *progression(Program *program, Value first, Value step, Value count) {
    Span *span = new_span(program, first);
    span_add_term(program, span, step, count);
    return span;
}

static const Span *whole(Program *program, Value length) {
    return progression(program, program_const(program, 0), program_const(program, 1), length);
}

static const Span **whole_shape(Program *program, Shape shape) {
    const Span **spans = ARENA_NEW(program->arena, const Span *, shape.rank);
    for (int dim = 0; dim < shape.rank; dim++)
        spans[dim] = whole(program, shape.lengths[dim]);
    return spans;
}

static Value last(Program *program, const Span *span) {
    return value_add(program, span->first, span_reach(program, span));
}

static const Span *shifted_down(Program *program, const Span *span, Value amount) {
    Span *moved = arena_copy(program->arena, span, 1, sizeof *span);
    moved->first = value_sub(program, span->first, amount);
    return moved;
}

static Value lies_inside(Program *program, const Span *span, Value length) {
    Value starts_inside = value_at_least(program, span->first, 0);
    return value_and(program, starts_inside, value_lt(program, last(program, span), length));
}

// offset + the sum of factors[i] * spans[i]
static Span *combine(Program *program, Value offset, const Span *const *spans, const Value *factors,
                     int count) {
    Span *sum = new_span(program, offset);
    for (int i = 0; i < count; i++)
        span_add_scaled(program, sum, spans[i], factors[i]);
    return sum;
}

static Value common_step(Program *program, const Span *span, int64_t start) {
    int64_t step = span_common_step(program, span, start);
    return program_const(program, step ? step : 1);
}

// The members in [0, length), and perhaps more of that range.
static const Span *clip(Program *program, const Span *span, Value length, Value *empty) {
    if (value_always(program, lies_inside(program, span, length)))
        return span;
    Value zero = program_const(program, 0), step = common_step(program, span, 0);
    Value first = value_max(program, span->first, value_mod(program, span->first, step));
    Value end = value_min(program, last(program, span), value_plus(program, length, -1));
    Value count = value_plus(program, value_div(program, value_sub(program, end, first), step), 1);
    *empty = value_or(program, *empty, value_le(program, count, zero));
    return progression(program, first, step, count);
}

// Returns the span of the remainders by `radix`, and leaves that of the quotients.
static const Span *split_digit(Program *program, const Span **span, Value radix) {
    Span *quotient = new_span(program, value_div(program, (*span)->first, radix));
    Span *remainder = new_span(program, value_mod(program, (*span)->first, radix));
    for (int i = 0; i < (*span)->term_count; i++) {
        SpanTerm term = (*span)->terms[i];
        if (value_always(program, value_divides(program, radix, term.step)))
            span_add_term(program, quotient, value_div(program, term.step, radix), term.count);
        else
            span_add_term(program, remainder, term.step, term.count);
    }
    *span = quotient;
    Value end = last(program, remainder);
    if (value_always(program, value_lt(program, end, radix)))
        return remainder;
    Value carries = value_plus(program, value_div(program, end, radix), 1);
    span_add_term(program, quotient, program_const(program, 1), carries);
    Value step = common_step(program, remainder, program->instrs[radix].multiple);
    Value first = value_mod(program, remainder->first, step);
    return progression(program, first, step, value_div(program, radix, step));
}

static void lower_merge(Program *program, const Transform *t, const Span *span, const Span **lower) {
    bool is_whole = span->first == program_const(program, 0) && span->term_count == 1 &&
                    span->terms[0].count == t->upper.lengths[t->upper_dims[0]];
    for (int i = t->lower_count - 1; i >= 0; i--) {
        Value length = t->lower.lengths[t->lower_dims[i]];
        lower[t->lower_dims[i]] = is_whole ? whole(program, length)
                                  : i > 0  ? split_digit(program, &span, length)
                                           : span;
    }
}

static bool is_affine(TransformOp op) {
    return op <= OP_FLIP;
}

// For a transform that consumes one dimension, of length n.
static const Span *lower_one(Program *program, const Transform *t, const Span *const *own, Value n,
                             Value *empty) {
    if (is_affine(t->op)) {
        const Span *sum = combine(program, t->affine.offset, own, t->affine.coefficients, t->upper_count);
        return t->mask ? clip(program, sum, n, empty) : sum;
    }
    if (t->op == OP_MODULO)
        return value_always(program, lies_inside(program, own[0], t->modulo.modulus))
                   ? own[0]
                   : whole(program, t->modulo.modulus);
    if (t->op != OP_PAD && t->op != OP_ROLL)
        return whole(program, n);
    const Span *moved = shifted_down(program, own[0], t->op == OP_PAD ? t->pad.left : t->roll.shift);
    if (t->op == OP_PAD && t->pad.mode == PAD_CONSTANT)
        return clip(program, moved, n, empty);
    if (t->op == OP_ROLL && value_always(program, value_at_most(program, last(program, moved), -1)))
        return shifted_down(program, moved, value_times(program, n, -1));
    return value_always(program, lies_inside(program, moved, n)) ? moved : whole(program, n);
}

static bool lists(const int *dims, int count, int dim) {
    for (int i = 0; i < count; i++)
        if (dims[i] == dim)
            return true;
    return false;
}

static const Span **descend(Program *program, const Transform *t, const Span *const *upper, Value *empty) {
    const Span **lower = ARENA_NEW(program->arena, const Span *, t->lower.rank);
    for (int from = 0, to = 0; from < t->upper.rank; from++)
        if (!lists(t->upper_dims, t->upper_count, from)) {
            while (lists(t->lower_dims, t->lower_count, to))
                to++;
            lower[to++] = upper[from];
        }
    const Span *const *own = upper + (t->upper_count ? t->upper_dims[0] : 0);
    if (t->op == OP_MERGE) {
        lower_merge(program, t, own[0], lower);
        return lower;
    }
    for (int i = 0; i < t->lower_count; i++) {
        int dim = t->lower_dims[i];
        bool is_kept = t->op == OP_PERMUTE || (t->op == OP_XOR && i == 0);
        lower[dim] = is_kept ? own[i] : lower_one(program, t, own, t->lower.lengths[dim], empty);
    }
    return lower;
}

static void trace(Program *program, Region *region) {
    const View *view = region->view;
    if (region->levels)
        return;
    Value elements = value_product(program, view->shape.lengths, view->shape.rank);
    region->empty = value_at_most(program, elements, 0);
    region->empty = value_or(program, region->empty, value_at_most(program, view->extent, 0));
    region->levels = ARENA_NEW(program->arena, const Span **, view->transform_count + 1);
    region->levels[view->transform_count] = whole_shape(program, view->shape);
    for (int k = view->transform_count - 1; k >= 0; k--)
        region->levels[k] = descend(program, &view->chain[k], region->levels[k + 1], &region->empty);
    region->memory = *combine(program, view->offset, region->levels[0], view->strides, view->memory.rank);
}

static bool may_repeat(const Transform *t) {
    return t->op == OP_EMBED || t->op == OP_INSERT || t->op == OP_MODULO || t->op == OP_CONV_BWD_DATA ||
           (t->op == OP_PAD && t->pad.mode != PAD_CONSTANT);
}

// The height and the width are each an embed of a position and a filter tap.
static Value conv_is_one_to_one(Prover *prover, const Transform *t) {
    Program *program = prover->program;
    Value both = program_const(program, 1);
    for (int i = 0; i < 2; i++) {
        Span *span = new_span(program, program_const(program, 0));
        Value ratio = program_const(program, t->conv.ratio[i]);
        span_add_term(program, span, ratio, program_const(program, t->conv.dot_slice[i]));
        Value positions = program_const(program, t->conv.tilde_slice[i]);
        span_add_term(program, span, program_const(program, 1), positions);
        both = value_and(program, both, span_is_one_to_one(prover, span));
    }
    return both;
}

// For a transform that may repeat: whether it does not, on the indices `upper`.
static Value step_is_one_to_one(Prover *prover, const Transform *t, const Span *const *upper) {
    Program *program = prover->program;
    const Span *const *own = upper + (t->upper_count ? t->upper_dims[0] : 0);
    if (t->op == OP_CONV_BWD_DATA)
        return conv_is_one_to_one(prover, t);
    if (t->op == OP_EMBED)
        return span_is_one_to_one(
            prover, combine(program, t->affine.offset, own, t->affine.coefficients, t->upper_count));
    Value reach = span_reach(program, own[0]);
    if (t->op == OP_INSERT)
        return value_at_most(program, reach, 0);
    Value n = t->op == OP_MODULO ? t->modulo.modulus : t->lower.lengths[t->lower_dims[0]];
    if (t->op == OP_MODULO || t->pad.mode == PAD_WRAP)
        return value_lt(program, reach, n);
    Value unpadded = lies_inside(program, shifted_down(program, own[0], t->pad.left), n);
    return value_or(program, unpadded, value_at_most(program, reach, 0));
}

static bool is_packed(Program *program, const View *view) {
    Value stride = program_const(program, 1);
    for (int dim = view->memory.rank - 1; dim >= 0; dim--) {
        if (view->strides[dim] != stride)
            return false;
        stride = value_mul(program, stride, view->memory.lengths[dim]);
    }
    return true;
}

static void judge_levels(Prover *prover, Region *region) {
    Program *program = prover->program;
    const View *view = region->view;
    if (region->one_to_one)
        return;
    Value *holds = region->one_to_one = ARENA_NEW(program->arena, Value, view->transform_count + 1);
    holds[0] =
        is_packed(program, view)
            ? program_const(program, 1)
            : span_is_one_to_one(prover, combine(program, view->offset, whole_shape(program, view->memory),
                                                 view->strides, view->memory.rank));
    for (int k = 0; k < view->transform_count; k++) {
        const Transform *t = &view->chain[k];
        holds[k + 1] =
            !may_repeat(t)
                ? holds[k]
                : value_and(program, holds[k], step_is_one_to_one(prover, t, whole_shape(program, t->upper)));
    }
}

Value region_is_one_to_one(Prover *prover, Region *region) {
    Program *program = prover->program;
    const View *view = region->view;
    judge_levels(prover, region);
    Value everywhere = region->one_to_one[view->transform_count];
    if (value_always(program, everywhere))
        return everywhere;
    // What repeats may never be used: a later slice or freeze can undo a broadcast.
    trace(program, region);
    Value where_used = region->one_to_one[0];
    if (!value_always(program, where_used))
        where_used = value_or(program, where_used, span_is_one_to_one(prover, &region->memory));
    for (int k = 0; k < view->transform_count; k++)
        if (may_repeat(&view->chain[k]))
            where_used = value_and(program, where_used,
                                   step_is_one_to_one(prover, &view->chain[k], region->levels[k + 1]));
    return value_or(program, value_or(program, everywhere, where_used), region->empty);
}

// The Values that, with its shapes, define a transform.
static int settings(const Transform *t, Value values[MOST_SETTINGS]) {
    if (is_affine(t->op)) {
        for (int i = 0; i < t->upper_count; i++)
            values[i] = t->affine.coefficients[i];
        values[t->upper_count] = t->affine.offset;
        return t->upper_count + 1;
    }
    switch (t->op) {
    case OP_PAD: values[0] = t->pad.left; return 1;
    case OP_MODULO: values[0] = t->modulo.modulus; return 1;
    case OP_ROLL: values[0] = t->roll.shift; return 1;
    default: return 0;
    }
}

static bool same_numbers(const int32_t *a, int a_count, const int32_t *b, int b_count) {
    return a_count == b_count && (a_count == 0 || memcmp(a, b, (size_t)a_count * sizeof *a) == 0);
}

// Given that what lies below them is the same.
static bool same_transform(const Transform *a, const Transform *b, bool trust_tables) {
    Value a_values[MOST_SETTINGS], b_values[MOST_SETTINGS];
    if (a->op != b->op || !same_numbers(a->lower_dims, a->lower_count, b->lower_dims, b->lower_count) ||
        !same_numbers(a->upper_dims, a->upper_count, b->upper_dims, b->upper_count) ||
        !same_numbers(a->upper.lengths, a->upper.rank, b->upper.lengths, b->upper.rank) ||
        !same_numbers(a_values, settings(a, a_values), b_values, settings(b, b_values)))
        return false;
    switch (a->op) {
    case OP_PAD: return a->pad.mode == b->pad.mode;
    case OP_XOR: return a->swizzle.modulo == b->swizzle.modulo;
    case OP_GATHER: return trust_tables && a->gather.table == b->gather.table;
    case OP_CONV_BWD_DATA: return memcmp(&a->conv, &b->conv, sizeof a->conv) == 0;
    case OP_FRAGMENT: return memcmp(&a->fragment, &b->fragment, sizeof a->fragment) == 0;
    default: return true;
    }
}

// The highest level up to which two views are one layout, and that layout may be one-to-one; or -1.
static int shared_level(Prover *prover, Region *region, const View *b, bool trust_tables) {
    const View *a = region->view;
    if (a->offset != b->offset ||
        !same_numbers(a->memory.lengths, a->memory.rank, b->memory.lengths, b->memory.rank) ||
        !same_numbers(a->strides, a->memory.rank, b->strides, b->memory.rank))
        return -1;
    int level = 0;
    while (level < a->transform_count && level < b->transform_count &&
           same_transform(&a->chain[level], &b->chain[level], trust_tables))
        level++;
    judge_levels(prover, region);
    while (level >= 0 && value_never(prover->program, region->one_to_one[level]))
        level--;
    return level;
}

Value region_misses(Prover *prover, Region *a, Region *b, bool trust_tables) {
    Program *program = prover->program;
    trace(program, a);
    trace(program, b);
    Value misses = program_const(program, 0);
    int level = shared_level(prover, a, b->view, trust_tables);
    if (level >= 0) {
        // Slices of one layout miss each other if they do in any one dimension.
        int rank = level == 0 ? a->view->memory.rank : a->view->chain[level - 1].upper.rank;
        for (int dim = 0; dim < rank && !value_always(program, misses); dim++)
            misses =
                value_or(program, misses, span_misses(prover, a->levels[level][dim], b->levels[level][dim]));
        misses = value_and(program, misses, a->one_to_one[level]);
    }
    if (level < 0 || value_never(program, misses) || !value_always(program, a->one_to_one[level]))
        misses = value_or(program, misses, span_misses(prover, &a->memory, &b->memory));
    return value_or(program, value_or(program, misses, a->empty), b->empty);
}

static bool all_const(const Program *program, const Value *values, int count) {
    for (int i = 0; i < count; i++)
        if (!program_is_const(program, values[i], NULL))
            return false;
    return true;
}

bool region_is_fixed(const Program *program, const Region *region) {
    const View *view = region->view;
    for (int k = 0; k < view->transform_count; k++) {
        const Transform *t = &view->chain[k];
        Value values[MOST_SETTINGS];
        if (t->op == OP_GATHER || !all_const(program, t->upper.lengths, t->upper.rank) ||
            !all_const(program, values, settings(t, values)))
            return false;
    }
    return all_const(program, view->memory.lengths, view->memory.rank) &&
           all_const(program, view->strides, view->memory.rank) && all_const(program, &view->offset, 1);
}
