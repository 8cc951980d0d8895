// Reading a request: its variables, its moves and their views. transform.c reads the chains.
#include "protocol/request/parse.h"

#include "protocol/base/spelling.h"
#include "protocol/element/number.h"
#include "protocol/program/program.h"
#include "protocol/request/chain.h"
#include "protocol/request/graph.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const SPECIAL_NAMES[] = {"inf", "-inf", "nan", NULL};
static const double SPECIAL_NUMBERS[] = {INFINITY, -INFINITY, NAN};

static void read_variable(const Field *field, Variable *variable) {
    if (!spelling_is_identifier(variable->name) || spelling_find(variable->name, SPECIAL_NAMES) >= 0)
        field_fail(field, "a variable's name has the form [A-Za-z_][A-Za-z0-9_]*, and is not inf or nan");
    field_object(field, (const char *const[]){"type", "min", "max", "multiple", "typical", NULL});
    field_echo(field, "{");
    variable->is_float = field_read_choice(field, "type", (const char *const[]){"int", "float", NULL});
    variable->multiple = 1;
    if (variable->is_float && json_object_size(field->json) > 1)
        field_fail(field, "a float variable takes no min, max, multiple or typical");
    if (!variable->is_float) {
        variable->min = field_read_integer(field, "min", INT64_MIN, 0);
        variable->max = field_read_integer(field, "max", variable->min, FIELD_REQUIRED);
        variable->multiple = field_read_integer(field, "multiple", 1, 1);
    }
    Field typical = field_member(field, "typical");
    variable->has_typical = typical.json;
    if (variable->has_typical) {
        variable->typical = field_integer(&typical, variable->min, variable->max);
        field_echo_integer(&typical, variable->typical);
    }
    field_echo_end(field, "}");
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const Variable *)a)->name, ((const Variable *)b)->name);
}

static void read_variables(const Field *field, Program *program) {
    field_object(field, NULL);
    size_t count = json_object_size(field->json);
    if (count > MAX_VARIABLES)
        field_fail(field, "has %zu variables, past the limit of %d variables", count, MAX_VARIABLES);
    if (count == 0)
        return;
    program->variables = ARENA_NEW(program->arena, Variable, count);
    json_t *object = (json_t *)field->json;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        program->variables[program->variable_count++].name =
            arena_printf(program->arena, "%s", json_object_iter_key(at));
    qsort(program->variables, count, sizeof(Variable), by_name);
    field_echo(field, "{");
    for (size_t i = 0; i < count; i++) {
        Field declaration = field_member(field, program->variables[i].name);
        read_variable(&declaration, &program->variables[i]);
    }
    field_echo_end(field, "}");
}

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

