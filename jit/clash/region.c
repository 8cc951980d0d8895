#include "jit/clash/region.h"

#include "protocol/base/integers.h"
#include "protocol/request/traits.h"

#include <string.h>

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

// The same for a span with gaps, which clip() would fill: only the term at `widest` is cut, so the others may
// take the span past either end.
static const Span *clip_term(Program *program, const Span *span, int widest, Value others, Value length,
                             Value *empty) {
    SpanTerm term = span->terms[widest];
    Value zero = program_const(program, 0);
    Value whole_steps_up = value_div(program, value_add(program, span->first, others), term.step);
    Value begin = value_max(program, value_sub(program, zero, whole_steps_up), zero);
    Value room = value_sub(program, value_plus(program, length, -1), span->first);
    Value end = value_min(program, value_plus(program, value_div(program, room, term.step), 1), term.count);
    Value count = value_sub(program, end, begin);
    *empty = value_or(program, *empty, value_le(program, count, zero));
    Span *cut = new_span(program, value_add(program, span->first, value_mul(program, begin, term.step)));
    for (int i = 0; i < span->term_count; i++)
        span_add_term(program, cut, span->terms[i].step, i == widest ? count : span->terms[i].count);
    return cut;
}

Region region_of(Program *program, const View *view, Value unused) {
    Value elements = value_product(program, view->shape.lengths, view->shape.rank);
    Value empty =
        value_or(program, value_at_most(program, elements, 0), value_at_most(program, view->extent, 0));
    return (Region){view, whole_shape(program, view->shape), .unused = value_or(program, empty, unused),
                    .empty = program_const(program, 0), .exact = program_const(program, 1)};
}

