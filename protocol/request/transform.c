// The transforms as users write them: one function for each op reads its fields, states its rules and appends
// it to the chain. A rule is stated the same way whether its numbers are constants or variables; the program
// decides it now if it can, and at launch otherwise.
#include "protocol/program/program.h"
#include "protocol/request/buffer.h"
#include "protocol/request/chain.h"

#include <inttypes.h>

static int read_dim_at(const Field *field, int rank) {
    int64_t dim = field_integer(field, INT64_MIN, INT64_MAX);
    if (rank == 0)
        field_fail(field, "there is no dimension %" PRId64 ": the shape here is []", dim);
    if (dim < -rank || dim >= rank)
        field_fail(field, "there is no dimension %" PRId64 ": it must be from %d to %d here", dim, -rank,
                   rank - 1);
    dim += dim < 0 ? rank : 0;
    field_echo_integer(field, dim);
    return (int)dim;
}

static int read_dim(const Chain *chain) {
    Field field = field_member(chain->step, "dim");
    return read_dim_at(&field, chain->shape.rank);
}

// Distinct dimensions: `wanted` of them, or at least one if that is -1.
static int read_dims(const Chain *chain, const char *key, int wanted, int dims[MAX_RANK]) {
    Field field = field_member(chain->step, key);
    int count = field_list(&field, MAX_RANK, "dimensions");
    if (wanted < 0 && count == 0)
        field_fail(&field, "must name at least one dimension");
    if (wanted >= 0 && count != wanted)
        field_fail(&field, "must name %d dimensions, but names %d", wanted, count);
    uint64_t seen = 0;
    field_echo(&field, "[");
    for (int i = 0; i < count; i++) {
        Field item = field_item(&field, i);
        dims[i] = read_dim_at(&item, chain->shape.rank);
        if (seen >> dims[i] & 1)
            field_fail(&field, "names dimension %d twice", dims[i]);
        seen |= UINT64_C(1) << dims[i];
    }
    field_echo_end(&field, "]");
    return count;
}

static Value read_length(const Chain *chain, const char *key, Value fallback) {
    Field field = field_member(chain->step, key);
    Value length = field_read_value(&field, fallback);
    chain_require_length(&field, length);
    return length;
}

static void require_at_least(const Field *field, Value value, int64_t least) {
    field_require(field, value_at_least(field->reader->program, value, least), &value,
                  "must be at least %" PRId64 ", but is {}", least);
}

// A length that cannot be a variable.
static int64_t read_count(const Chain *chain, const char *key, int64_t least, int64_t fallback) {
    int64_t count = field_read_integer(chain->step, key, least, fallback);
    Field field = field_member(chain->step, key);
    chain_require_length(&field, program_const(chain->program, count));
    return count;
}

// lower = offset + step * upper
static void append_line(Chain *chain, TransformOp op, int dim, Value length, Value offset, Value step) {
    Transform *transform = chain_replace(chain, op, &dim, 1, &length, 1);
    transform->affine.offset = offset;
    transform->affine.coefficients = arena_copy(chain->program->arena, &step, 1, sizeof step);
}

static void read_pass_through(Chain *chain) {
    int dim = read_dim(chain);
    append_line(chain, OP_RESHAPE, dim, chain->shape.lengths[dim], program_const(chain->program, 0),
                program_const(chain->program, 1));
}

static void read_permute(Chain *chain) {
    int order[MAX_RANK] = {0};
    read_dims(chain, "order", chain->shape.rank, order);
    chain_permute(chain, order);
}

static const char *const PAD_MODES[] = {"constant", "edge", "wrap", "reflect", "symmetric", NULL};

static void require_mirror(const Chain *chain, const char *side, PadMode mode, Value width, Value n) {
    Field field = field_member(chain->step, side);
    field_require(&field, program_op(chain->program, mode == PAD_REFLECT ? INSTR_LT : INSTR_LE, width, n),
                  (Value[]){width, n}, "in mode %s, the padding of {} must be %s the length {}",
                  PAD_MODES[mode], mode == PAD_REFLECT ? "less than" : "at most");
}

