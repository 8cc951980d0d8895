// `weft run`: one launch, from files to files. It doubles as a check on the kernel: every buffer lies between
// margins that must come back untouched, and on `host` it ends where memory does, so that a stray access
// faults. So does each part of a buffer, whose file is the parts in a row.
#include "client/cli/file.h"
#include "client/cli/gpu.h"
#include "client/cli/input.h"
#include "client/cli/job.h"
#include "client/kernel.h"
#include "client/status.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MARGIN = 256, MARGIN_BYTE = 0xA5 };

// One allocation on the device.
typedef struct {
    char *memory, *start; // the allocation, and the bytes in it that the kernel may use
    size_t bytes, tail;   // how many those are, and the margin after them
} Region;

typedef struct {
    const char *input, *output; // paths, or NULL
    Input data;                 // on the host; its contents are NULL for zeros
    Region argument;            // what the kernel is given: the contents, or the addresses of their parts
    size_t part_count;
    Region *parts;
    char **addresses;
} Operand;

typedef struct {
    Job job;
    int64_t *results;
    Operand operands[MAX_BUFFERS];
    int count;
} Run;

static bool assign_paths(Run *run, const Words *words, bool is_output, Error *error) {
    const char *option = is_output ? "--out" : "--in";
    for (int i = 0; i < words->count; i++) {
        const char *word = words->items[i], *equals = strchr(word, '=');
        if (!equals || !equals[1])
            return fail(error, ERROR_INVALID_ARGUMENT, option, "`%s` is not BUFFER=FILE", word);
        char *name = strndup(word, (size_t)(equals - word));
        int buffer = weft_buffer_find(run->job.layout, name);
        free(name);
        if (buffer < 0)
            return fail(error, ERROR_INVALID_ARGUMENT, option, "the request has no buffer `%.*s`",
                        (int)(equals - word), word);
        const char **path = is_output ? &run->operands[buffer].output : &run->operands[buffer].input;
        if (*path)
            return fail(error, ERROR_INVALID_ARGUMENT, option, "`%.*s` is given twice", (int)(equals - word),
                        word);
        for (int other = 0; is_output && other < run->count; other++)
            if (run->operands[other].output && file_is_same_output(run->operands[other].output, equals + 1))
                return fail(error, ERROR_INVALID_ARGUMENT, option, "two buffers would be written to %s",
                            equals + 1);
        *path = equals + 1;
    }
    return true;
}

// A longer input is kept whole if it is to be written out again, so that nothing of it is lost, or if its
// length says where its parts start. `table` is what the job gives, or NULL.
static bool read_operand(Operand *operand, const json_t *table, Error *error) {
    Input *data = &operand->data;
    const Buffer *buffer = data->buffer;
    operand->part_count = buffer->has_parts ? data->pieces : 0;
    if (!operand->input && !table)
        return buffer->written || data->needed == 0 ||
               fail(error, ERROR_INVALID_ARGUMENT, buffer->name,
                    "the buffer is read, so it needs --in %s=FILE", buffer->name);
    bool ok =
        operand->input ? input_read_file(data, operand->input, error) : input_read_table(data, table, error);
    if (!operand->output && !buffer->has_parts)
        data->bytes = data->needed;
    return ok;
}

static bool read_operands(Run *run, const Arguments *arguments, Error *error) {
    const Job *job = &run->job;
    run->count = job->layout->request.buffer_count;
    if (!layout_evaluate(job->layout, job->values, job->value_count, &run->results, error) ||
        !assign_paths(run, &arguments->inputs, false, error) ||
        !assign_paths(run, &arguments->outputs, true, error))
        return false;
    for (int i = 0; i < run->count; i++) {
        run->operands[i].data = input_new(job->layout, i, run->results);
        if (!read_operand(&run->operands[i], job_table(job, i), error))
            return false;
    }
    return true;
}

