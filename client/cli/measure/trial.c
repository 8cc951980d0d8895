#include "client/cli/measure/trial.h"

#include "client/cli/input.h"
#include "client/cli/measure/random.h"
#include "protocol/base/integers.h"
#include "protocol/request/locate.h"

#include <stdlib.h>
#include <string.h>

enum { PLACEMENT = 4096, COPY_PATTERN_BYTES = 1 << 18 };

// Beyond any device, and small enough that its bits can be counted.
#define MAX_MEMORY (INT64_C(1) << 56)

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

static void initialise(Trial *trial, const Placed *buffers, bool only_written) {
    Gpu *gpu = &trial->rig->gpu;
    for (int i = 0; i < trial->request->buffer_count; i++) {
        const Contents *contents = &trial->contents[i];
        bool is_written = trial->request->buffers[i].written;
        weft_buffer memory = buffers[i].memory;
        if (is_written)
            gpu_set(gpu, (char *)memory.data - TRIAL_MARGIN, POISON_BYTE,
                    memory.bytes + 2 * (size_t)TRIAL_MARGIN);
        if (contents->block && (is_written || !only_written))
            repeat_block(gpu, memory.data, memory.bytes, contents->block, contents->bytes);
    }
}

void trial_reset(Trial *trial) {
    initialise(trial, trial->tried, true);
}

static void launch(Trial *trial, const Instance *instance, const Placed *placed) {
    Gpu *gpu = &trial->rig->gpu;
    weft_buffer buffers[MAX_BUFFERS];
    for (int i = 0; i < trial->request->buffer_count; i++)
        buffers[i] = placed[i].argument;
    if (!gpu->error.code)
        instance_launch(instance, trial->job->layout, buffers, trial->job->values, gpu->stream, 0,
                        &gpu->error);
}

void trial_launch(Trial *trial, const Instance *instance) {
    launch(trial, instance, trial->tried);
}

// From one part to the next, in bytes.
static int64_t pitch_of(const Trial *trial, const Buffer *buffer) {
    return round_up(trial->results[buffer->part_bytes], TRIAL_MARGIN) + TRIAL_MARGIN;
}

int64_t trial_locate(const Trial *trial, const View *view, const int64_t *index) {
    int64_t part, element;
    if (!view_locate_part(trial->request, view, trial->results, trial->tables, index, &part, &element))
        return -1;
    const Buffer *buffer = &trial->request->buffers[view->buffer];
    return view->has_parts ? part * (pitch_of(trial, buffer) * 8 / DTYPES[view->dtype].bits) + element
                           : element;
}

// Takes room after `base` for `bytes` that start `shift` past an aligned address.
static weft_buffer take_room(uintptr_t base, int64_t *used, int64_t bytes, int64_t shift) {
    weft_buffer room = {(void *)(base + (uintptr_t)(*used + PLACEMENT + shift)), (size_t)bytes};
    *used = min64(*used + round_up(PLACEMENT + shift + min64(bytes, MAX_MEMORY) + TRIAL_MARGIN, PLACEMENT),
                  MAX_MEMORY);
    return room;
}

// Misaligned parts still keep the alignment that is asked of them.
static Placed place(const Trial *trial, const Buffer *buffer, uintptr_t base, int64_t *used) {
    int64_t misalign = trial->rig->misalign, bytes = trial->results[buffer->bytes];
    if (!buffer->has_parts) {
        weft_buffer memory = take_room(base, used, bytes, misalign * DTYPES[buffer->dtype].size);
        return (Placed){memory, memory};
    }
    int64_t all_parts = saturating_product(trial->results[buffer->parts], pitch_of(trial, buffer));
    weft_buffer memory = take_room(base, used, all_parts, misalign * PART_ALIGNMENT);
    return (Placed){memory, take_room(base, used, bytes, misalign * ADDRESS_BYTES)};
}

// Gives each buffer its place after `base`, and returns the room that they take, or else MAX_MEMORY.
static int64_t place_buffers(Trial *trial, uintptr_t base) {
    int64_t used = 0;
    for (int i = 0; i < trial->request->buffer_count; i++) {
        const Buffer *buffer = &trial->request->buffers[i];
        trial->tried[i] = place(trial, buffer, base, &used);
        trial->expected[i] = buffer->written ? place(trial, buffer, base, &used) : trial->tried[i];
    }
    return used;
}