static void append_pad(Chain *chain, int dim, Value left, Value right, int64_t multiple, PadMode mode) {
    Program *program = chain->program;
    Value n = chain->shape.lengths[dim], filled = value_add(program, left, n);
    Value length = value_add(program, filled, right);
    chain_require_length(chain->step, length);
    if (multiple > 1) {
        Value unit = program_const(program, multiple);
        length =
            value_mul(program, value_div(program, value_plus(program, length, multiple - 1), unit), unit);
        chain_require_length(chain->step, length);
        right = value_sub(program, length, filled);
    }
    if (mode != PAD_CONSTANT) {
        Field field = field_member(chain->step, "mode");
        field_require(&field, value_at_least(program, n, 1), NULL,
                      "mode %s cannot pad the empty dimension %d", PAD_MODES[mode], dim);
    }
    if (mode == PAD_REFLECT || mode == PAD_SYMMETRIC) {
        require_mirror(chain, "left", mode, left, n);
        require_mirror(chain, "right", mode, right, n);
    }
    Transform *transform = chain_replace(chain, OP_PAD, &dim, 1, &length, 1);
    transform->pad.left = left;
    transform->pad.mode = mode;
    chain_require_size(chain, chain->step);
}

// Also left_pad and right_pad, which lack some of the fields.
static void read_pad(Chain *chain) {
    int dim = read_dim(chain);
    Value zero = program_const(chain->program, 0);
    Value left = read_length(chain, "left", chain->name[0] == 'l' ? FIELD_REQUIRED : zero);
    Value right = read_length(chain, "right", chain->name[0] == 'r' ? FIELD_REQUIRED : zero);
    int64_t multiple = read_count(chain, "multiple", 1, 1);
    append_pad(chain, dim, left, right, multiple, (PadMode)field_read_choice(chain->step, "mode", PAD_MODES));
}

static void require_embed_inside(const Chain *chain, const Transform *embed, const Value *lengths) {
    Program *program = chain->program;
    Value n = embed->lower.lengths[embed->lower_dims[0]];
    Value empty = value_at_most(program, value_product(program, lengths, embed->upper_count), 0);
    Reach reach = value_reach(program, lengths, embed->affine.coefficients, embed->upper_count);
    Value least = value_add(program, embed->affine.offset, reach.down);
    Value most = value_add(program, embed->affine.offset, reach.up);
    // Masked or not, no partial sum may overflow.
    const Value sums[] = {reach.down, reach.up, least, most};
    for (int i = 0; i < 4; i++) {
        Value bounded = i % 2 ? value_at_most(program, sums[i], MAX_VIEW_SIZE)
                              : value_at_least(program, sums[i], -MAX_VIEW_SIZE);
        field_require(chain->step, value_or(program, empty, bounded), NULL,
                      "its indices are past the limit of 2^62 elements");
    }
    if (embed->mask)
        return;
    Value starts_inside = value_at_least(program, least, 0);
    Value inside = value_and(program, starts_inside, value_lt(program, most, n));
    field_require(
        chain->step, value_or(program, empty, inside), (Value[]){least, most, n},
        "reaches indices {} to {}, but dimension %d has length {}; \"mask\": true makes the view invalid "
        "outside it",
        embed->lower_dims[0]);
}

static void read_embed(Chain *chain) {
    int dim = read_dim(chain), count, coefficient_count;
    Field lengths_field = field_member(chain->step, "lengths");
    Field coefficients_field = field_member(chain->step, "coefficients");
    Field offset_field = field_member(chain->step, "offset");
    Value *lengths = field_values(&lengths_field, &count);
    Value *coefficients = field_values(&coefficients_field, &coefficient_count);
    if (coefficient_count != count)
        field_fail(&coefficients_field, "has %d entries, but lengths has %d", coefficient_count, count);
    for (int i = 0; i < count; i++) {
        Field item = field_item(&lengths_field, i);
        chain_require_length(&item, lengths[i]);
    }
    field_echo_values(&lengths_field, lengths, count);
    field_echo_values(&coefficients_field, coefficients, count);
    Transform *embed = chain_replace(chain, OP_EMBED, &dim, 1, lengths, count);
    embed->affine.coefficients = coefficients;
    embed->affine.offset = field_read_value(&offset_field, program_const(chain->program, 0));
    embed->mask = field_read_boolean(chain->step, "mask", false);
    chain_require_size(chain, chain->step);
    require_embed_inside(chain, embed, lengths);
}

