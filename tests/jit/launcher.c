#include "tests/jit/launcher.h"

#include "protocol/program/run.h"
#include "tests/compiler/toolchain.h"
#include "tests/reference/reference.h"

#include <criterion/criterion.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 256, GUARD_BYTE = 0xA5 };

int64_t *launcher_results(const Program *program, json_t *request, const json_t *values) {
    int64_t *results = calloc((size_t)program->instr_count, sizeof *results);
    cr_assert_not_null(results);
    int64_t numbers[MAX_VARIABLES] = {0};
    for (int i = 0; i < program->variable_count; i++) {
        const json_t *value = json_object_get(values, program->variables[i].name);
        double real = json_number_value(value);
        numbers[i] = json_integer_value(value);
        if (program->variables[i].is_float)
            memcpy(&numbers[i], &real, sizeof real);
    }
    Error error;
    cr_assert(program_run(program, numbers, results, &error), "%s: %s\n%s", error.path, error.message,
              json_dumps(request, 0));
    return results;
}

typedef struct {
    char *block, *data;
    size_t bytes, block_bytes;
} Memory;

static Memory place(const void *data, size_t bytes, size_t skew) {
    Memory memory = {.bytes = bytes, .block_bytes = (bytes / ALIGNMENT + 4) * ALIGNMENT};
    memory.block = aligned_alloc(ALIGNMENT, memory.block_bytes);
    cr_assert_not_null(memory.block);
    memset(memory.block, GUARD_BYTE, memory.block_bytes);
    memory.data = memory.block + ALIGNMENT + skew;
    if (bytes)
        memcpy(memory.data, data, bytes);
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

// What a kernel's argument points to, and the parts whose addresses that holds.
typedef struct {
    Memory memory, *parts;
} Argument;

static Argument place_buffer(const ReferenceBuffer *buffer, size_t skew, size_t alignment) {
    if (!buffer->has_parts)
        return (Argument){place(buffer->data, buffer->bytes, skew * alignment), NULL};
    Memory *parts = calloc(buffer->parts + 1, sizeof *parts);
    char **addresses = calloc(buffer->parts + 1, sizeof *addresses);
    cr_assert(parts && addresses);
    for (size_t i = 0; i < buffer->parts; i++) {
        parts[i] = place((char *)buffer->data + i * buffer->pitch, buffer->part_bytes,
                         (skew + i) % 16 * PART_ALIGNMENT);
        addresses[i] = parts[i].data;
    }
    Memory memory = place(addresses, buffer->parts * sizeof *addresses, skew * sizeof *addresses);
    free(addresses);
    return (Argument){memory, parts};
}

// Frees the argument.
static const char *compare(Reference *job, const ReferenceBuffer *buffer, Argument argument) {
    bool whole = guards_are_whole(argument.memory);
    Memory joined = argument.parts ? place(buffer->data, buffer->bytes, 0) : argument.memory;
    for (size_t i = 0; argument.parts && i < buffer->parts; i++) {
        memcpy(joined.data + i * buffer->pitch, argument.parts[i].data, buffer->part_bytes);
        whole &= guards_are_whole(argument.parts[i]);
        free(argument.parts[i].block);
    }
    const char *fault =
        whole ? reference_compare(job, buffer->name, joined.data) : "a write outside the buffer";
    if (argument.parts)
        free(joined.block);
    free(argument.memory.block);
    free(argument.parts);
    return fault;
}

// A kernel that is checked again, at other values, is not compiled again.
static HostModuleLaunch *load(const char *source) {
    static Compiler *compiler;
    static char *last_source;
    static HostModuleLaunch *last;
    compiler = compiler ? compiler : toolchain_open(TOOLCHAIN_HOST);
    if (!last_source || strcmp(last_source, source) != 0) {
        free(last_source);
        last_source = strdup(source);
        last = toolchain_load(compiler, source);
    }
    return last;
}

const char *launcher_check(const JitKernel *kernel, json_t *request, json_t *values, uint64_t seed,
                           bool *misaligned) {
    static char first_fault[256];
    const Launch *launch = &kernel->launch;
    HostModuleLaunch *entry = load(kernel->source);
    int64_t *results = launcher_results(launch->program, request, values);
    char block[MAX_ARGUMENT_BYTES];
    launch_pack_scalars(launch, results, block);

    Reference *job = reference_open(request, values);
    reference_fill(job, seed);
    cr_assert_eq(launch->buffer_count, job->buffer_count);
    Argument arguments[2][MAX_BUFFERS] = {0};
    const char *faults[2] = {0};
    for (int skewed = 0; skewed < 2; skewed++) {
        for (int i = 0; i < launch->buffer_count; i++) {
            const Buffer *buffer = &launch->buffers[i];
            cr_assert_str_eq(buffer->name, job->buffers[i].name);
            cr_assert_eq(results[buffer->has_parts ? buffer->part_bytes : buffer->bytes],
                         (int64_t)job->buffers[i].part_bytes);
            size_t skew = skewed ? (seed * 7 + (uint64_t)i * 5 + 1) % 16
                                 : (size_t)(buffer->skew / DTYPES[buffer->dtype].alignment);
            arguments[skewed][i] =
                place_buffer(&job->buffers[i], skew, (size_t)DTYPES[buffer->dtype].alignment);
            memcpy(block + launch_argument_offset(launch, i), &arguments[skewed][i].memory.data,
                   sizeof(void *));
        }
        if (results[launch->grid])
            faults[skewed] = entry((unsigned)results[launch->grid], (unsigned)launch->block, block);
    }
    reference_run(job);
    *first_fault = 0;
    for (int skewed = 0; skewed < 2; skewed++)
        for (int i = 0; i < launch->buffer_count; i++) {
            const char *fault = compare(job, &job->buffers[i], arguments[skewed][i]);
            fault = faults[skewed] ? faults[skewed] : fault;
            if (fault && !*first_fault) {
                snprintf(first_fault, sizeof first_fault, "%s", fault);
                *misaligned = skewed;
            }
        }
    reference_close(job);
    free(results);
    return *first_fault ? first_fault : NULL;
}
