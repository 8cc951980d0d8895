#include "protocol/request/view.h"

#include "protocol/request/buffer.h"
#include "protocol/request/chain.h"
#include "protocol/request/constant.h"

#include <string.h>

// Those that only a formula's view has come first.
static const char *const FIELDS[] = {"parts",   "pad_value",    "buffer", "dtype", "shape",
                                     "strides", "column_major", "offset", "chain", NULL};
enum { FIRST_COMMON_FIELD = 2 };

static bool same_values(const Value *a, const Value *b, int count) {
    return count == 0 || memcmp(a, b, (size_t)count * sizeof *a) == 0;
}

static Shape read_shape(const Field *field, const View *like) {
    if (like && !field->json)
        return like->shape;
    Shape shape;
    shape.lengths = field_values(field, &shape.rank);
    for (int i = 0; i < shape.rank; i++) {
        Field item = field_item(field, i);
        chain_require_length(&item, shape.lengths[i]);
    }
    if (!like || like->shape.rank != shape.rank ||
        !same_values(like->shape.lengths, shape.lengths, shape.rank))
        field_echo_values(field, shape.lengths, shape.rank);
    return shape;
}

static const Value *column_major_strides(Program *program, Shape shape) {
    Value *strides = ARENA_NEW(program->arena, Value, shape.rank);
    for (int i = 0; i < shape.rank; i++)
        strides[i] = i ? value_mul(program, strides[i - 1], shape.lengths[i - 1]) : program_const(program, 1);
    return strides;
}

// Reads the strides and the offset, and works out how much of the buffer they reach.
static void read_placement(const Field *field, View *view, Value elements) {
    Program *program = field->reader->program;
    Field shape = field_member(field, "shape"), strides = field_member(field, "strides");
    Field offset = field_member(field, "offset");
    int rank = view->memory.rank, count = rank;
    const Value *packed = view->is_column_major ? column_major_strides(program, view->memory)
                                                : chain_packed_strides(program, view->memory.lengths, rank);
    view->strides = strides.json ? field_values(&strides, &count) : packed;
    if (count != rank)
        field_fail(&strides, "has %d entries, but the shape has %d dimensions", count, rank);
    Value zero = program_const(program, 0), down = zero, span = elements;
    if (!same_values(view->strides, packed, rank)) {
        field_echo_values(&strides, view->strides, rank);
        Reach reach = value_reach(program, view->memory.lengths, view->strides, rank);
        down = reach.down;
        span = value_plus(program, reach.up, 1);
    }
    view->offset = field_read_value(&offset, zero);
    Value least = value_add(program, view->offset, down), starts_inside = value_at_least(program, least, 0);
    field_require(down == zero || view->offset != zero ? &offset : &strides,
                  value_or(program, starts_inside, value_at_most(program, elements, 0)), &least,
                  "the view reaches element {}, below the start of its buffer; raise its offset");
    view->extent = value_add(program, view->offset, span);
    if (view->extent != elements)
        view->extent = value_mul(program, view->extent, value_at_least(program, elements, 1));
    field_require(&shape, value_at_most(program, view->extent, MAX_VIEW_SIZE / DTYPES[view->dtype].size),
                  NULL, "with its strides and offset, the view is past the limit of 2^62 elements or bytes");
}

static Value *prepend(Arena *arena, Value first, const Value *values, int count) {
    Value *longer = ARENA_NEW(arena, Value, count + 1);
    longer[0] = first;
    for (int i = 0; i < count; i++)
        longer[i + 1] = values[i];
    return longer;
}

// Puts the parts before the dimensions that lie within one.
static void read_parts(const Field *field, View *view) {
    Program *program = field->reader->program;
    Value count = field_read_value(field, FIELD_REQUIRED);
    chain_require_length(field, count);
    field_require(field, value_at_most(program, count, MAX_VIEW_SIZE / ADDRESS_BYTES), NULL,
                  "the addresses are past the limit of 2^62 bytes");
    int rank = view->memory.rank;
    if (rank == MAX_RANK)
        field_fail(field, "adds a dimension past the limit of %d dimensions", MAX_RANK);
    view->has_parts = true;
    view->memory = (Shape){rank + 1, prepend(program->arena, count, view->memory.lengths, rank)};
    view->strides = prepend(program->arena, program_const(program, 0), view->strides, rank);
}

// All but the braces around it.
static View read_members(Request *request, const Field *field, const View *like) {
    Field buffer = field_member(field, "buffer"), dtype = field_member(field, "dtype");
    Field shape = field_member(field, "shape"), steps = field_member(field, "chain");
    Field parts = field_member(field, "parts");
    View view = {.path = field_path(field)};
    const char *name = buffer.json ? field_identifier(&buffer) : field->key;
    if (strcmp(name, field->key) != 0)
        field_echo_name(&buffer, name);
    view.dtype = like && !dtype.json ? like->dtype : field_dtype(&dtype);
    if (!like || view.dtype != like->dtype)
        field_echo_name(&dtype, DTYPES[view.dtype].name);
    view.memory = read_shape(&shape, like);
    view.has_strides = json_object_get(field->json, "strides");
    view.states_order = json_object_get(field->json, "column_major") || (like && like->states_order);
    view.is_column_major = field_read_boolean(field, "column_major", like && like->is_column_major);
    Chain chain = {request, request->program, view.dtype, .shape = view.memory};
    read_placement(field, &view, chain_require_size(&chain, &shape));
    if (parts.json) {
        read_parts(&parts, &view);
        chain.shape = view.memory;
        chain_require_size(&chain, &parts);
    }
    view.buffer = buffer_for_view(request, field, name, &view);
    if (steps.json)
        chain_read(&chain, &steps);
    view.chain = chain.transforms;
    view.transform_count = chain.count;
    view.shape = chain.shape;
    return view;
}

View view_read(Request *request, const Field *field, const View *like) {
    Field parts = field_member(field, "parts");
    if (parts.json)
        field_fail(&parts, "belongs to a formula's view; write this move as a formula");
    if (field->json || !like)
        field_object(field, FIELDS + FIRST_COMMON_FIELD);
    field_echo(field, "{");
    View view = read_members(request, field, like);
    field_echo_end(field, "}");
    return view;
}

View view_read_for_formula(Request *request, const Field *field, Value *pad_bits) {
    field_object(field, FIELDS);
    field_echo(field, "{");
    View view = read_members(request, field, NULL);
    Field pad_value = field_member(field, "pad_value");
    *pad_bits =
        pad_value.json ? constant_read(&pad_value, view.dtype, true) : program_const(request->program, 0);
    field_echo_end(field, "}");
    return view;
}