static void read_merge(Chain *chain) {
    int dims[MAX_RANK], count = read_dims(chain, "dims", -1, dims);
    chain_merge(chain, dims, count);
}

static void read_unmerge(Chain *chain) {
    int dim = read_dim(chain), count, inferred = -1;
    Field field = field_member(chain->step, "lengths");
    Value *lengths = field_values(&field, &count), unknown = program_const(chain->program, -1);
    bool all_const = program_is_const(chain->program, chain->shape.lengths[dim], NULL);
    for (int i = 0; i < count; i++) {
        Field item = field_item(&field, i);
        all_const &= program_is_const(chain->program, lengths[i], NULL);
        if (lengths[i] != unknown)
            chain_require_length(&item, lengths[i]);
        else if (inferred >= 0)
            field_fail(&field, "only one length may be -1");
        else
            inferred = i;
    }
    if (!all_const)
        field_echo_values(&field, lengths, count);
    chain_unmerge(chain, &field, dim, lengths, count, inferred);
    if (all_const)
        field_echo_values(&field, lengths, count);
}

static void read_freeze(Chain *chain) {
    Program *program = chain->program;
    int dim = read_dim(chain);
    Field field = field_member(chain->step, "index");
    Value index = field_read_value(&field, FIELD_REQUIRED), n = chain->shape.lengths[dim];
    field_require(&field, value_at_least(program, index, 0), &index, "must not be negative, but is {}");
    field_require(&field, value_lt(program, index, n), (Value[]){index, n},
                  "is {}, but dimension %d has length {}", dim);
    chain_replace(chain, OP_SLICE, &dim, 1, NULL, 0)->affine.offset = index;
}

static void read_insert(Chain *chain) {
    Field field = field_member(chain->step, "dim");
    int dim = read_dim_at(&field, chain->shape.rank + 1);
    chain_insert(chain, dim, read_length(chain, "length", FIELD_REQUIRED));
}

static void read_vectorize(Chain *chain) {
    Program *program = chain->program;
    int dim = read_dim(chain);
    Field field = field_member(chain->step, "size");
    Value n = chain->shape.lengths[dim], size = field_read_value(&field, FIELD_REQUIRED);
    require_at_least(&field, size, 1);
    chain_require_length(&field, size);
    field_require(&field, value_divides(program, size, n), (Value[]){size, n},
                  "{} does not divide dimension %d of length {}", dim);
    append_line(chain, OP_SLICE, dim, value_div(program, n, size), program_const(program, 0), size);
}

static void read_slice(Chain *chain) {
    Program *program = chain->program;
    int dim = read_dim(chain);
    Field begin_field = field_member(chain->step, "begin"), end_field = field_member(chain->step, "end");
    Value n = chain->shape.lengths[dim], begin = field_read_value(&begin_field, program_const(program, 0));
    Value end = field_read_value(&end_field, n);
    Field step_field = field_member(chain->step, "step");
    Value step = field_read_value(&step_field, program_const(program, 1));
    require_at_least(&step_field, step, 1);
    step = value_min(program, step, program_const(program, MAX_VIEW_SIZE)); // one element at most, either way
    field_require(&begin_field, value_at_least(program, begin, 0), &begin, "must not be negative, but is {}");
    field_require(&end_field, value_le(program, end, n), (Value[]){end, n},
                  "is {}, but dimension %d has length {}", dim);
    if (end != n)
        field_require(&end_field, value_at_least(program, end, 0), &end, "must not be negative, but is {}");
    field_require(&begin_field, value_le(program, begin, end), (Value[]){begin, end},
                  "is {}, which is past the end, {}");
    Value span = value_add(program, value_sub(program, end, begin), value_plus(program, step, -1));
    append_line(chain, OP_SLICE, dim, value_div(program, span, step), begin, step);
}

