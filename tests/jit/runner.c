#include "tests/jit/runner.h"

#include "protocol/program/run.h"
#include "protocol/request/parse.h"
#include "tests/compiler/toolchain.h"

#include <criterion/criterion.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 256, GUARD_BYTE = 0xA5 };

typedef struct {
    Trial *trial;
    JitOptions options;
    JitKernel kernel;
} Step;

void trial_call(Trial *trial, void (*work)(void *context), void *context) {
    Error error;
    if (!arena_run(&trial->arena, work, context, &error))
        cr_assert_fail("%s: %s\n%s", error.path, error.message, json_dumps(trial->json, 0));
}

static void make_plan(void *context) {
    Step *step = context;
    step->trial->plan = jit_plan(&step->trial->arena, &step->trial->request, &step->options);
}

void trial_open(Trial *trial, json_t *request, json_t *values, const char *target, const char *plan) {
    *trial = (Trial){.json = json_incref(request), .values = values ? json_incref(values) : json_object()};
    Error error;
    cr_assert(request_from_json(&trial->arena, request, &trial->request, &error), "%s: %s", error.path,
              error.message);
    trial_call(trial, make_plan, &(Step){trial, .options = {toolchain_target(target), plan}});
}

json_t *trial_json(const char *text) {
    char *copy = strdup(text);
    cr_assert_not_null(copy);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_error_t error;
    json_t *json = json_loads(copy, 0, &error);
    free(copy);
    cr_assert_not_null(json, "%s in %s", error.text, text);
    return json;
}

void trial_open_text(Trial *trial, const char *request, const char *values, const char *target,
                     const char *plan) {
    json_t *json = trial_json(request), *values_json = values ? trial_json(values) : NULL;
    trial_open(trial, json, values_json, target, plan);
    json_decref(json);
    json_decref(values_json);
}

static void emit(void *context) {
    Step *step = context;
    jit_verify(&step->trial->plan); // the test may have replaced its routes
    step->kernel = emit_kernel(&step->trial->plan);
}

JitKernel trial_emit(Trial *trial) {
    Step step = {.trial = trial};
    trial_call(trial, emit, &step);
    return step.kernel;
}

// The caller frees the results.
static int64_t *run_program(const Trial *trial) {
    const Program *program = trial->request.program;
    int64_t *results = calloc((size_t)program->instr_count, sizeof *results);
    cr_assert_not_null(results);
    int64_t values[MAX_VARIABLES] = {0};
    for (int i = 0; i < program->variable_count; i++) {
        const json_t *value = json_object_get(trial->values, program->variables[i].name);
        double real = json_number_value(value);
        values[i] = json_integer_value(value);
        if (program->variables[i].is_float)
            memcpy(&values[i], &real, sizeof real);
    }
    Error error;
    cr_assert(program_run(program, values, results, &error), "%s: %s\n%s", error.path, error.message,
              json_dumps(trial->json, 0));
    return results;
}

int64_t trial_grid(const Trial *trial, const JitKernel *kernel) {
    int64_t *results = run_program(trial), grid = results[kernel->launch.grid];
    free(results);
    return grid;
}

typedef struct {
    char *block, *data;
    size_t bytes, block_bytes;
} Memory;

static Memory place(const ReferenceBuffer *buffer, size_t skew) {
    Memory memory = {.bytes = buffer->bytes, .block_bytes = (buffer->bytes / ALIGNMENT + 4) * ALIGNMENT};
    memory.block = aligned_alloc(ALIGNMENT, memory.block_bytes);
    cr_assert_not_null(memory.block);
    memset(memory.block, GUARD_BYTE, memory.block_bytes);
    memory.data = memory.block + ALIGNMENT + skew;
    if (buffer->bytes)
        memcpy(memory.data, buffer->data, buffer->bytes);
    ASAN_POISON_MEMORY_REGION(memory.block, ALIGNMENT + skew);
    ASAN_POISON_MEMORY_REGION(memory.data + memory.bytes,
                              memory.block_bytes - ALIGNMENT - skew - memory.bytes);
    return memory;
}

static bool guards_are_whole(Memory memory) {
    ASAN_UNPOISON_MEMORY_REGION(memory.block, memory.block_bytes);
    bool whole = true;
    for (const char *at = memory.block; at < memory.data; at++)
        whole &= (unsigned char)*at == GUARD_BYTE;
    for (const char *at = memory.data + memory.bytes; at < memory.block + memory.block_bytes; at++)
        whole &= (unsigned char)*at == GUARD_BYTE;
    return whole;
}

static void report(const Trial *trial, bool misaligned, const char *fault) {
    const MovePlan *move = trial->plan.moves;
    const Route *route = trial->plan.count == 0            ? NULL
                         : misaligned && move->spare.route ? move->spare.route
                                                           : move->aligned.route;
    json_dumpf(trial->json, stderr, 0); // too long for Criterion's message
    cr_assert_fail("%s\n%s pointers, planned for %s: %s\nvalues: %s", fault,
                   misaligned ? "misaligned" : "aligned", trial->plan.chip->family,
                   route ? plan_schedule(&route->plan) : "nothing", json_dumps(trial->values, 0));
}

void trial_run(Trial *trial, uint64_t seed) {
    static Compiler *compiler;
    compiler = compiler ? compiler : toolchain_open(TOOLCHAIN_HOST);
    JitKernel kernel = trial_emit(trial);
    const Launch *launch = &kernel.launch;
    HostModuleLaunch *entry = toolchain_load(compiler, kernel.source);
    int64_t *results = run_program(trial);
    char arguments[MAX_ARGUMENT_BYTES];
    launch_pack_scalars(launch, results, arguments);

    Reference *job = reference_open(trial->json, trial->values);
    reference_fill(job, seed);
    Memory memory[2][MAX_BUFFERS] = {0};
    for (int misaligned = 0; misaligned < 2; misaligned++) {
        for (int i = 0; i < launch->buffer_count; i++) {
            cr_assert_eq(results[launch->buffers[i].bytes], (int64_t)job->buffers[i].bytes);
            size_t skew = misaligned * ((seed * 7 + (uint64_t)i * 5 + 1) % 16) *
                          (size_t)DTYPES[launch->buffers[i].dtype].alignment;
            memory[misaligned][i] = place(&job->buffers[i], skew);
            memcpy(arguments + launch_argument_offset(launch, i), &memory[misaligned][i].data,
                   sizeof(void *));
        }
        const char *fault = results[launch->grid]
                                ? entry((unsigned)results[launch->grid], (unsigned)launch->block, arguments)
                                : NULL;
        if (fault)
            report(trial, misaligned, fault);
    }
    reference_run(job);
    for (int misaligned = 0; misaligned < 2; misaligned++)
        for (int i = 0; i < launch->buffer_count; i++) {
            const char *fault = reference_compare(job, launch->buffers[i].name, memory[misaligned][i].data);
            if (fault || !guards_are_whole(memory[misaligned][i]))
                report(trial, misaligned, fault ? fault : "a write outside the buffer");
            free(memory[misaligned][i].block);
        }
    reference_close(job);
    free(results);
}

void trial_close(Trial *trial) {
    arena_free(&trial->arena);
    json_decref(trial->json);
    json_decref(trial->values);
}

int trial_scale(void) {
    const char *scale = getenv("WEFT_TEST_SCALE");
    return scale ? (int)strtol(scale, NULL, 10) : 1;
}
