// Reading a launch description. It comes from another process or from a file, so every index is checked.
// Fields that this version does not know are ignored: a change that matters raises the version.
#include "protocol/launch/launch.h"
#include "protocol/launch/steps.h"
#include "protocol/request/field.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_BLOCK = 1024 };

static int64_t integer_at(const Field *object, const char *key, int64_t least, int64_t most) {
    Field field = field_member(object, key);
    return field_integer(&field, least, most);
}

static bool boolean_at(const Field *object, const char *key) {
    Field field = field_member(object, key);
    return field_boolean(&field);
}

static const char *text_at(const Field *object, const char *key, const char *(*read)(const Field *)) {
    Field field = field_member(object, key);
    const char *text = read(&field);
    return arena_copy(object->reader->arena, text, strlen(text) + 1, 1);
}

static bool is_second_choice(const Field *object, const char *key, const char *first, const char *second) {
    Field field = field_member(object, key);
    return field_choice(&field, (const char *const[]){first, second, NULL});
}

static void read_variables(const Field *list, Program *program) {
    program->variable_count = field_list(list, MAX_VARIABLES, "variables");
    program->variables = ARENA_NEW(program->arena, Variable, program->variable_count);
    for (int i = 0; i < program->variable_count; i++) {
        Field item = field_item(list, i);
        Variable *variable = &program->variables[i];
        variable->name = text_at(&item, "name", field_identifier);
        variable->is_float = is_second_choice(&item, "type", "int", "float");
        variable->multiple = 1;
        if (variable->is_float)
            continue;
        variable->min = integer_at(&item, "min", INT64_MIN, INT64_MAX);
        variable->max = integer_at(&item, "max", variable->min, INT64_MAX);
        variable->multiple = integer_at(&item, "multiple", 1, INT64_MAX);
    }
}

static Value read_step_index(const Field *field) {
    return (Value)field_integer(field, 0, field->reader->program->instr_count - 1);
}

static void read_steps(const Field *list, Program *program) {
    for (int i = 0, count = field_list(list, MAX_LAUNCH_INSTRS, "steps"); i < count; i++) {
        Field step = field_item(list, i), name = field_item(&step, 0);
        Field a = field_item(&step, 1), b = field_item(&step, 2);
        Instr instr = {(InstrOp)field_choice(&name, LAUNCH_STEP_NAMES), .low = INT64_MIN, .high = INT64_MAX,
                       .multiple = 1};
        if (instr.op == INSTR_CONST) {
            instr.low = instr.high = instr.number = field_integer(&a, INT64_MIN, INT64_MAX);
        } else if (instr.op == INSTR_VAR) {
            instr.number = field_integer(&a, 0, program->variable_count - 1);
        } else {
            instr.a = read_step_index(&a);
            instr.b = read_step_index(&b);
        }
        *ARENA_PUSH(program->arena, program->instrs, program->instr_count) = instr;
    }
}

static void read_guards(const Field *list, Program *program) {
    for (int i = 0, count = field_list(list, MAX_LAUNCH_INSTRS, "guards"); i < count; i++) {
        Field item = field_item(list, i), holds = field_member(&item, "holds");
        Field details = field_member(&item, "details");
        Guard *guard = ARENA_PUSH(program->arena, program->guards, program->guard_count);
        guard->holds = read_step_index(&holds);
        guard->path = text_at(&item, "path", field_string);
        guard->message = text_at(&item, "message", field_string);
        guard->detail_count = field_list(&details, GUARD_DETAILS, "details");
        for (int k = 0; k < guard->detail_count; k++) {
            Field detail = field_item(&details, k);
            guard->details[k] = read_step_index(&detail);
        }
    }
}

// With variables an output is the index of a step; without them it is the number itself.
static Value read_output(const Field *field, int64_t least, int64_t most) {
    Program *program = field->reader->program;
    return program->variable_count ? read_step_index(field)
                                   : program_const(program, field_integer(field, least, most));
}