static void read_modulo(Chain *chain) {
    Program *program = chain->program;
    int dim = read_dim(chain);
    Value n = chain->shape.lengths[dim], length = read_length(chain, "length", FIELD_REQUIRED);
    Field field = field_member(chain->step, "modulus");
    Value modulus = field_read_value(&field, n);
    Value positive = value_at_least(program, modulus, 1);
    field_require(&field, value_and(program, positive, value_le(program, modulus, n)), (Value[]){modulus, n},
                  "is {}, but must be from 1 to the length of dimension %d, {}", dim);
    chain_replace(chain, OP_MODULO, &dim, 1, &length, 1)->modulo.modulus = modulus;
    chain_require_size(chain, chain->step);
}

static void read_xor(Chain *chain) {
    Program *program = chain->program;
    int dims[MAX_RANK];
    read_dims(chain, "dims", 2, dims);
    Value lengths[] = {chain->shape.lengths[dims[0]], chain->shape.lengths[dims[1]]};
    Transform *transform = chain_replace(chain, OP_XOR, dims, 2, lengths, 2);
    chain->shape = transform->upper = transform->lower; // each dimension keeps its place
    transform->upper_dims = transform->lower_dims;
    transform->swizzle.modulo = field_read_boolean(chain->step, "modulo", true);
    transform->mask = field_read_boolean(chain->step, "mask", false);
    if (transform->mask)
        return;
    // The result stays below n just when the keys change only bits below n's lowest set bit.
    Value n = lengths[1], keys = transform->swizzle.modulo ? value_min(program, lengths[0], n) : lengths[0];
    Value low_bits = program_op(program, INSTR_XOR, n, value_plus(program, n, -1));
    Value lowest_bit = value_plus(program, value_div(program, low_bits, program_const(program, 2)), 1);
    Value stays = value_le(program, keys, lowest_bit);
    field_require(
        chain->step, value_or(program, stays, value_at_most(program, n, 0)), (Value[]){keys, n},
        "xor with indices below {} can leave dimension %d of length {}; \"mask\": true makes the view "
        "invalid outside it",
        dims[1]);
}

static void read_flip(Chain *chain) {
    int dim = read_dim(chain);
    Value n = chain->shape.lengths[dim];
    append_line(chain, OP_RESHAPE, dim, n, value_plus(chain->program, n, -1),
                program_const(chain->program, -1));
}

static void read_roll(Chain *chain) {
    int dim = read_dim(chain);
    Field field = field_member(chain->step, "shift");
    Value n = chain->shape.lengths[dim];
    Value shift = value_mod(chain->program, field_read_value(&field, FIELD_REQUIRED), n);
    chain_replace(chain, OP_ROLL, &dim, 1, &n, 1)->roll.shift = shift;
}

static void read_gather(Chain *chain) {
    int dim = read_dim(chain);
    Field table_field = field_member(chain->step, "table"),
          type_field = field_member(chain->step, "table_dtype");
    const char *name = field_identifier(&table_field);
    field_echo_name(&table_field, name);
    Dtype dtype = type_field.json ? field_dtype(&type_field) : DTYPE_I32;
    if (dtype != DTYPE_I32 && dtype != DTYPE_I64)
        field_fail(&type_field, "must be i32 or i64, but is %s", DTYPES[dtype].name);
    if (dtype != DTYPE_I32)
        field_echo_name(&type_field, DTYPES[dtype].name);
    Value length = read_length(chain, "length", FIELD_REQUIRED);
    field_require(chain->step, value_at_most(chain->program, length, MAX_VIEW_SIZE / DTYPES[dtype].size),
                  NULL, "the table is past the limit of 2^62 bytes");
    int table = buffer_for_table(chain->request, &type_field, name, dtype, length);
    chain_replace(chain, OP_GATHER, &dim, 1, &length, 1)->gather.table = table;
    chain_require_size(chain, chain->step);
}