void region_narrow(Program *program, Region *region, int dim, const Span *span, bool is_inside) {
    Value length = region->view->shape.lengths[dim];
    if (is_inside || span->term_count == 0) {
        region->subscripts[dim] = is_inside ? span : clip(program, span, length, &region->empty);
        return;
    }
    int widest = 0;
    for (int i = 1; i < span->term_count; i++)
        if (program->instrs[span->terms[i].step].high > program->instrs[span->terms[widest].step].high)
            widest = i;
    Span rest = {0};
    for (int i = 0; i < span->term_count; i++)
        if (i != widest)
            span_add_term(program, &rest, span->terms[i].step, span->terms[i].count);
    // Straying less than a length keeps the arithmetic further down from overflowing.
    Value others = span_reach(program, &rest), strays_little = value_lt(program, others, length);
    Value is_dense = value_le(program, span->terms[widest].step, value_plus(program, others, 1));
    if (value_always(program, is_dense) || value_never(program, strays_little)) {
        region->subscripts[dim] = clip(program, span, length, &region->empty);
        return;
    }
    region->exact = value_and(program, region->exact, strays_little);
    region->subscripts[dim] = clip_term(program, span, widest, others, length, &region->empty);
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

static void lower_merge(Program *program, const Transform *t, const Span *span, const Span **own) {
    bool is_whole = span->first == program_const(program, 0) && span->term_count == 1 &&
                    span->terms[0].count == t->upper.lengths[t->upper_dims[0]];
    for (int i = t->lower_count - 1; i >= 0; i--) {
        Value length = t->lower.lengths[t->lower_dims[i]];
        own[i] = is_whole ? whole(program, length) : i > 0 ? split_digit(program, &span, length) : span;
    }
}

static const Span *if_inside(Program *program, const Span *span, Value length) {
    return value_always(program, lies_inside(program, span, length)) ? span : whole(program, length);
}

static const Span *lower_roll(Program *program, const Span *span, Value shift, Value n) {
    const Span *moved = shifted_down(program, span, shift);
    if (value_always(program, value_at_most(program, last(program, moved), -1)))
        return shifted_down(program, moved, value_times(program, n, -1));
    return if_inside(program, moved, n);
}

static const Span *const *own_spans(const Transform *t, const Span *const *upper) {
    return upper + (t->upper_count ? t->upper_dims[0] : 0); // they are adjacent, except in a xor
}

static const Span *const **descend_chain(Program *program, const Transform *chain, int count,
                                         const Span *const *top, Value *empty);

// Gives the spans of the dimensions that the transform consumes, in its order.
static void lower_own(Program *program, const Transform *t, const Span *const *upper, const Span **own,
                      Value *empty) {
    Value n = t->lower_count ? t->lower.lengths[t->lower_dims[t->lower_count - 1]] : 0; // the last one's
    switch (t->op) {
    case OP_EMBED:
    case OP_SLICE:
    case OP_RESHAPE:
        own[0] = combine(program, t->affine.offset, upper, t->affine.coefficients, t->upper_count);
        own[0] = t->mask ? clip(program, own[0], n, empty) : own[0];
        break;
    case OP_PERMUTE: memcpy(own, upper, (size_t)t->lower_count * sizeof *own); break;
    case OP_PAD:
        own[0] = shifted_down(program, upper[0], t->pad.left);
        own[0] =
            t->pad.mode == PAD_CONSTANT ? clip(program, own[0], n, empty) : if_inside(program, own[0], n);
        break;
    case OP_MERGE: lower_merge(program, t, upper[0], own); break;
    case OP_INSERT: break;
    case OP_MODULO: own[0] = if_inside(program, upper[0], t->modulo.modulus); break;
    case OP_XOR:
        own[0] = upper[0];
        own[1] = whole(program, n);
        break;
    case OP_ROLL: own[0] = lower_roll(program, upper[0], t->roll.shift, n); break;
    case OP_GATHER: own[0] = whole(program, n); break;
    case OP_COMPOUND:
        memcpy(own, descend_chain(program, t->compound.steps, t->compound.count, upper, empty)[0],
               (size_t)t->lower_count * sizeof *own);
        break;
    }
}

static bool lists(const int *dims, int count, int dim) {
    for (int i = 0; i < count; i++)
        if (dims[i] == dim)
            return true;
    return false;
}

static const Span **descend(Program *program, const Transform *t, const Span *const *upper, Value *empty) {
    const Span **lower = ARENA_NEW(program->arena, const Span *, t->lower.rank), *own[MAX_RANK] = {0};
    for (int from = 0, to = 0; from < t->upper.rank; from++)
        if (!lists(t->upper_dims, t->upper_count, from)) {
            while (lists(t->lower_dims, t->lower_count, to))
                to++;
            lower[to++] = upper[from];
        }
    lower_own(program, t, own_spans(t, upper), own, empty);
    for (int i = 0; i < t->lower_count; i++)
        lower[t->lower_dims[i]] = own[i];
    return lower;
}

// The spans by level and dimension.
static const Span *const **descend_chain(Program *program, const Transform *chain, int count,
                                         const Span *const *top, Value *empty) {
    const Span *const **levels = ARENA_NEW(program->arena, const Span *const *, count + 1);
    levels[count] = top;
    for (int k = count - 1; k >= 0; k--)
        levels[k] = descend(program, &chain[k], levels[k + 1], empty);
    return levels;
}

// Parts lie apart, so their dimension adds nothing to an offset.
static Span *offsets(Program *program, const View *view, const Span *const *spans) {
    int first = view->has_parts;
    return combine(program, view->offset, spans + first, view->strides + first, view->memory.rank - first);
}

static void trace(Program *program, Region *region) {
    const View *view = region->view;
    if (region->levels)
        return;
    region->levels =
        descend_chain(program, view->chain, view->transform_count, region->subscripts, &region->empty);
    region->memory = *offsets(program, view, region->levels[0]);
}

static Value step_is_one_to_one(Prover *prover, const Transform *t, const Span *const *upper);

// Each step may be judged on all of its indices, or on those that are used.
static Value compound_is_one_to_one(Prover *prover, const Transform *t, const Span *const *own) {
    Program *program = prover->program;
    Value all = program_const(program, 1), empty = program_const(program, 0);
    const Span *const **levels = descend_chain(program, t->compound.steps, t->compound.count, own, &empty);
    for (int k = 0; k < t->compound.count; k++) {
        const Transform *step = &t->compound.steps[k];
        Value holds = step_is_one_to_one(prover, step, whole_shape(program, step->upper));
        if (!value_always(program, holds))
            holds = value_or(program, holds, step_is_one_to_one(prover, step, levels[k + 1]));
        all = value_and(program, all, holds);
    }
    return value_or(program, all, empty);
}

static Value pad_is_one_to_one(Program *program, const Transform *t, const Span *span) {
    Value reach = span_reach(program, span), n = t->lower.lengths[t->lower_dims[0]];
    if (t->pad.mode == PAD_WRAP)
        return value_lt(program, reach, n);
    Value unpadded = lies_inside(program, shifted_down(program, span, t->pad.left), n);
    return value_or(program, unpadded, value_at_most(program, reach, 0));
}

// Whether the transform reaches no lower index twice from the indices `upper`.
static Value step_is_one_to_one(Prover *prover, const Transform *t, const Span *const *upper) {
    Program *program = prover->program;
    const Span *const *own = own_spans(t, upper);
    if (transform_has(t, TRAIT_ONE_TO_ONE))
        return program_const(program, 1);
    switch (t->op) {
    case OP_EMBED:
        return span_is_one_to_one(
            prover, combine(program, t->affine.offset, own, t->affine.coefficients, t->upper_count));
    case OP_INSERT: return value_at_most(program, span_reach(program, own[0]), 0);
    case OP_MODULO: return value_lt(program, span_reach(program, own[0]), t->modulo.modulus);
    case OP_PAD: return pad_is_one_to_one(program, t, own[0]);
    case OP_COMPOUND: return compound_is_one_to_one(prover, t, own);
    case OP_SLICE:
    case OP_RESHAPE:
    case OP_PERMUTE:
    case OP_MERGE:
    case OP_XOR:
    case OP_ROLL:
    case OP_GATHER: break; // these have the trait
    }
    return program_const(program, 0);
}

static bool is_packed(Program *program, const View *view) {
    Value stride = program_const(program, 1);
    for (int dim = view->memory.rank - 1; dim >= view->has_parts; dim--) {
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
    holds[0] = is_packed(program, view)
                   ? program_const(program, 1)
                   : span_is_one_to_one(prover, offsets(program, view, whole_shape(program, view->memory)));
    for (int k = 0; k < view->transform_count; k++) {
        const Transform *t = &view->chain[k];
        holds[k + 1] =
            transform_has(t, TRAIT_ONE_TO_ONE)
                ? holds[k]
                : value_and(program, holds[k], step_is_one_to_one(prover, t, whole_shape(program, t->upper)));
    }
}

Value region_is_empty(Program *program, const Region *region) {
    return value_or(program, region->unused, value_and(program, region->empty, region->exact));
}

static Value view_is_one_to_one(Prover *prover, Region *region) {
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
        where_used = value_and(program, where_used,
                               step_is_one_to_one(prover, &view->chain[k], region->levels[k + 1]));
    return value_or(program, everywhere, value_and(program, where_used, region->exact));
}

Value region_is_one_to_one(Prover *prover, Region *region, Value distinct) {
    Program *program = prover->program;
    Value holds = value_and(program, distinct, view_is_one_to_one(prover, region));
    if (!value_always(program, holds))
        trace(program, region); // which may show it to be empty
    return value_or(program, holds, region_is_empty(program, region));
}

static bool same_numbers(const int32_t *a, int a_count, const int32_t *b, int b_count) {
    return a_count == b_count && (a_count == 0 || memcmp(a, b, (size_t)a_count * sizeof *a) == 0);
}

// The highest level up to which two views are one layout, or -1.
static int equal_levels(const View *a, const View *b, bool trust_tables) {
    if (a->offset != b->offset || DTYPES[a->dtype].bits != DTYPES[b->dtype].bits ||
        !same_numbers(a->memory.lengths, a->memory.rank, b->memory.lengths, b->memory.rank) ||
        !same_numbers(a->strides, a->memory.rank, b->strides, b->memory.rank))
        return -1;
    int level = 0;
    while (level < a->transform_count && level < b->transform_count &&
           transforms_are_equal(&a->chain[level], &b->chain[level]) &&
           (trust_tables || transform_has(&a->chain[level], TRAIT_NO_TABLE)))
        level++;
    return level;
}

bool views_are_equal(const View *a, const View *b) {
    return a->dtype == b->dtype && a->transform_count == b->transform_count &&
           equal_levels(a, b, true) == a->transform_count;
}

// The same, where that layout may be one-to-one.
static int shared_level(Prover *prover, Region *region, const View *b, bool trust_tables) {
    int level = equal_levels(region->view, b, trust_tables);
    judge_levels(prover, region);
    while (level >= 0 && value_never(prover->program, region->one_to_one[level]))
        level--;
    return level;
}

// The region's offsets in pieces of `bits`, if `fits` holds.
static const Span *in_pieces(Program *program, const Region *region, int bits, Value *fits) {
    int pieces = DTYPES[region->view->dtype].bits / bits;
    if (pieces == 1)
        return &region->memory;
    Span *span = new_span(program, program_const(program, 0));
    span_add_scaled(program, span, &region->memory, program_const(program, pieces));
    span_add_term(program, span, program_const(program, 1), program_const(program, pieces));
    *fits = value_and(program, *fits, value_at_most(program, region->view->extent, MAX_VIEW_SIZE / pieces));
    return span;
}

static Value misses_in_memory(Prover *prover, const Region *a, const Region *b) {
    Program *program = prover->program;
    int bits = (int)min64(DTYPES[a->view->dtype].bits, DTYPES[b->view->dtype].bits);
    Value fits = program_const(program, 1);
    const Span *of_a = in_pieces(program, a, bits, &fits), *of_b = in_pieces(program, b, bits, &fits);
    Value misses = value_and(program, span_misses(prover, of_a, of_b), fits);
    if (a->view->has_parts && !value_always(program, misses))
        misses = value_or(program, misses, span_misses(prover, a->levels[0][0], b->levels[0][0]));
    return misses;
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
        misses = value_or(program, misses, misses_in_memory(prover, a, b));
    misses = value_and(program, misses, value_and(program, a->exact, b->exact));
    return value_or(program, value_or(program, misses, region_is_empty(program, a)),
                    region_is_empty(program, b));
}
