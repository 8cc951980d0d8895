#include "protocol/request/traits.h"

#include <string.h>

enum { RELABELS = TRAIT_ONE_TO_ONE | TRAIT_ONTO | TRAIT_TOTAL | TRAIT_NO_TABLE };

static unsigned traits_of_chain(const Transform *chain, int count);

static unsigned traits_of(const Transform *t) {
    unsigned unless_masked = t->mask ? 0 : TRAIT_TOTAL;
    switch (t->op) {
    case OP_EMBED: return TRAIT_LINEAR | TRAIT_NO_TABLE | unless_masked;
    case OP_SLICE: return TRAIT_ONE_TO_ONE | TRAIT_TOTAL | TRAIT_LINEAR | TRAIT_NO_TABLE;
    case OP_RESHAPE:
    case OP_PERMUTE: return RELABELS | TRAIT_LINEAR;
    case OP_MERGE:
    case OP_ROLL: return RELABELS;
    case OP_PAD:
        return TRAIT_ONTO | TRAIT_NO_TABLE |
               (t->pad.mode == PAD_CONSTANT ? TRAIT_ONE_TO_ONE | TRAIT_LINEAR : TRAIT_TOTAL);
    case OP_INSERT: return TRAIT_ONTO | TRAIT_TOTAL | TRAIT_LINEAR | TRAIT_NO_TABLE;
    case OP_MODULO: return TRAIT_TOTAL | TRAIT_NO_TABLE;
    case OP_XOR: return t->mask ? TRAIT_ONE_TO_ONE | TRAIT_NO_TABLE : RELABELS;
    case OP_GATHER: return TRAIT_ONE_TO_ONE;
    case OP_COMPOUND: return traits_of_chain(t->compound.steps, t->compound.count);
    }
    return 0;
}

static unsigned traits_of_chain(const Transform *chain, int count) {
    unsigned traits = ~0U;
    for (int i = 0; i < count; i++)
        traits &= traits_of(&chain[i]);
    return traits;
}

bool transform_has(const Transform *transform, Trait trait) {
    return traits_of(transform) & trait;
}

bool chain_has(const Transform *chain, int count, Trait trait) {
    return traits_of_chain(chain, count) & trait;
}

// All that defines a transform, beside its op, its dimensions and its shapes.
typedef struct {
    int choice; // a mode or a buffer
    int value_count, step_count;
    Value values[MAX_RANK + 1];
    const Transform *steps;
} Settings;

static Settings settings_of(const Transform *t) {
    switch (t->op) {
    case OP_EMBED:
    case OP_SLICE:
    case OP_RESHAPE: {
        Settings settings = {.value_count = t->upper_count + 1, .values = {t->affine.offset}};
        for (int i = 0; i < t->upper_count; i++)
            settings.values[i + 1] = t->affine.coefficients[i];
        return settings;
    }
    case OP_PAD: return (Settings){.choice = (int)t->pad.mode, .value_count = 1, .values = {t->pad.left}};
    case OP_MODULO: return (Settings){.value_count = 1, .values = {t->modulo.modulus}};
    case OP_ROLL: return (Settings){.value_count = 1, .values = {t->roll.shift}};
    case OP_XOR: return (Settings){.choice = t->swizzle.modulo};
    case OP_GATHER: return (Settings){.choice = t->gather.table};
    case OP_COMPOUND: return (Settings){.step_count = t->compound.count, .steps = t->compound.steps};
    case OP_PERMUTE:
    case OP_MERGE:
    case OP_INSERT: break;
    }
    return (Settings){0};
}

static bool same_numbers(const int32_t *a, int a_count, const int32_t *b, int b_count) {
    return a_count == b_count && (a_count == 0 || memcmp(a, b, (size_t)a_count * sizeof *a) == 0);
}

// A mask is not compared: where only one of two equal transforms has one, it never takes effect.
bool transforms_are_equal(const Transform *a, const Transform *b) {
    Settings x = settings_of(a), y = settings_of(b);
    bool equal = a->op == b->op && x.choice == y.choice && x.step_count == y.step_count &&
                 same_numbers(x.values, x.value_count, y.values, y.value_count) &&
                 same_numbers(a->lower_dims, a->lower_count, b->lower_dims, b->lower_count) &&
                 same_numbers(a->upper_dims, a->upper_count, b->upper_dims, b->upper_count) &&
                 same_numbers(a->upper.lengths, a->upper.rank, b->upper.lengths, b->upper.rank);
    for (int i = 0; equal && i < x.step_count; i++)
        equal = transforms_are_equal(&x.steps[i], &y.steps[i]);
    return equal;
}

static bool any_varies(const Program *program, const Value *values, int count) {
    for (int i = 0; i < count; i++)
        if (!program_is_const(program, values[i], NULL))
            return true;
    return false;
}

static bool chain_has_variables(const Program *program, const Transform *chain, int count) {
    for (const Transform *t = chain; t != chain + count; t++) {
        Settings settings = settings_of(t);
        if (any_varies(program, t->upper.lengths, t->upper.rank) ||
            any_varies(program, settings.values, settings.value_count) ||
            (settings.steps && chain_has_variables(program, settings.steps, settings.step_count)))
            return true;
    }
    return false;
}

bool view_has_variables(const Program *program, const View *view) {
    return any_varies(program, view->memory.lengths, view->memory.rank) ||
           any_varies(program, view->strides, view->memory.rank) || any_varies(program, &view->offset, 1) ||
           (view->chain && chain_has_variables(program, view->chain, view->transform_count));
}