static void read_pair(const Chain *chain, const char *key, int64_t least, Value pair[2]) {
    Field field = field_member(chain->step, key);
    if (field_list(&field, INT32_MAX, "entries") != 2)
        field_fail(&field, "must be a pair: height and width");
    for (int i = 0; i < 2; i++) {
        Field item = field_item(&field, i);
        pair[i] = field_value(&item);
        require_at_least(&item, pair[i], least);
        field_require(&item, value_at_most(chain->program, pair[i], MAX_VIEW_SIZE), &pair[i],
                      "must be at most %" PRId64 ", but is {}", MAX_VIEW_SIZE);
    }
    field_echo_values(&field, pair, 2);
}

static Value magnitude(Program *program, Value value) {
    return value_max(program, value, value_times(program, value, -1));
}

static void append_masked_embed(Chain *chain, int dim, int count, const Value *lengths,
                                const Value *coefficients, Value offset) {
    Transform *embed = chain_replace(chain, OP_EMBED, &dim, 1, lengths, count);
    embed->affine.coefficients =
        arena_copy(chain->program->arena, coefficients, (size_t)count, sizeof(Value));
    embed->affine.offset = offset;
    embed->mask = true;
}

static void read_conv_bwd_data(Chain *chain) {
    Program *program = chain->program;
    int dims[MAX_RANK];
    read_dims(chain, "dims", 4, dims);
    Value k0 = read_length(chain, "k0", FIELD_REQUIRED), m = read_length(chain, "m", FIELD_REQUIRED);
    Value k1 = read_length(chain, "k1", FIELD_REQUIRED), begin[2], positions[2], taps[2], ratio[2];
    read_pair(chain, "tilde_begin", -MAX_VIEW_SIZE, begin);
    read_pair(chain, "tilde_slice", 0, positions);
    read_pair(chain, "dot_slice", 0, taps);
    read_pair(chain, "ratio", -MAX_VIEW_SIZE, ratio);
    Value zero = program_const(program, 0), one = program_const(program, 1), largest = zero;
    Value rows = chain->shape.lengths[dims[0]], columns = chain->shape.lengths[dims[3]];
    for (int i = 0; i < 2; i++) {
        Value reach =
            value_add(program, value_mul(program, taps[i], magnitude(program, ratio[i])), positions[i]);
        largest = value_max(program, largest, value_add(program, reach, magnitude(program, begin[i])));
        rows = value_mul(program, rows, positions[i]);
        columns = value_mul(program, columns, taps[i]);
    }
    largest = value_max(program, largest, value_max(program, rows, columns));
    field_require(chain->step, value_at_most(program, largest, MAX_VIEW_SIZE), NULL,
                  "its indices are past the limit of 2^62 elements");

    // From (N, Ho, Wo, K) by way of (N, y, h, x, w, K) to ((y, x, K), (N, h, w)), each padded or cut.
    Chain inner = chain_begin_compound(chain, dims, 4);
    for (int i = 1; i >= 0; i--)
        append_masked_embed(&inner, 1 + i, 2, (Value[]){taps[i], positions[i]}, (Value[]){ratio[i], one},
                            begin[i]);
    chain_merge(&inner, (int[]){1, 3, 5}, 3);
    append_masked_embed(&inner, 1, 2, (Value[]){k0, k1}, (Value[]){k1, one}, zero);
    chain_merge(&inner, (int[]){0, 3, 4}, 3);
    append_masked_embed(&inner, 0, 1, &m, &one, zero);
    chain_permute(&inner, (int[]){1, 0, 2});
    chain_end_compound(chain, dims, 4, &inner);
    chain_require_size(chain, chain->step);
}