static Buffer read_buffer(const Field *item, const Field *outputs) {
    Field dtype = field_member(item, "dtype"), sizes = field_member(outputs, "buffer_bytes");
    Field part_sizes = field_member(outputs, "part_bytes");
    Field size = field_item(&sizes, item->index), part_size = field_item(&part_sizes, item->index);
    Buffer buffer = {.name = text_at(item, "name", field_identifier)};
    buffer.dtype = field_dtype(&dtype);
    buffer.read = boolean_at(item, "read");
    buffer.written = boolean_at(item, "written");
    buffer.is_table = boolean_at(item, "table");
    buffer.is_record = field_read_boolean(item, "record", false);
    buffer.has_parts = field_read_boolean(item, "parts", false);
    buffer.bytes = read_output(&size, 0, MAX_VIEW_SIZE);
    if (buffer.has_parts)
        buffer.part_bytes = read_output(&part_size, 0, MAX_VIEW_SIZE);
    return buffer;
}

static void read_arguments(const Field *root, const Field *outputs, Launch *launch) {
    Field list = field_member(root, "arguments");
    Field sizes = field_member(outputs, "buffer_bytes"), numbers = field_member(outputs, "scalars");
    int count = field_list(&list, MAX_ARGUMENT_BYTES / 4, "arguments");
    launch->buffer_count = field_list(&sizes, MAX_BUFFERS, "buffers");
    launch->scalar_count = field_list(&numbers, MAX_ARGUMENT_BYTES / 4, "scalars");
    if (count != launch->buffer_count + launch->scalar_count)
        field_fail(&list, "does not match buffer_bytes and scalars");
    Buffer *buffers = ARENA_NEW(root->reader->arena, Buffer, launch->buffer_count);
    Scalar *scalars = ARENA_NEW(root->reader->arena, Scalar, launch->scalar_count);
    launch->buffers = buffers;
    launch->scalars = scalars;
    for (int i = 0; i < count; i++) {
        Field item = field_item(&list, i);
        int scalar = i - launch->buffer_count, size = (int)integer_at(&item, "size", scalar < 0 ? 8 : 4, 8);
        if (is_second_choice(&item, "kind", "buffer", "scalar") != (scalar >= 0) || size % 4 != 0)
            field_fail(&item, "expected the buffers first, and then scalars of 4 or 8 bytes");
        if (scalar < 0) {
            buffers[i] = read_buffer(&item, outputs);
        } else {
            Field number = field_item(&numbers, scalar);
            scalars[scalar] = (Scalar){read_output(&number, INT64_MIN, INT64_MAX), size};
        }
        int offset = launch_argument_offset(launch, i);
        integer_at(&item, "offset", offset, offset);
    }
    integer_at(root, "argument_bytes", launch_argument_offset(launch, count), MAX_ARGUMENT_BYTES);
}

typedef struct {
    Arena *arena;
    const json_t *json;
    Launch launch;
} Reading;

static void read_launch(void *context) {
    Reading *reading = context;
    Launch *launch = &reading->launch;
    Program *program = launch->program = ARENA_NEW(reading->arena, Program, 1);
    program->arena = reading->arena;
    Reader reader = {reading->arena, ERROR_PROTOCOL, .program = program};
    Field reply = {.reader = &reader}, root = {&reader, &reply, "launch", .json = reading->json};
    field_object(&root, NULL);
    int64_t version = integer_at(&root, "version", 1, INT64_MAX);
    if (version > LAUNCH_VERSION)
        field_fail(&root, "has version %" PRId64 ", but this weft reads up to version %d; upgrade it",
                   version, LAUNCH_VERSION);
    launch->entry = text_at(&root, "entry", field_identifier);
    launch->block = (int)integer_at(&root, "block", 1, MAX_BLOCK);
    Field variables = field_member(&root, "variables"), body = field_member(&root, "program");
    read_variables(&variables, program);
    const Field *outputs = program->variable_count ? &body : &root;
    if (program->variable_count) {
        Field steps = field_member(&body, "steps"), guards = field_member(&body, "guards");
        read_steps(&steps, program);
        read_guards(&guards, program);
    }
    Field grid = field_member(outputs, "grid");
    launch->grid = read_output(&grid, 0, INT32_MAX);
    read_arguments(&root, outputs, launch);
}

bool launch_from_json(Arena *arena, const json_t *json, Launch *launch, Error *error) {
    Reading reading = {arena, .json = json};
    if (!arena_run(arena, read_launch, &reading, error))
        return false;
    *launch = reading.launch;
    return true;
}