// `contents` is NULL for zeros.
static Region place_region(Gpu *gpu, const void *contents, size_t bytes, size_t shift) {
    size_t end = MARGIN + shift + bytes;
    Region region = {.bytes = bytes,
                     .tail = gpu->device.runtime == &HOST_RUNTIME ? -end % HOST_ALIGNMENT : MARGIN};
    region.memory = gpu_allocate(gpu, end + region.tail);
    if (!region.memory)
        return region;
    region.start = region.memory + MARGIN + shift;
    gpu_set(gpu, region.start - MARGIN, MARGIN_BYTE, MARGIN);
    gpu_set(gpu, region.start + bytes, MARGIN_BYTE, region.tail);
    if (contents)
        gpu_upload(gpu, region.start, contents, bytes);
    else if (gpu->device.runtime != &HOST_RUNTIME) // where fresh pages are zero, and stay sparse
        gpu_set(gpu, region.start, 0, bytes);
    return region;
}

// Misaligned parts still keep the alignment that is asked of them.
static bool place_operand(Gpu *gpu, Operand *operand, const Buffer *buffer, size_t misalign, Error *error) {
    if (!buffer->has_parts) {
        operand->argument = place_region(gpu, operand->data.contents, operand->data.bytes,
                                         misalign * (size_t)DTYPES[buffer->dtype].size);
        return true;
    }
    size_t count = operand->part_count, bytes = count ? operand->data.bytes / count : 0;
    operand->parts = calloc(count + 1, sizeof *operand->parts);
    operand->addresses = calloc(count + 1, sizeof *operand->addresses);
    if (!operand->parts || !operand->addresses)
        return status_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        const char *contents = operand->data.contents ? operand->data.contents + i * bytes : NULL;
        operand->parts[i] = place_region(gpu, contents, bytes, misalign * PART_ALIGNMENT);
        operand->addresses[i] = operand->parts[i].start;
    }
    operand->argument =
        place_region(gpu, operand->addresses, count * ADDRESS_BYTES, misalign * ADDRESS_BYTES);
    return true;
}

// `contents` is NULL if they are not wanted.
static bool collect_region(Gpu *gpu, const Region *region, char *contents, const char *name, Error *error) {
    unsigned char margins[2 * MARGIN];
    gpu_download(gpu, margins, region->start - MARGIN, MARGIN);
    gpu_download(gpu, margins + MARGIN, region->start + region->bytes, region->tail);
    gpu_download(gpu, contents, region->start, contents ? region->bytes : 0);
    if (!gpu_wait(gpu, error))
        return false;
    for (size_t i = 0; i < MARGIN + region->tail; i++)
        if (margins[i] != MARGIN_BYTE)
            return fail(error, ERROR_INTERNAL, name, "the kernel wrote %s the buffer; this is a bug in weft",
                        i < MARGIN ? "before" : "after");
    return true;
}

static bool collect_operand(Gpu *gpu, Operand *operand, const Buffer *buffer, Error *error) {
    if (operand->output && !operand->data.contents)
        operand->data.contents = malloc(operand->data.bytes + 1);
    if (operand->output && !operand->data.contents)
        return status_no_memory(error);
    char *wanted = operand->output ? operand->data.contents : NULL;
    for (size_t i = 0; i < operand->part_count; i++) {
        const Region *part = &operand->parts[i];
        if (!collect_region(gpu, part, wanted ? wanted + i * part->bytes : NULL, buffer->name, error))
            return false;
    }
    return collect_region(gpu, &operand->argument, buffer->has_parts ? NULL : wanted, buffer->name, error);
}

static void release_operand(Gpu *gpu, Operand *operand) {
    for (size_t i = 0; operand->parts && i < operand->part_count; i++)
        gpu_free(gpu, operand->parts[i].memory);
    gpu_free(gpu, operand->argument.memory);
    free(operand->parts);
    free(operand->addresses);
}

static void explain_fault(int number) {
    static const char MESSAGE[] =
        "weft: the kernel touched memory outside its buffers; this is a bug in weft\n";
    if (write(STDERR_FILENO, MESSAGE, sizeof MESSAGE - 1) > 0)
        raise(number);
}

static bool launch(const Run *run, const Instance *instance, Gpu *gpu, Error *error) {
    weft_buffer buffers[MAX_BUFFERS];
    for (int i = 0; i < run->count; i++)
        buffers[i] = (weft_buffer){run->operands[i].argument.start, run->operands[i].argument.bytes};
    struct sigaction previous, explain = {.sa_handler = explain_fault, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGSEGV, gpu->device.runtime == &HOST_RUNTIME ? &explain : NULL, &previous);
    bool ok = instance_launch(instance, run->job.layout, buffers, run->job.values, gpu->stream, 0, error);
    sigaction(SIGSEGV, &previous, NULL);
    return ok;
}