// Reads the strides and the offset, and works out how much of the buffer they reach.
static void read_placement(const Field *field, View *view, Value elements) {
    Program *program = field->reader->program;
    Field shape = field_member(field, "shape"), strides = field_member(field, "strides");
    Field offset = field_member(field, "offset");
    int rank = view->memory.rank, count = rank;
    const Value *packed = chain_packed_strides(program, view->memory.lengths, rank);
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

// A copy's destination takes its defaults from `like`, the source.
static void read_view(Request *request, const Field *field, const View *like, View *view) {
    if (field->json || !like)
        field_object(field,
                     (const char *const[]){"buffer", "dtype", "shape", "strides", "offset", "chain", NULL});
    Field buffer = field_member(field, "buffer"), dtype = field_member(field, "dtype");
    Field shape = field_member(field, "shape"), steps = field_member(field, "chain");
    field_echo(field, "{");
    view->path = field_path(field);
    const char *name = buffer.json ? field_identifier(&buffer) : field->key;
    if (strcmp(name, field->key) != 0)
        field_echo_name(&buffer, name);
    view->dtype = like && !dtype.json ? like->dtype : field_dtype(&dtype);
    if (!like || view->dtype != like->dtype)
        field_echo_name(&dtype, DTYPES[view->dtype].name);
    view->memory = read_shape(&shape, like);
    Chain chain = {request, request->program, view->dtype, .shape = view->memory};
    read_placement(field, view, chain_require_size(&chain, &shape));
    view->buffer = chain_use_buffer(request, &dtype, name, view->dtype, view->extent);
    if (steps.json)
        chain_read(&chain, &steps);
    view->chain = chain.transforms;
    view->transform_count = chain.count;
    view->shape = chain.shape;
    field_echo_end(field, "}");
}

static void require_same_shape(const Field *field, Shape shape, Shape wanted, const char *others) {
    if (shape.rank != wanted.rank)
        field_fail(field, "its final shape has %d dimensions, but that of %s has %d", shape.rank, others,
                   wanted.rank);
    for (int i = 0; i < shape.rank; i++)
        field_require(field, value_eq(field->reader->program, shape.lengths[i], wanted.lengths[i]),
                      (Value[]){shape.lengths[i], wanted.lengths[i]},
                      "dimension %d of its final shape has length {}, but that of %s has length {}", i,
                      others);
}

static Value encode_integer(const Field *field, Value number, Dtype dtype) {
    Program *program = field->reader->program;
    if (dtype_is_integer(dtype)) {
        int64_t least, greatest;
        number_int_range(dtype, &least, &greatest);
        Value high_enough = value_at_least(program, number, least);
        field_require(field, value_and(program, high_enough, value_at_most(program, number, greatest)),
                      &number, "%s cannot hold {}", DTYPES[dtype].name);
    }
    return program_op(program, INSTR_ENCODE_INT, number, program_const(program, dtype));
}

static Value read_variable_element(const Field *field, Dtype dtype) {
    Program *program = field->reader->program;
    int variable = field_variable(field);
    Value number = program_var(program, variable), type = program_const(program, dtype);
    field_echo_value(field, number);
    if (!program->variables[variable].is_float)
        return encode_integer(field, number, dtype);
    if (dtype_is_integer(dtype))
        field_require(field, program_op(program, INSTR_FLOAT_FITS, number, type), NULL,
                      "%s cannot hold the value of %s exactly", DTYPES[dtype].name,
                      spelling_show(program->variables[variable].name).text);
    return program_op(program, INSTR_ENCODE_FLOAT, number, type);
}

// Spelled by jansson, because printf would follow the locale's decimal point.
static void echo_real(const Field *field) {
    char digits[40] = {0};
    if (field->reader->echo && json_dumpb(field->json, digits, sizeof digits - 1, JSON_ENCODE_ANY) == 0)
        arena_fail(field->reader->arena, ERROR_OUT_OF_MEMORY, NULL, "out of memory");
    field_echo(field, digits);
}

// A number, one of the special names or a variable, as the bits of an element.
static Value read_element(const Field *field, Dtype dtype, bool zero_is_default) {
    Program *program = field->reader->program;
    int special = json_is_string(field->json) ? spelling_find(field_string(field), SPECIAL_NAMES) : -1;
    if (json_is_string(field->json) && special < 0)
        return read_variable_element(field, dtype);
    if (special < 0 && !json_is_number(field->json))
        field_fail(field, "%s a number, \"inf\", \"-inf\", \"nan\" or a variable",
                   field->json ? "expected" : "this field is missing; it must be");
    double real = special >= 0 ? SPECIAL_NUMBERS[special] : json_number_value(field->json);
    if (json_is_integer(field->json) || (number_is_whole(real) && !(real == 0 && signbit(real)))) {
        Value number = field_value(field);
        if (real != 0 || !zero_is_default)
            field_echo_value(field, number);
        return encode_integer(field, number, dtype);
    }
    if (!number_float_fits(real, dtype))
        field_fail(field, "%s cannot hold %.15g exactly", DTYPES[dtype].name, real);
    if (special >= 0)
        field_echo_name(field, SPECIAL_NAMES[special]);
    else
        echo_real(field);
    return program_const(program, (int64_t)number_encode_float(real, dtype));
}

// An option with two choices. Where it has no effect it is checked, and then taken as the default.
static bool read_option(const Field *move, const char *key, const char *first, const char *second,
                        bool matters) {
    const char *const names[] = {first, second, NULL};
    Field field = field_member(move, key);
    if (field.json && !matters)
        field_choice(&field, names);
    return matters && field_read_choice(move, key, names);
}

static void check_types(const Field *field, const Move *move) {
    Field dst = field_member(field, "dst"), dtype = field_member(&dst, "dtype");
    Field scale = field_member(field, "scale"), mode = field_member(field, "mode");
    const DtypeInfo *from = &DTYPES[move->src.dtype], *to = &DTYPES[move->dst.dtype];
    if (from != to && (from->kind == KIND_COMPLEX || to->kind == KIND_COMPLEX))
        field_fail(&dtype, "%s cannot be converted to %s: complex types are only copied and filled",
                   from->name, to->name);
    if (scale.json && (to->kind == KIND_COMPLEX || DTYPES[move->scale_dtype].kind == KIND_COMPLEX))
        field_fail(&scale, "complex types are only copied and filled");
    if (move->add && to->atomics == ATOMIC_NONE)
        field_fail(&mode, "cannot add to %s, only to f64, f32, f16, bf16, i32, i64, u32 and u64", to->name);
}

static void read_copy(Request *request, const Field *field, Move *move) {
    Field src = field_member(field, "src"), dst = field_member(field, "dst");
    Field scale = field_member(field, "scale"), pad_value = field_member(field, "pad_value");
    read_view(request, &src, NULL, &move->src);
    request->buffers[move->src.buffer].read = true;
    move->scale_kind = !scale.json ? SCALE_NONE : json_is_object(scale.json) ? SCALE_VIEW : SCALE_NUMBER;
    if (move->scale_kind == SCALE_VIEW) {
        read_view(request, &scale, NULL, &move->scale);
        request->buffers[move->scale.buffer].read = true;
        move->scale_dtype = move->scale.dtype;
    }
    read_view(request, &dst, &move->src, &move->dst);
    require_same_shape(&dst, move->dst.shape, move->src.shape, "src");
    if (move->scale_kind == SCALE_VIEW)
        require_same_shape(&scale, move->scale.shape, move->src.shape, "src and dst");
    move->value_bits = move->scale_bits = program_const(request->program, 0);
    if (move->scale_kind == SCALE_NUMBER) {
        move->scale_dtype =
            move->src.dtype == DTYPE_F64 || move->dst.dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
        move->scale_bits = read_element(&scale, move->scale_dtype, false);
    }
    if (pad_value.json)
        move->value_bits = read_element(&pad_value, move->dst.dtype, true);
    bool rounds =
        dtype_is_integer(move->dst.dtype) && (scale.json || DTYPES[move->src.dtype].kind == KIND_FLOAT);
    move->scale_divides = read_option(field, "scale_op", "multiply", "divide", scale.json);
    move->round_nearest = read_option(field, "round", "trunc", "nearest", rounds);
    move->add = read_option(field, "mode", "set", "add", true);
    check_types(field, move);
}

static void read_fill(Request *request, const Field *field, Move *move) {
    Field dst = field_member(field, "dst"), value = field_member(field, "value");
    move->is_fill = true;
    read_view(request, &dst, NULL, &move->dst);
    move->value_bits = read_element(&value, move->dst.dtype, false);
}

// A request's own fields, then a fill's, then those that only a copy has.
static const char *const FIELDS[] = {"name",      "vars",  "skew",     "moves", "dst",  "value", "src",
                                     "pad_value", "scale", "scale_op", "round", "mode", NULL};
enum { FIRST_MOVE_FIELD = 4, FIRST_COPY_FIELD = 6 };

static void refuse_fields(const Field *object, const char *const *keys, const char *reason) {
    for (; *keys; keys++) {
        Field field = field_member(object, *keys);
        if (field.json)
            field_fail(&field, "%s", reason);
    }
}

static void read_move(Request *request, const Field *field, Move *move) {
    Field src = field_member(field, "src");
    if (src.json) {
        refuse_fields(field, (const char *const[]){"value", NULL},
                      "belongs to a fill, but this move has a src; did you mean \"pad_value\"?");
        read_copy(request, field, move);
    } else if (json_object_get(field->json, "value")) {
        refuse_fields(field, FIELDS + FIRST_COPY_FIELD, "belongs to a copy; a fill has only dst and value");
        read_fill(request, field, move);
    } else {
        field_fail(&src, "a move needs either src, to copy, or dst and value, to fill");
    }
    request->buffers[move->dst.buffer].written = true;
    move->graph = graph_of_move(request->program, move);
}

static void read_moves(Request *request, const Field *root) {
    Field list = field_member(root, "moves");
    request->move_count = list.json ? field_list(&list, MAX_MOVES, "moves") : 1;
    request->moves = ARENA_NEW(root->reader->arena, Move, request->move_count);
    if (!list.json) {
        read_move(request, root, request->moves);
        return;
    }
    refuse_fields(root, FIELDS + FIRST_MOVE_FIELD, "belongs to a move, but this request has a list of moves");
    if (request->move_count == 0)
        field_fail(&list, "must hold at least one move");
    field_echo(&list, "[");
    for (int i = 0; i < request->move_count; i++) {
        Field item = field_item(&list, i);
        field_object(&item, FIELDS + FIRST_MOVE_FIELD);
        field_echo(&item, "{");
        read_move(request, &item, &request->moves[i]);
        field_echo_end(&item, "}");
    }
    field_echo_end(&list, "]");
}

static void read_skews(Request *request, const Field *field) {
    const char *names[MAX_BUFFERS + 1] = {0};
    for (int i = 0; i < request->buffer_count; i++)
        names[i] = request->buffers[i].name;
    field_object(field, names);
    bool any = false;
    for (Buffer *buffer = request->buffers; buffer < request->buffers + request->buffer_count; buffer++) {
        Field skew = field_member(field, buffer->name);
        buffer->skew = skew.json ? (int)field_integer(&skew, 0, SKEW_PERIOD - 1) : 0;
        if (!buffer->skew)
            continue;
        if (buffer->skew % DTYPES[buffer->dtype].alignment)
            field_fail(&skew, "counts bytes, and a pointer to %s is a multiple of %d",
                       DTYPES[buffer->dtype].name, DTYPES[buffer->dtype].alignment);
        if (!any)
            field_echo(field, "{");
        any = true;
        field_echo_integer(&skew, buffer->skew);
    }
    if (any)
        field_echo_end(field, "}");
}

// Checks the limits on a document that came parsed. `bytes` adds up the least that its text can have taken.
static void measure(const Field *root, json_t *json, int depth, size_t *bytes) {
    *bytes += 1 + json_string_length(json);
    if (*bytes > MAX_REQUEST_BYTES)
        field_fail(root, "the request is past the limit of 1 MiB");
    if (depth > MAX_JSON_DEPTH && (json_is_array(json) || json_is_object(json)))
        field_fail(root, "the request is nested past the limit of %d levels", MAX_JSON_DEPTH);
    for (size_t i = 0; i < json_array_size(json); i++)
        measure(root, json_array_get(json, i), depth + 1, bytes);
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
        *bytes += strlen(json_object_iter_key(at));
        measure(root, json_object_iter_value(at), depth + 1, bytes);
    }
}