static void upload_addresses(Trial *trial, const Buffer *buffer, const Placed *placed) {
    char **addresses = ARENA_NEW(&trial->arena, char *, trial->results[buffer->parts]);
    for (int64_t part = 0; part < trial->results[buffer->parts]; part++)
        addresses[part] = (char *)placed->memory.data + part * pitch_of(trial, buffer);
    gpu_upload(&trial->rig->gpu, placed->argument.data, addresses, placed->argument.bytes);
}

// The job's own input, laid out as on the device.
static Contents take_input(Trial *trial, int index, const Input *input) {
    const Buffer *buffer = &trial->request->buffers[index];
    size_t bytes = trial->tried[index].memory.bytes;
    Contents contents = {arena_alloc(&trial->arena, bytes + sizeof(Bits), 1),
                         .bytes = round_up_size(bytes, sizeof(Bits))};
    if (!buffer->has_parts)
        memcpy(contents.block, input->contents, bytes);
    for (int64_t part = 0; buffer->has_parts && part < trial->results[buffer->parts]; part++)
        memcpy(contents.block + part * pitch_of(trial, buffer),
               input->contents + part * ((int64_t)input->bytes / trial->results[buffer->parts]),
               (size_t)trial->results[buffer->part_bytes]);
    return contents;
}

typedef struct {
    Trial *trial;
    int buffer;
    Input input; // its contents are NULL if the job gives none
} Filling;

static void make_contents(void *context) {
    const Filling *filling = context;
    Trial *trial = filling->trial;
    int i = filling->buffer;
    const Buffer *buffer = &trial->request->buffers[i];
    trial->contents[i] =
        filling->input.contents
            ? take_input(trial, i, &filling->input)
            : contents_make(&trial->arena, trial->request, trial->results, i, trial->tried[i].memory.bytes);
    trial->contents[i].leeway = contents_leeway(&trial->arena, trial->request, i);
    trial->tables[i] = trial->contents[i].block;
    if (buffer->has_parts) {
        upload_addresses(trial, buffer, &trial->tried[i]);
        upload_addresses(trial, buffer, &trial->expected[i]);
    }
}

static bool prepare_buffers(Trial *trial, Error *error) {
    Rig *rig = trial->rig;
    int64_t size = place_buffers(trial, 0);
    if (size == MAX_MEMORY)
        return fail(error, ERROR_OUT_OF_MEMORY, NULL, "the buffers are larger than any memory");
    place_buffers(trial, (uintptr_t)rig_reserve(rig, &rig->buffers, (size_t)size));
    bool ok = gpu_wait(&rig->gpu, error);
    for (int i = 0; ok && i < trial->request->buffer_count; i++) {
        Filling filling = {trial, i, input_new(trial->job->layout, i, trial->results)};
        const json_t *table = job_table(trial->job, i);
        ok = (!table || input_read_table(&filling.input, table, error)) &&
             arena_run(&trial->arena, make_contents, &filling, error);
        free(filling.input.contents);
    }
    if (ok)
        initialise(trial, trial->expected, false);
    Error waiting; // the uploads read the trial's arena, so they must end even after a failure
    return gpu_wait(&rig->gpu, ok ? error : &waiting) && ok;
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
        pattern[i] = random_bits(&state);
    repeat_block(&rig->gpu, trial->copy_from, half, rig->staging, COPY_PATTERN_BYTES);
    return gpu_wait(&rig->gpu, error);
}

bool trial_prepare(Rig *rig, const Job *job, Code *plain, Trial *trial, Error *error) {
    *trial = (Trial){.rig = rig, .job = job, .request = &job->layout->request};
    return layout_evaluate(job->layout, job->values, job->value_count, &trial->results, error) &&
           prepare_buffers(trial, error) && traffic_count(trial, error) && run_plain(trial, plain, error) &&
           prepare_copy(trial, error);
}

void trial_free(Trial *trial) {
    free(trial->results);
    arena_free(&trial->arena);
}
