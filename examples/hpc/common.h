// What the examples share. They run on the host as they are, and on a GPU with -DON_GPU, where their arrays
// are managed memory so that any MPI can send them.
#ifndef EXAMPLES_HPC_COMMON_H
#define EXAMPLES_HPC_COMMON_H

#include <stdio.h>
#include <stdlib.h>
#include <weft.h>

#define JSON(...) #__VA_ARGS__

#ifdef ON_GPU
#include "../c/gpu.h"
#define TARGET GPU_RUNTIME

static inline weft_buffer new_array(size_t bytes) {
    weft_buffer array = {NULL, bytes};
    check_gpu(GPU(MallocManaged)(&array.data, bytes + 1, GPU(MemAttachGlobal)));
    return array;
}

static inline void free_array(weft_buffer array) {
    check_gpu(GPU(Free)(array.data));
}

static inline void wait_for_launches(void) {
    check_gpu(GPU(StreamSynchronize)(NULL));
}
#else
#define TARGET "host"

static inline weft_buffer new_array(size_t bytes) {
    weft_buffer array = {calloc(bytes + 1, 1), bytes};
    if (!array.data)
        abort();
    return array;
}

static inline void free_array(weft_buffer array) {
    free(array.data);
}

static inline void wait_for_launches(void) {}

static inline void check_weft(weft_status status, const weft_error *error) {
    if (status != WEFT_OK) {
        fprintf(stderr, "%s: %s\n", *error->path ? error->path : "weft", error->message);
        exit(EXIT_FAILURE);
    }
}
#endif

static inline weft_kernel *compile(const char *json) {
    weft_options options = WEFT_OPTIONS_INIT;
    options.target = TARGET;
    weft_kernel *kernel;
    weft_error error;
    check_weft(weft_compile(json, &options, &kernel, &error), &error);
    return kernel;
}

// It frees the request.
static inline weft_kernel *compile_built(weft_request *request) {
    const char *json;
    weft_error error;
    check_weft(weft_request_json(request, &json, &error), &error);
    weft_kernel *kernel = compile(json);
    weft_request_free(request);
    return kernel;
}

// MPI knows nothing of streams, so this waits.
static inline void run(const weft_kernel *kernel, const weft_buffer *buffers, const weft_value *values) {
    const weft_layout *layout = weft_kernel_layout(kernel);
    weft_error error;
    check_weft(weft_launch(kernel, buffers, (size_t)weft_buffer_count(layout), values,
                           (size_t)weft_variable_count(layout), NULL, 0, &error),
               &error);
    wait_for_launches();
}

#endif
