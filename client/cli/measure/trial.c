#include "client/cli/measure/trial.h"

#include "protocol/base/integers.h"

#include <stdlib.h>

enum { POISON_BYTE = 0xA5, PLACEMENT = 4096, COPY_PATTERN_BYTES = 1 << 18 };

bool rig_open(const Device *device, const Arguments *arguments, Rig *rig, Error *error) {
    *rig = (Rig){.options = arguments->options, .misalign = arguments->misalign, .graph = arguments->graph};
    if (rig->graph && device->runtime == &HOST_RUNTIME)
        return fail(error, ERROR_INVALID_ARGUMENT, "--graph", "the host target has no graphs");
    if (!gpu_open(device, &rig->gpu, error))
        return false;
    rig->staging = gpu_allocate_pinned(&rig->gpu, STAGING_BYTES);
    if (gpu_wait(&rig->gpu, error))
        return true;
    rig_close(rig);
    return false;
}

void rig_close(Rig *rig) {
    gpu_free(&rig->gpu, rig->buffers.memory);
    gpu_free(&rig->gpu, rig->scratch.memory);
    gpu_free_pinned(&rig->gpu, rig->staging);
    gpu_close(&rig->gpu);
}

static size_t whole_places(size_t bytes) {
    return round_up_size(bytes, PLACEMENT);
}

char *rig_reserve(Rig *rig, Block *block, size_t size) {
    if (!block->memory || block->size < size) {
        gpu_free(&rig->gpu, block->memory);
        block->size = whole_places(size + 1);
        block->memory = gpu_allocate(&rig->gpu, block->size);
    }
    return block->memory;
}

// Uploads a block once, and doubles it on the device.
static void repeat_block(Gpu *gpu, char *to, size_t size, const char *block, size_t block_size) {
    gpu_upload(gpu, to, block, block_size < size ? block_size : size);
    for (size_t done = block_size; done < size; done *= 2)
        gpu_copy(gpu, to + done, to, done < size - done ? done : size - done);
}

static void initialise(Trial *trial, const weft_buffer *buffers, bool only_written) {
    Gpu *gpu = &trial->rig->gpu;
    for (int i = 0; i < trial->request->buffer_count; i++) {
        const Contents *contents = &trial->contents[i];
        const weft_buffer_info *about = &trial->job->layout->buffers[i];
        char *start = buffers[i].data;
        if (about->written)
            gpu_set(gpu, start - TRIAL_MARGIN, POISON_BYTE, buffers[i].bytes + 2 * (size_t)TRIAL_MARGIN);
        if (contents->block && (about->written || !only_written))
            repeat_block(gpu, start, buffers[i].bytes, contents->block,
                         (size_t)contents->period * (size_t)about->element_bytes);
    }
}

void trial_reset(Trial *trial) {
    initialise(trial, trial->tried, true);
}

static void launch(Trial *trial, const Instance *instance, const weft_buffer *buffers) {
    Gpu *gpu = &trial->rig->gpu;
    if (!gpu->error.code)
        instance_launch(instance, trial->job->layout, buffers, trial->job->values, gpu->stream, 0,
                        &gpu->error);
}

void trial_launch(Trial *trial, const Instance *instance) {
    launch(trial, instance, trial->tried);
}

// Gives each buffer its place after `base`, and returns the room that they take, or SIZE_MAX if it overflows.
static size_t place_buffers(Trial *trial, uintptr_t base) {
    size_t used = 0;
    for (int i = 0; i < trial->request->buffer_count; i++) {
        const Buffer *buffer = &trial->request->buffers[i];
        size_t bytes = (size_t)trial->results[buffer->bytes];
        size_t lead = PLACEMENT + (size_t)trial->rig->misalign * (size_t)DTYPES[buffer->dtype].size;
        size_t room = whole_places(lead + bytes + TRIAL_MARGIN);
        trial->tried[i] = (weft_buffer){(void *)(base + used + lead), bytes};
        used += buffer->written ? room : 0;
        trial->expected[i] = (weft_buffer){(void *)(base + used + lead), bytes};
        used += room;
        if (used > (size_t)MAX_VIEW_SIZE)
            return SIZE_MAX;
    }
    return used;
}

static void make_contents(void *context) {
    Trial *trial = context;
    for (int i = 0; i < trial->request->buffer_count; i++)
        trial->contents[i] = contents_make(&trial->arena, trial->request, trial->results, i);
}

static bool prepare_buffers(Trial *trial, Error *error) {
    Rig *rig = trial->rig;
    size_t size = place_buffers(trial, 0);
    if (size == SIZE_MAX)
        return fail(error, ERROR_OUT_OF_MEMORY, NULL, "the buffers are larger than any memory");
    place_buffers(trial, (uintptr_t)rig_reserve(rig, &rig->buffers, size));
    if (!gpu_wait(&rig->gpu, error) || !arena_run(&trial->arena, make_contents, trial, error))
        return false;
    initialise(trial, trial->expected, false);
    return gpu_wait(&rig->gpu, error);
}

static bool run_plain(Trial *trial, Code *plain, Error *error) {
    Instance *instance;
    if (!instance_create(&trial->rig->gpu.device, plain, &instance, error))
        return false;
    launch(trial, instance, trial->expected);
    bool ok = gpu_wait(&trial->rig->gpu, error);
    instance_free(instance);
    return ok;
}

static bool prepare_copy(Trial *trial, Error *error) {
    Rig *rig = trial->rig;
    size_t half = (size_t)trial->bytes / 2;
    trial->copy_from = rig_reserve(rig, &rig->scratch, 2 * whole_places(half));
    if (!gpu_wait(&rig->gpu, error))
        return false;
    trial->copy_to = trial->copy_from + whole_places(half);
    uint64_t state = 0, *pattern = (uint64_t *)rig->staging;
    for (size_t i = 0; i < COPY_PATTERN_BYTES / sizeof state; i++)
        pattern[i] = contents_random(&state);
    repeat_block(&rig->gpu, trial->copy_from, half, rig->staging, COPY_PATTERN_BYTES);
    return gpu_wait(&rig->gpu, error);
}

bool trial_prepare(Rig *rig, const Job *job, Code *plain, Trial *trial, Error *error) {
    *trial = (Trial){.rig = rig, .job = job, .request = &job->layout->request};
    return layout_evaluate(job->layout, job->values, job->value_count, &trial->results, error) &&
           prepare_buffers(trial, error) && run_plain(trial, plain, error) && traffic_count(trial, error) &&
           prepare_copy(trial, error);
}

void trial_free(Trial *trial) {
    free(trial->results);
    arena_free(&trial->arena);
}