static bool execute(Run *run, const Instance *instance, int misalign, Error *error) {
    Gpu gpu;
    if (!gpu_open(&instance->device, &gpu, error))
        return false;
    const Buffer *buffers = run->job.layout->request.buffers;
    bool ok = true;
    for (int i = 0; ok && i < run->count; i++)
        ok = place_operand(&gpu, &run->operands[i], &buffers[i], (size_t)misalign, error);
    ok = ok && gpu_wait(&gpu, error) && launch(run, instance, &gpu, error) && gpu_wait(&gpu, error);
    for (int i = 0; i < run->count; i++) {
        ok = ok && collect_operand(&gpu, &run->operands[i], &buffers[i], error);
        release_operand(&gpu, &run->operands[i]);
    }
    gpu_close(&gpu);
    return ok;
}

// Whether a view is its whole buffer in the operand's order. If so, the operand takes its shape, in which
// rows of a packed type count bytes.
static bool take_shape(Input *data, const View *view, const int64_t *results) {
    int64_t elements = 1;
    bool is_dense = true;
    for (int k = 0; k < view->memory.rank; k++) {
        int dim = data->is_column_major ? k : view->memory.rank - 1 - k;
        data->shape[dim] = results[view->memory.lengths[dim]];
        bool picks_part = view->has_parts && dim == 0;
        is_dense =
            is_dense && (data->shape[dim] == 1 || picks_part || results[view->strides[dim]] == elements);
        is_dense = !__builtin_mul_overflow(elements, data->shape[dim], &elements) && is_dense;
    }
    data->rank = view->memory.rank;
    if (dtype_is_packed(view->dtype)) {
        int in_a_byte = 8 / DTYPES[view->dtype].bits;
        if (data->rank == 0 || data->shape[data->rank - 1] % in_a_byte)
            return false;
        data->shape[data->rank - 1] /= in_a_byte;
        elements /= in_a_byte;
    }
    return (is_dense || elements == 0) && (size_t)elements * (size_t)DTYPES[view->dtype].size == data->bytes;
}

static bool write_operand(Run *run, int buffer, Error *error) {
    const weft_layout *layout = run->job.layout;
    const Buffer *about = &layout->request.buffers[buffer];
    Operand *operand = &run->operands[buffer];
    for (int i = 0; i < layout->view_count && !operand->data.has_shape && !about->is_record; i++)
        operand->data.has_shape =
            layout->views[i]->buffer == buffer && take_shape(&operand->data, layout->views[i], run->results);
    if (!operand->data.has_shape) {
        operand->data.rank = 1;
        operand->data.shape[0] = (int64_t)operand->data.bytes / DTYPES[input_type(about)].size;
    }
    Output output;
    if (!file_create(operand->output, &output, error))
        return false;
    char header[NPY_MAX_HEADER];
    if (input_is_npy(operand->output))
        fwrite(header, 1,
               npy_format_header(input_type(about), operand->data.shape, operand->data.rank,
                                 operand->data.is_column_major, header),
               output.stream);
    fwrite(operand->data.contents, 1, operand->data.bytes, output.stream);
    return file_commit(&output, error);
}

int command_run(const Arguments *arguments) {
    static Run run;
    Error error;
    Device device;
    Instance *instance = NULL;
    bool ok = job_read(arguments->operands.items[0], &run.job, &error) &&
              job_bind(&run.job, &arguments->variables, false, &error) &&
              read_operands(&run, arguments, &error) &&
              report_choose_device(&arguments->options, true, &device, &error) &&
              instance_fetch(&arguments->options, &device, run.job.text, run.job.layout, &instance, &error) &&
              execute(&run, instance, arguments->misalign, &error);
    for (int i = 0; i < run.count; i++) {
        ok = ok && (!run.operands[i].output || write_operand(&run, i, &error));
        free(run.operands[i].data.contents);
    }
    instance_free(instance);
    free(run.results);
    job_free(&run.job);
    return ok ? EXIT_SUCCESS : report_error(NULL, &error);
}
