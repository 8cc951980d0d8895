// Writing a launch description as JSON, and binding one to values. read.c reads it back.
#include "protocol/launch/launch.h"

#include "protocol/base/integers.h"
#include "protocol/launch/steps.h"
#include "protocol/program/run.h"
#include "protocol/request/field.h"

#include <inttypes.h>
#include <string.h>

int launch_argument_offset(const Launch *launch, int argument) {
    if (argument < launch->buffer_count)
        return 8 * argument;
    int offset = 8 * launch->buffer_count, scalar = argument - launch->buffer_count;
    for (int i = 0; i < scalar; i++)
        offset = (int)round_up(offset, launch->scalars[i].size) + launch->scalars[i].size;
    return scalar < launch->scalar_count ? (int)round_up(offset, launch->scalars[scalar].size) : offset;
}

void launch_pack_scalars(const Launch *launch, const int64_t *results, void *arguments) {
    int offset = 8 * launch->buffer_count;
    for (int i = 0; i < launch->scalar_count; i++) {
        const Scalar *scalar = &launch->scalars[i];
        offset += offset & (scalar->size - 1); // 4 or 0, without a division
        if (scalar->size == 4)
            memcpy((char *)arguments + offset, &results[scalar->value], 4);
        else
            memcpy((char *)arguments + offset, &results[scalar->value], 8);
        offset += scalar->size;
    }
}

int launch_argument_bytes(const Launch *launch) {
    return launch_argument_offset(launch, launch->buffer_count + launch->scalar_count);
}

static const char *comma(int index) {
    return index ? "," : "";
}

static const char *truth(bool value) {
    return value ? "true" : "false";
}

static void write_string(Text *out, const char *text) {
    text_append(out, "\"", 1);
    for (; *text; text++)
        if (*text == '"' || *text == '\\')
            text_printf(out, "\\%c", *text);
        else if ((unsigned char)*text < ' ')
            text_printf(out, "\\u%04x", *text);
        else
            text_append(out, text, 1);
    text_append(out, "\"", 1);
}

static void write_arguments(Text *out, const Launch *launch) {
    text_printf(out, "\"argument_bytes\":%d,\"arguments\":[", launch_argument_bytes(launch));
    for (int i = 0; i < launch->buffer_count; i++) {
        const Buffer *buffer = &launch->buffers[i];
        text_printf(out,
                    "%s{\"name\":\"%s\",\"kind\":\"buffer\",\"dtype\":\"%s\",\"offset\":%d,\"size\":8,"
                    "\"read\":%s,\"written\":%s,\"table\":%s%s%s}",
                    comma(i), buffer->name, DTYPES[buffer->dtype].name, launch_argument_offset(launch, i),
                    truth(buffer->read), truth(buffer->written), truth(buffer->is_table),
                    buffer->is_record ? ",\"record\":true" : "", buffer->has_parts ? ",\"parts\":true" : "");
    }
    for (int i = 0; i < launch->scalar_count; i++) {
        int size = launch->scalars[i].size, argument = launch->buffer_count + i;
        text_printf(
            out, "%s{\"name\":\"scalar%d\",\"kind\":\"scalar\",\"dtype\":\"%s\",\"offset\":%d,\"size\":%d}",
            comma(argument), i, size == 4 ? "u32" : "i64", launch_argument_offset(launch, argument), size);
    }
    text_printf(out, "]");
}

static void write_variables(Text *out, const Program *program) {
    text_printf(out, "\"variables\":[");
    for (int i = 0; i < program->variable_count; i++) {
        const Variable *variable = &program->variables[i];
        text_printf(out, "%s{\"name\":\"%s\",\"type\":", comma(i), variable->name);
        if (variable->is_float)
            text_printf(out, "\"float\"}");
        else
            text_printf(out, "\"int\",\"min\":%" PRId64 ",\"max\":%" PRId64 ",\"multiple\":%" PRId64 "}",
                        variable->min, variable->max, variable->multiple);
    }
    text_printf(out, "]");
}

static bool any_has_parts(const Launch *launch) {
    for (int i = 0; i < launch->buffer_count; i++)
        if (launch->buffers[i].has_parts)
            return true;
    return false;
}

