// Reading a request: its variables, and its moves as far as they are copies and fills.
#include "protocol/request/parse.h"

#include "protocol/base/integers.h"
#include "protocol/base/spelling.h"
#include "protocol/program/program.h"
#include "protocol/request/constant.h"
#include "protocol/request/formula.h"
#include "protocol/request/graph.h"
#include "protocol/request/view.h"

#include <inttypes.h>
#include <string.h>

static void read_variable(const Field *field, Variable *variable) {
    if (!spelling_is_identifier(variable->name) || strcmp(variable->name, "inf") == 0 ||
        strcmp(variable->name, "nan") == 0)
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
        Field multiple = field_member(field, "multiple");
        if (ceil_div(variable->min, variable->multiple) > floor_div(variable->max, variable->multiple))
            field_fail(&multiple, "no value from %" PRId64 " to %" PRId64 " is a multiple of %" PRId64,
                       variable->min, variable->max, variable->multiple);
    }
    Field typical = field_member(field, "typical");
    variable->has_typical = typical.json;
    if (variable->has_typical) {
        variable->typical = field_integer(&typical, variable->min, variable->max);
        field_echo_integer(&typical, variable->typical);
    }
    field_echo_end(field, "}");
}

static void read_variables(const Field *field, Program *program) {
    const char **names = field_sorted_keys(field, MAX_VARIABLES, "variables", &program->variable_count);
    if (program->variable_count == 0)
        return;
    program->variables = ARENA_NEW(program->arena, Variable, program->variable_count);
    field_echo(field, "{");
    for (int i = 0; i < program->variable_count; i++) {
        Field declaration = field_member(field, names[i]);
        program->variables[i].name = names[i];
        read_variable(&declaration, &program->variables[i]);
    }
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
    move->src = view_read(request, &src, NULL);
    request->buffers[move->src.buffer].read = true;
    move->scale_kind = !scale.json ? SCALE_NONE : json_is_object(scale.json) ? SCALE_VIEW : SCALE_NUMBER;
    if (move->scale_kind == SCALE_VIEW) {
        move->scale = view_read(request, &scale, NULL);
        request->buffers[move->scale.buffer].read = true;
        move->scale_dtype = move->scale.dtype;
    }
    move->dst = view_read(request, &dst, &move->src);
    require_same_shape(&dst, move->dst.shape, move->src.shape, "src");
    if (move->scale_kind == SCALE_VIEW)
        require_same_shape(&scale, move->scale.shape, move->src.shape, "src and dst");
    move->value_bits = move->scale_bits = program_const(request->program, 0);
    if (move->scale_kind == SCALE_NUMBER) {
        move->scale_dtype =
            move->src.dtype == DTYPE_F64 || move->dst.dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
        move->scale_bits = constant_read(&scale, move->scale_dtype, false);
    }
    if (pad_value.json)
        move->value_bits = constant_read(&pad_value, move->dst.dtype, true);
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
    move->dst = view_read(request, &dst, NULL);
    move->value_bits = constant_read(&value, move->dst.dtype, false);
}

// A request's own fields, then a formula's, then a fill's, then those that only a copy has.
static const char *const FIELDS[] = {
    "name",  "vars", "skew",      "assume_disjoint", "moves",    "formula", "axes", "views", "dst",
    "value", "src",  "pad_value", "scale",           "scale_op", "round",   "mode", NULL};
enum { FIRST_MOVE_FIELD = 5, FIRST_FILL_FIELD = 8, FIRST_COPY_FIELD = 10 };

static void refuse_fields(const Field *object, const char *const *keys, const char *reason) {
    for (; *keys; keys++) {
        Field field = field_member(object, *keys);
        if (field.json)
            field_fail(&field, "%s", reason);
    }
}

static void read_move(Request *request, const Field *field, Move *move) {
    Field src = field_member(field, "src"), formula = field_member(field, "formula");
    move->path = field->parent ? arena_printf(field->reader->arena, "%s.", field_path(field)) : "";
    if (formula.json) {
        refuse_fields(field, FIELDS + FIRST_FILL_FIELD,
                      "belongs to a copy or a fill, but this move has a formula");
        move->is_formula = true;
        move->graph = formula_read(request, field);
        return;
    }
    refuse_fields(field, (const char *const[]){"views", "axes", NULL},
                  "belongs to a formula, but this move has no \"formula\"");
    if (src.json) {
        refuse_fields(field, (const char *const[]){"value", NULL},
                      "belongs to a fill, but this move has a src; did you mean \"pad_value\"?");
        read_copy(request, field, move);
    } else if (json_object_get(field->json, "value")) {
        refuse_fields(field, FIELDS + FIRST_COPY_FIELD, "belongs to a copy; a fill has only dst and value");
        read_fill(request, field, move);
    } else {
        field_fail(&src, "a move needs either src, to copy, or dst and value, to fill, or a formula");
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
        if (buffer->skew % buffer_alignment(buffer))
            field_fail(&skew, "counts bytes, and a pointer to %s is a multiple of %d",
                       buffer->has_parts ? "addresses" : DTYPES[buffer->dtype].name,
                       buffer_alignment(buffer));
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
    request->assume_disjoint = field_read_boolean(&root, "assume_disjoint", false);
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
    bool has_formula = false;
    for (int i = 0; i < reading.request.move_count; i++)
        has_formula |= reading.request.moves[i].is_formula;
    return !has_formula || text.size <= MAX_REQUEST_BYTES ||
           fail(error, ERROR_INVALID_REQUEST, NULL,
                "with spaces around its operators, the request is past the limit of 1 MiB");
}
