#include "protocol/request/facts.h"

#include "protocol/base/integers.h"
#include "protocol/request/traits.h"

#include <string.h>

static Value lower_length(const Transform *t, int i) {
    return t->lower.lengths[t->lower_dims[i]];
}

static Value upper_length(const Transform *t, int i) {
    return t->upper.lengths[t->upper_dims[i]];
}

static bool is(const Program *program, Value value, int64_t number) {
    return program->instrs[value].low == number && program->instrs[value].high == number;
}

// A merge is linear if its dimensions lie one inside the other with no gap.
static bool merged_stride(Program *program, const Transform *t, const Value *lower, Value *stride) {
    int inner = -1;
    for (int i = t->lower_count - 1; i >= 0; i--) {
        if (is(program, lower_length(t, i), 1))
            continue;
        if (inner < 0)
            *stride = lower[i];
        else if (lower[i] != value_mul(program, lower[inner], lower_length(t, inner)))
            return false;
        inner = i;
    }
    return true;
}

// From the strides of the dimensions that a transform consumes to those of its own, which start as 0.
static bool own_strides(Program *program, const Transform *t, const Value *lower, Value *upper) {
    bool repeats = true; // the consumed dimensions do not move in memory, however they are indexed
    for (int i = 0; i < t->lower_count; i++)
        repeats = repeats && (is(program, lower[i], 0) || is(program, lower_length(t, i), 1));
    if (repeats)
        return true;
    upper[0] = lower[0];
    switch (t->op) {
    case OP_EMBED:
    case OP_SLICE:
    case OP_RESHAPE:
        for (int i = 0; i < t->upper_count; i++)
            upper[i] = value_mul(program, lower[0], t->affine.coefficients[i]);
        return true;
    case OP_PERMUTE: memcpy(upper, lower, (size_t)t->lower_count * sizeof *upper); return true;
    case OP_MERGE: return merged_stride(program, t, lower, upper);
    case OP_PAD: return t->pad.mode == PAD_CONSTANT || upper_length(t, 0) == lower_length(t, 0);
    case OP_MODULO: return value_always(program, value_le(program, upper_length(t, 0), t->modulo.modulus));
    case OP_ROLL: return is(program, t->roll.shift, 0);
    case OP_INSERT: return true;
    case OP_XOR:
    case OP_GATHER:
    case OP_COMPOUND: break;
    }
    return false;
}

// Turns the strides of a transform's lower shape into those of its upper one.
static bool lift_strides(Program *program, const Transform *t, Value *strides) {
    Value lower[MAX_RANK] = {0}, upper[MAX_RANK], passing[MAX_RANK] = {0};
    uint64_t consumed = 0, made = 0;
    for (int i = 0; i < t->lower_count; i++) {
        lower[i] = strides[t->lower_dims[i]];
        consumed |= bit(t->lower_dims[i]);
    }
    for (int i = 0; i < MAX_RANK; i++)
        upper[i] = program_const(program, 0);
    if (!own_strides(program, t, lower, upper))
        return false;
    for (int dim = 0, count = 0; dim < t->lower.rank; dim++)
        if (!(consumed & bit(dim)))
            passing[count++] = strides[dim];
    for (int i = 0; i < t->upper_count; i++) {
        strides[t->upper_dims[i]] = upper[i];
        made |= bit(t->upper_dims[i]);
    }
    for (int dim = 0, count = 0; dim < t->upper.rank; dim++)
        if (!(made & bit(dim)))
            strides[dim] = passing[count++];
    return true;
}

bool view_is_linear(Program *program, const View *view) {
    if (view->has_parts || chain_has(view->chain, view->transform_count, TRAIT_LINEAR))
        return !view->has_parts;
    Value strides[MAX_RANK] = {0};
    for (int dim = 0; dim < view->memory.rank; dim++)
        strides[dim] = view->strides[dim];
    for (int i = 0; i < view->transform_count; i++)
        if (!lift_strides(program, &view->chain[i], strides))
            return false;
    return true;
}

static bool stays_inside(Program *program, const Transform *embed) {
    Value lengths[MAX_RANK] = {0};
    for (int i = 0; i < embed->upper_count; i++)
        lengths[i] = upper_length(embed, i);
    Reach reach = value_reach(program, lengths, embed->affine.coefficients, embed->upper_count);
    Value least = value_add(program, embed->affine.offset, reach.down);
    Value most = value_add(program, embed->affine.offset, reach.up);
    return value_always(program, value_at_least(program, least, 0)) &&
           value_always(program, value_lt(program, most, lower_length(embed, 0)));
}

static bool chain_is_total(Program *program, const Transform *chain, int count) {
    for (int i = 0; i < count; i++) {
        const Transform *t = &chain[i];
        bool is_total =
            transform_has(t, TRAIT_TOTAL) || (t->op == OP_PAD && upper_length(t, 0) == lower_length(t, 0)) ||
            (t->op == OP_EMBED && stays_inside(program, t)) ||
            (t->op == OP_COMPOUND && chain_is_total(program, t->compound.steps, t->compound.count));
        if (!is_total)
            return false;
    }
    return true;
}

bool view_is_valid_everywhere(Program *program, const View *view) {
    return chain_is_total(program, view->chain, view->transform_count);
}