// What a launch needs, each Value shown as its entry in `shown`: a result, or the index of a step.
static void write_outputs(Text *out, const Launch *launch, const int64_t *shown) {
    text_printf(out, "\"grid\":%" PRId64 ",\"buffer_bytes\":[", shown[launch->grid]);
    for (int i = 0; i < launch->buffer_count; i++)
        text_printf(out, "%s%" PRId64, comma(i), shown[launch->buffers[i].bytes]);
    if (any_has_parts(launch)) {
        text_printf(out, "],\"part_bytes\":[");
        for (int i = 0; i < launch->buffer_count; i++)
            if (launch->buffers[i].has_parts)
                text_printf(out, "%s%" PRId64, comma(i), shown[launch->buffers[i].part_bytes]);
            else
                text_printf(out, "%snull", comma(i));
    }
    text_printf(out, "],\"scalars\":[");
    for (int i = 0; i < launch->scalar_count; i++) {
        int64_t number = shown[launch->scalars[i].value];
        text_printf(out, "%s%" PRId64, comma(i), launch->scalars[i].size == 4 ? (uint32_t)number : number);
    }
    text_printf(out, "]");
}

static void write_binding(Text *out, const Launch *launch, const int64_t *values) {
    Error error;
    int64_t *results = ARENA_NEW(out->arena, int64_t, launch->program->instr_count);
    if (!program_run(launch->program, values, results, &error))
        arena_fail(out->arena, error.code, error.path, "%s", error.message);
    write_outputs(out, launch, results);
    unsigned char *arguments = ARENA_NEW(out->arena, unsigned char, launch_argument_bytes(launch));
    launch_pack_scalars(launch, results, arguments);
    text_printf(out, ",\"scalars_hex\":\"");
    for (int i = 8 * launch->buffer_count, end = launch_argument_bytes(launch); i < end; i++)
        text_printf(out, "%02x", arguments[i]);
    text_printf(out, "\"");
}

static bool *find_used(Arena *arena, const Launch *launch) {
    const Program *program = launch->program;
    bool *used = ARENA_NEW(arena, bool, program->instr_count);
    used[launch->grid] = true;
    for (int i = 0; i < launch->buffer_count; i++) {
        used[launch->buffers[i].bytes] = true;
        used[launch->buffers[i].part_bytes] |= launch->buffers[i].has_parts;
    }
    for (int i = 0; i < launch->scalar_count; i++)
        used[launch->scalars[i].value] = true;
    for (int at = 0; at < program->guard_count; at++) {
        const Guard *guard = &program->guards[at];
        used[guard->holds] = true;
        for (int i = 0; i < guard->detail_count; i++)
            used[guard->details[i]] = true;
    }
    program_mark_inputs(program, used);
    return used;
}

static int count_steps(Arena *arena, const Launch *launch) {
    if (launch->program->variable_count == 0)
        return 0;
    const bool *used = find_used(arena, launch);
    int count = 0;
    for (int i = 0; i < launch->program->instr_count; i++)
        count += used[i];
    return count;
}

bool launch_fits(Arena *arena, const Launch *launch) {
    return launch_argument_bytes(launch) <= MAX_ARGUMENT_BYTES &&
           count_steps(arena, launch) <= MAX_LAUNCH_INSTRS;
}

void launch_require_fit(Arena *arena, const Launch *launch) {
    if (launch_argument_bytes(launch) > MAX_ARGUMENT_BYTES)
        arena_fail(
            arena, ERROR_INVALID_REQUEST, "moves",
            "the kernel needs %d bytes of arguments, past the limit of %d: use fewer moves or variables",
            launch_argument_bytes(launch), MAX_ARGUMENT_BYTES);
    if (count_steps(arena, launch) > MAX_LAUNCH_INSTRS)
        arena_fail(
            arena, ERROR_INVALID_REQUEST, "vars",
            "the arithmetic on the variables is past the limit of %d steps a launch; split the request",
            MAX_LAUNCH_INSTRS);
}

static void write_guard(Text *out, const Guard *guard, const int64_t *step_of) {
    text_printf(out, "{\"holds\":%" PRId64 ",\"path\":", step_of[guard->holds]);
    write_string(out, guard->path);
    text_printf(out, ",\"message\":");
    write_string(out, guard->message);
    text_printf(out, ",\"details\":[");
    for (int i = 0; i < guard->detail_count; i++)
        text_printf(out, "%s%" PRId64, comma(i), step_of[guard->details[i]]);
    text_printf(out, "]}");
}

