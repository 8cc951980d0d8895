// Times B = alpha * permute(A) + beta * B through weft_compile_permute(), and checks it.
//
//     build/bench/bench_permute bench/workloads/ttc.jsonl
//
// Each request must be one `permute` of packed f32. A job makes three passes over the tensor's bytes, so its
// share is the time of a device copy of one and a half times those bytes, divided by its own.
#include "client/cli/gpu.h"
#include "client/cli/job.h"
#include "client/status.h"

#include <math.h>
#include <stdlib.h>

enum { BATCHES = 9, BATCH_LENGTH = 10, A_PERIOD = 1021, B_PERIOD = 1013 };
static const double ALPHA = 2, BETA = -0.5;

typedef struct {
    Gpu *gpu;
    int rank;
    int64_t extents[MAX_RANK], count;
    int32_t order[MAX_RANK];
    size_t bytes;
    weft_kernel *kernel;
    float *host;
    char *a, *b, *scratch;
} Case;

static bool read_case(const Job *job, Case *c, Error *error) {
    const Request *request = &job->layout->request;
    const View *view = &request->moves->src;
    if (request->move_count > 1 || request->program->variable_count || view->transform_count != 1 ||
        view->chain->op != OP_PERMUTE || view->dtype != DTYPE_F32)
        return fail(error, ERROR_INVALID_REQUEST, NULL, "it is not one permute of f32");
    c->rank = view->memory.rank;
    c->count = 1;
    for (int dim = 0; dim < c->rank; dim++) {
        program_is_const(request->program, view->memory.lengths[dim], &c->extents[dim]);
        c->order[dim] = view->chain->lower_dims[dim];
        c->count *= c->extents[dim];
    }
    c->bytes = (size_t)c->count * sizeof(float);
    return true;
}

static bool succeeds(weft_status status, const weft_error *cause, Error *error) {
    return status == WEFT_OK || fail(error, (ErrorCode)status, cause->path, "%s", cause->message);
}

static bool permute(const Case *c, Error *error) {
    weft_error cause;
    return succeeds(weft_permute(c->kernel, ALPHA, c->a, BETA, c->b, c->gpu->stream, &cause), &cause, error);
}

static bool upload(Case *c, char **memory, int period, Error *error) {
    for (int64_t i = 0, value = 0; i < c->count; i++, value = value + 1 == period ? 0 : value + 1)
        c->host[i] = (float)value;
    *memory = gpu_allocate(c->gpu, c->bytes);
    gpu_upload(c->gpu, *memory, c->host, c->bytes);
    return gpu_wait(c->gpu, error);
}

static bool check(Case *c, Error *error) {
    if (!permute(c, error))
        return false;
    gpu_download(c->gpu, c->host, c->b, c->bytes);
    if (!gpu_wait(c->gpu, error))
        return false;
    int64_t strides[MAX_RANK], index[MAX_RANK] = {0}, from = 0;
    for (int64_t dim = c->rank - 1, stride = 1; dim >= 0; stride *= c->extents[dim--])
        strides[dim] = stride;
    for (int64_t to = 0; to < c->count; to++) {
        if (c->host[to] != ALPHA * (double)(from % A_PERIOD) + BETA * (double)(to % B_PERIOD))
            return fail(error, ERROR_INTERNAL, NULL, "element %lld is wrong", (long long)to);
        for (int k = c->rank - 1; k >= 0; k--) {
            int dim = c->order[k];
            from += strides[dim];
            if (++index[k] < c->extents[dim])
                break;
            from -= strides[dim] * c->extents[dim];
            index[k] = 0;
        }
    }
    return true;
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The median microseconds of the permutation and of the copy, whose batches take turns.
static bool race(Case *c, double medians[2], Error *error) {
    size_t half = c->bytes * 3 / 2, apart = (half / 4096 + 1) * 4096;
    c->scratch = gpu_allocate(c->gpu, 2 * apart);
    for (size_t at = 0; at < half; at += c->bytes) // zeros would be quicker to copy
        gpu_copy(c->gpu, c->scratch + at, c->a, at ? half - at : c->bytes);
    for (int turn = -2; turn < 2 * BATCHES; turn++) { // the first two warm up
        if (turn >= 0)
            gpu_mark(c->gpu, turn);
        for (int i = 0; i < BATCH_LENGTH; i++)
            if (turn % 2)
                gpu_copy(c->gpu, c->scratch + apart, c->scratch, half);
            else if (!permute(c, error))
                return false;
    }
    gpu_mark(c->gpu, 2 * BATCHES);
    if (!gpu_wait(c->gpu, error))
        return false;
    for (int who = 0; who < 2; who++) {
        double times[BATCHES];
        for (int batch = 0; batch < BATCHES; batch++)
            times[batch] = gpu_microseconds_after(c->gpu, 2 * batch + who) / BATCH_LENGTH;
        qsort(times, BATCHES, sizeof *times, compare_times);
        medians[who] = times[BATCHES / 2];
    }
    return true;
}

static bool measure(Case *c, double medians[2], Error *error) {
    weft_error cause;
    const weft_tensor a = {"f32", c->rank, c->extents, NULL, NULL}, b = {.modes = c->order};
    weft_status status =
        weft_compile_permute(&a, &b, WEFT_ROW_MAJOR | WEFT_WITH_BETA, NULL, &c->kernel, &cause);
    c->host = malloc(c->bytes);
    return succeeds(status, &cause, error) && (c->host || status_no_memory(error)) &&
           upload(c, &c->a, A_PERIOD, error) && upload(c, &c->b, B_PERIOD, error) && check(c, error) &&
           race(c, medians, error);
}

int main(int argc, char **argv) {
    Jobs jobs = {0};
    Device device;
    Gpu gpu;
    Error error;
    jobs_read(&(Words){(const char **)argv + 1, argc - 1}, &jobs);
    if (!report_choose_device(&(weft_options)WEFT_OPTIONS_INIT, true, &device, &error) ||
        !gpu_open(&device, &gpu, &error))
        return report_error(NULL, &error);
    int status = jobs.status, count = 0;
    double logarithms = 0, medians[2] = {0};
    printf("%-16s %10s %10s %6s\n", "name", "us", "copy_us", "share");
    for (const Job *job = jobs.items; job < jobs.items + jobs.count; job++) {
        Case c = {.gpu = &gpu};
        if (read_case(job, &c, &error) && measure(&c, medians, &error)) {
            printf("%-16s %10.1f %10.1f %6.3f\n", job->name, medians[0], medians[1], medians[1] / medians[0]);
            logarithms += log(medians[1] / medians[0]);
            count++;
        } else {
            status = report_error(job->place, &error);
        }
        gpu_free(&gpu, c.a);
        gpu_free(&gpu, c.b);
        gpu_free(&gpu, c.scratch);
        weft_kernel_free(c.kernel);
        free(c.host);
    }
    if (count)
        printf("geometric mean %.3f over %d\n", exp(logarithms / count), count);
    gpu_close(&gpu);
    jobs_free(&jobs);
    return status;
}
