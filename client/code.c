#include "client/code.h"

#include "client/status.h"
#include "protocol/program/run.h"

#include <stdlib.h>
#include <string.h>

bool code_bind(const Code *code, const weft_value *values, Binding *binding, Error *error) {
    const Launch *launch = &code->launch;
    int64_t inputs[MAX_VARIABLES], results[launch->program->instr_count]; // at most MAX_LAUNCH_INSTRS
    for (int i = 0; values && i < launch->program->variable_count; i++)
        inputs[i] = values[code->variables[i]].i;
    if (!program_run(launch->program, inputs, results, error))
        return false;
    bool writes = false;
    for (int i = 0; i < launch->buffer_count; i++) {
        binding->bytes[i] = results[launch->buffers[i].bytes];
        writes = writes || (launch->buffers[i].written && binding->bytes[i] > 0);
    }
    launch_pack_scalars(launch, results, binding->arguments);
    int64_t grid = writes ? results[launch->grid] : 0;
    binding->grid = (unsigned)grid;
    return (grid >= 0 && grid <= INT32_MAX) ||
           fail(error, ERROR_INTERNAL, NULL, "the kernel asks for a grid of %lld blocks", (long long)grid);
}

typedef struct {
    Code *code;
    const weft_layout *layout;
    const char *key, *plan;
} Adoption;

static bool same_buffers(const Launch *launch, const Request *request) {
    bool same = launch->buffer_count == request->buffer_count;
    for (int i = 0; same && i < launch->buffer_count; i++)
        same = strcmp(launch->buffers[i].name, request->buffers[i].name) == 0 &&
               launch->buffers[i].dtype == request->buffers[i].dtype &&
               launch->buffers[i].has_parts == request->buffers[i].has_parts;
    return same;
}

static void adopt(void *context) {
    const Adoption *adoption = context;
    Code *code = adoption->code;
    const Launch *launch = &code->launch;
    Arena *arena = &code->arena;
    code->key = arena_printf(arena, "%s", adoption->key);
    code->plan = arena_printf(arena, "%s", adoption->plan);
    bool matches = same_buffers(launch, &adoption->layout->request);
    code->variables = ARENA_NEW(arena, int, launch->program->variable_count);
    for (int i = 0; i < launch->program->variable_count; i++) {
        code->variables[i] = weft_variable_find(adoption->layout, launch->program->variables[i].name);
        matches = matches && code->variables[i] >= 0;
    }
    if (!matches)
        arena_fail(arena, ERROR_PROTOCOL, NULL, "the daemon's kernel has other parameters than the request");
    int count = launch->buffer_count + launch->scalar_count;
    code->offsets = ARENA_NEW(arena, int, count + 1);
    for (int i = 0; i <= count; i++)
        code->offsets[i] = launch_argument_offset(launch, i);
    code->fixed.bytes = ARENA_NEW(arena, int64_t, launch->buffer_count);
    code->fixed.arguments = ARENA_NEW(arena, char, code->offsets[count]);
}

static bool read_reply(WireMessage *reply, const weft_layout *layout, Code *code, Error *error) {
    Adoption adoption = {.code = code, .layout = layout};
    code->cached = json_is_true(json_object_get(reply->json, "cached"));
    code->tuned = json_is_true(json_object_get(reply->json, "tuned"));
    code->image = reply->data;
    code->size = reply->data_size;
    reply->data = NULL;
    if (!code->size)
        return fail(error, ERROR_PROTOCOL, NULL, "the daemon's reply has no code");
    return service_reply_text(reply, "key", &adoption.key, error) &&
           service_reply_text(reply, "plan", &adoption.plan, error) &&
           launch_from_json(&code->arena, json_object_get(reply->json, "launch"), &code->launch, error) &&
           arena_run(&code->arena, adopt, &adoption, error) &&
           (code->launch.program->variable_count > 0 || code_bind(code, NULL, &code->fixed, error));
}

static json_t *compile_fields(const weft_options *options, const Device *device) {
    json_t *fields = service_target_fields(options, device);
    return device->version ? service_with(fields, "runtime", json_integer(device->version)) : fields;
}

bool code_fetch(const weft_options *options, const Device *device, const char *json,
                const weft_layout *layout, Code **result, Error *error) {
    *result = NULL;
    json_t *fields = compile_fields(options, device);
    if (options->flags & WEFT_CACHE_ONLY)
        fields = service_with(fields, "cache_only", json_true());
    WireMessage reply;
    if (!service_ask_compiler(options, device, "compile", fields, json, &reply, error))
        return false;
    Code *code = calloc(1, sizeof *code);
    bool ok = code ? read_reply(&reply, layout, code, error) : status_no_memory(error);
    wire_message_free(&reply);
    if (ok)
        *result = code;
    else
        code_free(code);
    return ok;
}

bool code_prefetch(const weft_options *options, const Device *device, const char *json, bool wait,
                   bool *cached, Error *error) {
    WireMessage reply;
    json_t *fields = service_with(compile_fields(options, device), "wait", json_boolean(wait));
    if (!service_ask_compiler(options, device, "prefetch", fields, json, &reply, error))
        return false;
    *cached = json_is_true(json_object_get(reply.json, "cached"));
    wire_message_free(&reply);
    return true;
}

bool code_describe(const weft_options *options, const Device *device, const char *json, weft_text_kind kind,
                   char **text, Error *error) {
    if ((unsigned)kind > WEFT_TEXT_INDEX_FUNCTION)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL, "there is no text of kind %d", (int)kind);
    json_t *fields = service_target_fields(options, device);
    if (kind == WEFT_TEXT_INDEX_FUNCTION)
        fields = service_with(fields, "index_function", json_true());
    bool explains = kind == WEFT_TEXT_EXPLANATION;
    WireMessage reply;
    if (!service_ask(options, explains ? "explain" : "source", fields, json, &reply, error))
        return false;
    const char *answer;
    bool ok = service_reply_text(&reply, explains ? "text" : "source", &answer, error);
    *text = ok ? strdup(answer) : NULL;
    wire_message_free(&reply);
    return ok && (*text || status_no_memory(error));
}

void code_free(Code *code) {
    if (!code)
        return;
    arena_free(&code->arena);
    free(code->image);
    free(code);
}