static void write_program(Text *out, const Launch *launch) {
    const Program *program = launch->program;
    const bool *used = find_used(out->arena, launch);
    int64_t *step_of = ARENA_NEW(out->arena, int64_t, program->instr_count);
    text_printf(out, "\"program\":{\"steps\":[");
    for (int i = 0, count = 0; i < program->instr_count; i++) {
        const Instr *instr = &program->instrs[i];
        if (!used[i])
            continue;
        text_printf(out, "%s[\"%s\",", comma(count), LAUNCH_STEP_NAMES[instr->op]);
        if (instr->op > INSTR_VAR)
            text_printf(out, "%" PRId64 ",%" PRId64 "]", step_of[instr->a], step_of[instr->b]);
        else
            text_printf(out, "%" PRId64 "]", instr->number);
        step_of[i] = count++;
    }
    text_printf(out, "],\"guards\":[");
    for (int i = 0; i < program->guard_count; i++) {
        text_printf(out, "%s", comma(i));
        write_guard(out, &program->guards[i], step_of);
    }
    text_printf(out, "],");
    write_outputs(out, launch, step_of);
    text_printf(out, "}");
}

typedef struct {
    Text out;
    const Launch *launch;
    const json_t *values;
} Writing;

static void write_launch(void *context) {
    Text *out = &((Writing *)context)->out;
    const Launch *launch = ((Writing *)context)->launch;
    launch_require_fit(out->arena, launch);
    text_printf(out, "{\"version\":%d,\"entry\":", LAUNCH_VERSION);
    write_string(out, launch->entry);
    text_printf(out, ",\"block\":%d,", launch->block);
    write_arguments(out, launch);
    text_printf(out, ",");
    write_variables(out, launch->program);
    text_printf(out, ",");
    if (launch->program->variable_count > 0)
        write_program(out, launch);
    else
        write_binding(out, launch, NULL);
    text_printf(out, "}");
}

bool launch_to_json(Arena *arena, const Launch *launch, const char **json, Error *error) {
    Writing writing = {{.arena = arena}, .launch = launch};
    bool ok = arena_run(arena, write_launch, &writing, error);
    *json = ok ? writing.out.data : NULL;
    return ok;
}

static NamedValue read_named_value(const Field *field) {
    NamedValue value = {field->key, json_is_real(field->json), json_integer_value(field->json),
                        json_real_value(field->json)};
    Error error;
    if (json_is_string(field->json) && !named_value_parse(field->key, field_string(field), &value, &error))
        arena_fail(field->reader->arena, error.code, error.path, "%s", error.message);
    if (!json_is_string(field->json) && !json_is_number(field->json))
        field_fail(field, "expected a number, or a string that spells one");
    return value;
}

static void bind_values(void *context) {
    Writing *writing = context;
    Arena *arena = writing->out.arena;
    Reader reader = {arena, .code = ERROR_INVALID_REQUEST};
    Field root = {.reader = &reader}, given = {&reader, &root, "values", .json = writing->values};
    if (given.json)
        field_object(&given, NULL);
    // One more than the limit is sure to include an unknown name.
    NamedValue named[MAX_VARIABLES + 1];
    int count = 0;
    json_t *object = (json_t *)writing->values;
    for (void *at = json_object_iter(object); at && count <= MAX_VARIABLES;
         at = json_object_iter_next(object, at)) {
        Field field = field_member(&given, json_object_iter_key(at));
        named[count++] = read_named_value(&field);
    }
    int64_t values[MAX_VARIABLES];
    Error error;
    if (!program_name_values(writing->launch->program, named, count, values, &error))
        arena_fail(arena, error.code, error.path, "%s", error.message);
    text_printf(&writing->out, "{");
    write_binding(&writing->out, writing->launch, values);
    text_printf(&writing->out, "}");
}

bool launch_bind(Arena *arena, const Launch *launch, const json_t *values, const char **json, Error *error) {
    Writing writing = {{.arena = arena}, launch, values};
    bool ok = arena_run(arena, bind_values, &writing, error);
    *json = ok ? writing.out.data : NULL;
    return ok;
}