static void read_fragment(Chain *chain) {
    Program *program = chain->program;
    int dim = read_dim(chain);
    Value rows = program_const(program, read_count(chain, "rows", 0, FIELD_REQUIRED));
    int64_t all_columns = read_count(chain, "columns", 0, FIELD_REQUIRED);
    Value steps = program_const(program, read_count(chain, "steps", 0, 2));
    Value width = program_const(program, read_count(chain, "width", 0, 2));
    int64_t interleave = read_count(chain, "interleave", 1, 0);
    Field field = field_member(chain->step, "interleave");
    if (interleave && all_columns % interleave != 0)
        field_fail(&field, "%" PRId64 " does not divide the %" PRId64 " columns", interleave, all_columns);
    Value groups = program_const(program, interleave ? all_columns / interleave : 1);
    Value columns = program_const(program, interleave ? interleave : all_columns);
    Value iterations = value_product(program, (Value[]){groups, rows, steps}, 3);
    Value elements = value_mul(program, columns, width);
    Value n = chain->shape.lengths[dim], product = value_mul(program, iterations, elements);
    chain_require_length(chain->step, value_max(program, iterations, elements));
    field_require(chain->step, value_eq(program, product, n), (Value[]){product, n},
                  "rows x columns x steps x width is {}, but dimension %d has length {}", dim);

    // Split as memory has it, and merge into ((group, row, step), (column, lane)).
    Chain inner = chain_begin_compound(chain, &dim, 1);
    if (interleave) {
        chain_unmerge(&inner, chain->step, 0, (Value[]){rows, groups, columns, steps, width}, 5, -1);
        chain_merge(&inner, (int[]){2, 4}, 2);
        chain_merge(&inner, (int[]){1, 0, 3}, 3);
    } else {
        chain_unmerge(&inner, chain->step, 0, (Value[]){columns, rows, steps, width}, 4, -1);
        chain_merge(&inner, (int[]){0, 3}, 2);
        chain_merge(&inner, (int[]){1, 2}, 2);
        chain_permute(&inner, (int[]){1, 0});
    }
    chain_end_compound(chain, &dim, 1, &inner);
}

static const struct {
    const char *name;
    void (*read)(Chain *chain);
    const char *fields[10];
} OPS[] = {
    {"pass_through", read_pass_through, {"op", "dim"}},
    {"permute", read_permute, {"op", "order"}},
    {"pad", read_pad, {"op", "dim", "left", "right", "multiple", "mode"}},
    {"left_pad", read_pad, {"op", "dim", "left"}},
    {"right_pad", read_pad, {"op", "dim", "right"}},
    {"embed", read_embed, {"op", "dim", "lengths", "coefficients", "offset", "mask"}},
    {"merge", read_merge, {"op", "dims"}},
    {"unmerge", read_unmerge, {"op", "dim", "lengths"}},
    {"freeze", read_freeze, {"op", "dim", "index"}},
    {"insert", read_insert, {"op", "dim", "length"}},
    {"vectorize", read_vectorize, {"op", "dim", "size"}},
    {"slice", read_slice, {"op", "dim", "begin", "end", "step"}},
    {"modulo", read_modulo, {"op", "dim", "length", "modulus"}},
    {"xor", read_xor, {"op", "dims", "modulo", "mask"}},
    {"flip", read_flip, {"op", "dim"}},
    {"roll", read_roll, {"op", "dim", "shift"}},
    {"gather", read_gather, {"op", "dim", "table", "table_dtype", "length"}},
    {"conv_bwd_data",
     read_conv_bwd_data,
     {"op", "dims", "tilde_begin", "tilde_slice", "dot_slice", "ratio", "k0", "m", "k1"}},
    {"fragment", read_fragment, {"op", "dim", "rows", "columns", "steps", "width", "interleave"}},
    {"rearrange", chain_read_rearrange, {"op", "pattern", "lengths"}},
};
enum { OP_NAME_COUNT = sizeof OPS / sizeof *OPS };

void chain_read(Chain *chain, const Field *field) {
    int count = field_list(field, MAX_TRANSFORMS, "transforms");
    if (count == 0)
        return;
    const char *names[OP_NAME_COUNT + 1] = {0};
    for (int i = 0; i < OP_NAME_COUNT; i++)
        names[i] = OPS[i].name;
    field_echo(field, "[");
    for (int i = 0; i < count; i++) {
        Field step = field_item(field, i), op_field = field_member(&step, "op");
        field_object(&step, NULL);
        int op = field_choice(&op_field, names);
        field_object(&step, OPS[op].fields);
        field_echo(&step, "{");
        field_echo_name(&op_field, names[op]);
        chain->step = &step;
        chain->name = names[op];
        OPS[op].read(chain);
        chain->step = NULL;
        field_echo_end(&step, "}");
    }
    field_echo_end(field, "]");
}
