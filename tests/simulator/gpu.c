#include "tests/simulator/gpu.h"

#include "tests/simulator/device/simulator.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 256, SKEWS = 16, MOST_VARIABLES = 64 };

void gpu_choose(const char *processor) {
    setenv("WEFT_SIMULATE", processor, 1);
    setenv("WEFT_HIPRTC", "libhiprtc.so.7", 1);
}

const char *gpu_processor(void) {
    return getenv("WEFT_SIMULATE");
}

char *gpu_buffer(const void *data, size_t bytes, size_t skew) {
    char *memory;
    ASSERT_HIP(hipMalloc((void **)&memory, ALIGNMENT + bytes));
    simulator_narrow(memory + skew, bytes);
    return bytes ? memcpy(memory + skew, data, bytes) : memory + skew;
}

void gpu_free(char *buffer) {
    ASSERT_HIP(hipFree(buffer - (uintptr_t)buffer % ALIGNMENT));
}

weft_kernel *gpu_compile(const json_t *request, const weft_options *options) {
    char *text = json_dumps(request, 0);
    weft_kernel *kernel;
    weft_error error;
    simulator_describe(text);
    cr_assert_eq(weft_compile(text, options, &kernel, &error), WEFT_OK, "%s: %s\n%.600s", error.path,
                 error.message, text);
    cr_assert(strncmp(weft_kernel_about(kernel)->target, gpu_processor(), strlen(gpu_processor())) == 0);
    free(text);
    return kernel;
}

static size_t read_values(const weft_layout *layout, const json_t *json, weft_value *values) {
    for (int i = 0; i < weft_variable_count(layout); i++) {
        const weft_variable_info *variable = weft_variable_at(layout, i);
        const json_t *value = json_object_get(json, variable->name);
        values[i] = variable->is_float ? (weft_value){.f = json_number_value(value)}
                                       : (weft_value){.i = json_integer_value(value)};
    }
    return (size_t)weft_variable_count(layout);
}

// Each part is an allocation of its own.
static weft_buffer upload(const ReferenceBuffer *buffer, size_t skew, size_t alignment) {
    if (!buffer->has_parts)
        return (weft_buffer){gpu_buffer(buffer->data, buffer->bytes, skew * alignment), buffer->bytes};
    char **parts = calloc(buffer->parts + 1, sizeof *parts);
    cr_assert_not_null(parts);
    for (size_t i = 0; i < buffer->parts; i++)
        parts[i] = gpu_buffer((char *)buffer->data + i * buffer->pitch, buffer->part_bytes,
                              (skew + i) % SKEWS * WEFT_PART_ALIGNMENT);
    size_t bytes = buffer->parts * sizeof *parts;
    weft_buffer list = {gpu_buffer(parts, bytes, skew * sizeof *parts), bytes};
    free(parts);
    return list;
}

// Frees the device's copy.
static const char *compare(Reference *job, const ReferenceBuffer *buffer, weft_buffer copy) {
    char *joined = malloc(buffer->bytes + 1), **parts = copy.data;
    cr_assert_not_null(joined);
    memcpy(joined, buffer->has_parts ? buffer->data : copy.data, buffer->bytes);
    for (size_t i = 0; buffer->has_parts && i < buffer->parts; i++) {
        memcpy(joined + i * buffer->pitch, parts[i], buffer->part_bytes);
        gpu_free(parts[i]);
    }
    gpu_free(copy.data);
    const char *fault = reference_compare(job, buffer->name, joined);
    free(joined);
    return fault;
}

void gpu_check(Reference *job, uint64_t seed) {
    weft_kernel *kernel = gpu_compile(job->request, NULL);
    const weft_layout *layout = weft_kernel_layout(kernel);
    weft_value values[MOST_VARIABLES];
    size_t value_count = read_values(layout, job->values, values);
    weft_buffer buffers[2][REFERENCE_BUFFERS] = {0};
    const int count = job->buffer_count;
    weft_error error;
    for (int misaligned = 0; misaligned < 2; misaligned++) {
        for (int i = 0; i < count; i++) {
            size_t skew = misaligned * (1 + (seed * 7 + (uint64_t)i * 5) % (SKEWS - 1));
            buffers[misaligned][i] =
                upload(&job->buffers[i], skew, (size_t)weft_buffer_at(layout, i)->alignment);
        }
        ASSERT_OK(
            weft_launch(kernel, buffers[misaligned], (size_t)count, values, value_count, NULL, 0, &error),
            error);
    }
    reference_run(job);
    ASSERT_HIP(hipDeviceSynchronize());
    for (int misaligned = 0; misaligned < 2; misaligned++)
        for (int i = 0; i < count; i++) {
            const char *fault = compare(job, &job->buffers[i], buffers[misaligned][i]);
            if (fault) // too long for Criterion's message
                json_dumpf(json_pack("{sOsO*}", "request", job->request, "values", job->values), stderr, 0);
            cr_expect_null(fault, "%s, with %s pointers", fault, misaligned ? "misaligned" : "aligned");
        }
    weft_kernel_free(kernel);
    reference_close(job);
}