typedef struct {
    Reader reader;
    const json_t *json;
    Request request;
} Reading;

static void read_request(void *context) {
    Reading *reading = context;
    Arena *arena = reading->reader.arena;
    Request *request = &reading->request;
    request->program = reading->reader.program = ARENA_NEW(arena, Program, 1);
    request->program->arena = arena;
    program_const(request->program, 0); // so that a zeroed Value is valid
    Field root = {&reading->reader, .json = reading->json};
    Field name = field_member(&root, "name"), variables = field_member(&root, "vars");
    size_t bytes = 0;
    measure(&root, (json_t *)reading->json, 1, &bytes);
    if (!json_is_object(reading->json))
        field_fail(&root, "a request must be a JSON object");
    field_object(&root, FIELDS);
    if (name.json)
        request->name = arena_printf(arena, "%s", field_string(&name));
    field_echo(&root, "{");
    if (variables.json)
        read_variables(&variables, request->program);
    read_moves(request, &root);
    Field skews = field_member(&root, "skew");
    if (skews.json)
        read_skews(request, &skews);
    field_echo_end(&root, "}");
}

bool request_from_json(Arena *arena, const json_t *json, Request *request, Error *error) {
    Reading reading = {{arena, .code = ERROR_INVALID_REQUEST}, .json = json};
    if (!arena_run(arena, read_request, &reading, error))
        return false;
    *request = reading.request;
    return true;
}

bool request_from_text(Arena *arena, const char *text, size_t size, Request *request, Error *error) {
    json_t *json;
    if (!request_load_json(text, size, &json, error))
        return false;
    bool ok = request_from_json(arena, json, request, error);
    json_decref(json);
    return ok;
}

bool request_canonical(Arena *arena, const json_t *json, const char **canonical, Error *error) {
    Text text = {.arena = arena};
    Reading reading = {{arena, .code = ERROR_INVALID_REQUEST, .echo = &text}, .json = json};
    if (!arena_run(arena, read_request, &reading, error))
        return false;
    *canonical = text.data;
    return true;
}
