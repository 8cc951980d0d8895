#include "protocol/request/chain.h"

#include "protocol/base/spelling.h"
#include "protocol/program/program.h"

#include <string.h>

static Transform *append(Chain *chain, TransformOp op, const int *dims, int dim_count, int at,
                         const Value *lengths, int length_count) {
    Arena *arena = chain->program->arena;
    int rank = chain->shape.rank - dim_count + length_count;
    if (rank > MAX_RANK)
        field_fail(chain->step, "gives %d dimensions, past the limit of %d dimensions", rank, MAX_RANK);
    if (chain->count == MAX_TRANSFORMS)
        field_fail(chain->step,
                   "is past the limit of %d transforms in a view, where a rearrange counts as its parts",
                   MAX_TRANSFORMS);
    uint64_t consumed = 0;
    for (int i = 0; i < dim_count; i++)
        consumed |= UINT64_C(1) << dims[i];
    Value *upper = ARENA_NEW(arena, Value, rank);
    int *upper_dims = ARENA_NEW(arena, int, length_count);
    for (int i = 0; i < length_count; i++) {
        upper_dims[i] = at + i;
        upper[at + i] = lengths[i];
    }
    for (int dim = 0, kept = 0; dim < chain->shape.rank; dim++)
        if (!(consumed >> dim & 1)) {
            upper[kept < at ? kept : kept + length_count] = chain->shape.lengths[dim];
            kept++;
        }
    Transform *transform = ARENA_PUSH(arena, chain->transforms, chain->count);
    *transform = (Transform){
        .op = op,
        .name = chain->name,
        .position = chain->step->index,
        .lower = chain->shape,
        .upper = {rank, upper},
        .lower_count = dim_count,
        .upper_count = length_count,
        .lower_dims = arena_copy(arena, dims, (size_t)dim_count, sizeof *dims),
        .upper_dims = upper_dims,
    };
    chain->shape = transform->upper;
    return transform;
}

Transform *chain_replace(Chain *chain, TransformOp op, const int *dims, int dim_count, const Value *lengths,
                         int length_count) {
    int first = dim_count ? dims[0] : 0;
    for (int i = 1; i < dim_count; i++)
        first = dims[i] < first ? dims[i] : first;
    return append(chain, op, dims, dim_count, first, lengths, length_count);
}

void chain_permute(Chain *chain, const int *order) {
    Value lengths[MAX_RANK] = {0};
    for (int i = 0; i < chain->shape.rank; i++)
        lengths[i] = chain->shape.lengths[order[i]];
    chain_replace(chain, OP_PERMUTE, order, chain->shape.rank, lengths, chain->shape.rank);
}

void chain_merge(Chain *chain, const int *dims, int count) {
    Value length = program_const(chain->program, 1);
    for (int i = 0; i < count; i++)
        length = value_mul(chain->program, length, chain->shape.lengths[dims[i]]);
    chain_require_length(chain->step, length); // beside a length of 0, it has had no other bound
    chain_replace(chain, OP_MERGE, dims, count, &length, 1);
}

void chain_insert(Chain *chain, int dim, Value length) {
    append(chain, OP_INSERT, NULL, 0, dim, &length, 1);
    chain_require_size(chain, chain->step);
}

Chain chain_begin_compound(const Chain *chain, const int *dims, int count) {
    Value *lengths = ARENA_NEW(chain->program->arena, Value, count);
    for (int i = 0; i < count; i++)
        lengths[i] = chain->shape.lengths[dims[i]];
    Chain inner = *chain;
    inner.shape = (Shape){count, lengths};
    inner.transforms = NULL;
    inner.count = 0;
    return inner;
}

void chain_end_compound(Chain *chain, const int *dims, int count, const Chain *inner) {
    Transform *compound =
        chain_replace(chain, OP_COMPOUND, dims, count, inner->shape.lengths, inner->shape.rank);
    compound->compound.count = inner->count;
    compound->compound.steps = inner->transforms;
}

// "3 x T x 4", without the length at `skipped`.
static const char *spell_product(const Field *field, const Value *lengths, int count, int skipped) {
    Text text = {.arena = field->reader->arena};
    for (int i = 0; i < count; i++) {
        if (i == skipped)
            continue;
        const char *factor = field_spell_value(field, lengths[i]);
        bool is_compound = strchr(factor, ' ');
        text_append(&text, " x ", text.size ? 3 : 0);
        text_printf(&text, is_compound ? "(%s)" : "%s", spelling_show(factor).text);
    }
    return text.data ? text.data : "the empty product";
}

void chain_unmerge(Chain *chain, const Field *field, int dim, Value *lengths, int count, int inferred) {
    Program *program = chain->program;
    if (inferred >= 0)
        lengths[inferred] = program_const(program, 1);
    Value whole = chain->shape.lengths[dim], product = value_product(program, lengths, count);
    Value fits = inferred < 0 ? value_eq(program, product, whole) : value_divides(program, product, whole);
    if (inferred >= 0)
        field_require(field, value_at_least(program, product, 1), NULL,
                      "a length cannot be inferred beside a length of 0");
    if (!value_always(program, fits)) {
        const char *factors = spell_product(field, lengths, count, inferred);
        bool is_plain = count - (inferred >= 0) == 1 && program_is_const(program, product, NULL);
        Value details[] = {product, whole};
        field_require(field, fits, details + is_plain, "%.400s%s dimension %d %s length {}", factors,
                      inferred < 0 ? (is_plain ? " is given, but" : " is {}, but")
                                   : (is_plain ? " does not divide" : " is {}, which does not divide"),
                      dim, inferred < 0 ? "has" : "of");
    }
    if (inferred >= 0)
        lengths[inferred] = value_div(program, whole, product);
    Transform *transform = chain_replace(chain, OP_RESHAPE, &dim, 1, lengths, count);
    transform->affine.offset = program_const(program, 0);
    transform->affine.coefficients = chain_packed_strides(program, lengths, count);
}

void chain_require_length(const Field *field, Value length) {
    Program *program = field->reader->program;
    field_require(field, value_at_least(program, length, 0), &length, "must not be negative, but is {}");
    field_require(field, value_at_most(program, length, MAX_VIEW_SIZE), NULL,
                  "a length is past the limit of 2^62 elements");
}

Value chain_require_size(const Chain *chain, const Field *field) {
    Program *program = chain->program;
    Value elements = value_product(program, chain->shape.lengths, chain->shape.rank);
    field_require(field, value_at_most(program, elements, MAX_VIEW_SIZE / DTYPES[chain->dtype].size), NULL,
                  "the view is past the limit of 2^62 elements or bytes");
    return elements;
}

Value *chain_packed_strides(Program *program, const Value *lengths, int count) {
    Value *strides = ARENA_NEW(program->arena, Value, count);
    for (int i = count - 1; i >= 0; i--)
        strides[i] =
            i == count - 1 ? program_const(program, 1) : value_mul(program, strides[i + 1], lengths[i + 1]);
    return strides;
}
