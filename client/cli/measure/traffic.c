// How many elements of each buffer a job touches. Most jobs plainly touch all, which their transforms show.
// For the rest the device finds out: a plain kernel writes marks through each view, and they are counted.
#include "client/cli/measure/trial.h"
#include "protocol/request/traits.h"

#include <stdlib.h>
#include <string.h>

static bool is_empty(const Shape *shape, const int64_t *results) {
    for (int dim = 0; dim < shape->rank; dim++)
        if (results[shape->lengths[dim]] == 0)
            return true;
    return false;
}

// The length of the run of elements that the view's dimensions in memory fill with no gap.
static int64_t dense_elements(const View *view, const int64_t *results) {
    int64_t run = 1;
    for (int dim = 0; dim < view->memory.rank; dim++) {
        int64_t length = results[view->memory.lengths[dim]];
        if (length > 1 && llabs(results[view->strides[dim]]) == run) {
            run *= length;
            dim = -1; // an earlier dimension may continue it
        }
    }
    return run;
}

// A view of a buffer, in a move.
typedef struct {
    int move;
    const char *role;
    const View *view;
} Use;

static int list_uses(const Trial *trial, int buffer, bool writes, Use uses[3 * MAX_MOVES]) {
    int count = 0;
    for (int i = 0; i < trial->request->move_count; i++) {
        const Move *move = &trial->request->moves[i];
        if (is_empty(&move->dst.shape, trial->results))
            continue;
        if (!writes && !move->is_fill && move->src.buffer == buffer)
            uses[count++] = (Use){i, "src", &move->src};
        if (!writes && move->scale_kind == SCALE_VIEW && move->scale.buffer == buffer)
            uses[count++] = (Use){i, "scale", &move->scale};
        if (writes && move->dst.buffer == buffer)
            uses[count++] = (Use){i, "dst", &move->dst};
    }
    return count;
}

// A source is needed only where the destination is valid.
static bool depends_on_destination(const Trial *trial, const Use *use) {
    const View *dst = &trial->request->moves[use->move].dst;
    return use->view != dst && !chain_has(dst->chain, dst->transform_count, TRAIT_TOTAL);
}

static bool touches_all(const Trial *trial, const Use *use, int64_t elements) {
    return chain_has(use->view->chain, use->view->transform_count, TRAIT_ONTO) &&
           !depends_on_destination(trial, use) && dense_elements(use->view, trial->results) == elements;
}

// Names that no request's table is likely to have; if one does, parsing says so.
static const char MARKS[] = "weft_bench_marks", ONE[] = "weft_bench_one";

// The use's view over another buffer: with its own strides, or with all of its elements in one place.
static json_t *view_over(const Trial *trial, const Use *use, const char *buffer, const char *dtype) {
    const View *view = use->view;
    bool spreads = buffer == MARKS;
    json_t *moves = json_object_get(trial->job->request, "moves");
    json_t *move = moves ? json_array_get(moves, (size_t)use->move) : trial->job->request;
    json_t *chain = json_object_get(json_object_get(move, use->role), "chain");
    json_t *shape = json_array(), *strides = json_array();
    for (int dim = 0; dim < view->memory.rank; dim++) {
        json_array_append_new(shape, json_integer(trial->results[view->memory.lengths[dim]]));
        json_array_append_new(strides, json_integer(spreads ? trial->results[view->strides[dim]] : 0));
    }
    return json_pack("{ss ss so so sI sO*}", "buffer", buffer, "dtype", dtype, "shape", shape, "strides",
                     strides, "offset", (json_int_t)(spreads ? trial->results[view->offset] : 0), "chain",
                     chain);
}

// Narrow marks are set by a fill. Wide ones are added to: 1 where the destination is valid, and else 0.
static json_t *marking_request(const Trial *trial, const Use *use, bool wide) {
    json_t *variables = json_object_get(trial->job->request, "vars");
    if (!wide)
        return json_pack("{sO* so si}", "vars", variables, "dst", view_over(trial, use, MARKS, "u8"), "value",
                         1);
    const Use dst = {use->move, "dst", &trial->request->moves[use->move].dst};
    return json_pack("{sO* so so ss}", "vars", variables, "src", view_over(trial, &dst, ONE, "u32"), "dst",
                     view_over(trial, use, MARKS, "u32"), "mode", "add");
}

static bool mark(Trial *trial, const Use *use, bool wide, weft_buffer marks, weft_buffer one, Error *error) {
    Gpu *gpu = &trial->rig->gpu;
    weft_options options = trial->rig->options;
    options.plan = "plain";
    Job job;
    Instance *instance = NULL;
    bool ok = job_create(marking_request(trial, use, wide), "marks", 1, &job, error) &&
              instance_fetch(&options, &gpu->device, job.text, job.layout, &instance, error);
    weft_buffer buffers[MAX_BUFFERS];
    for (int i = 0; ok && i < weft_buffer_count(job.layout); i++) {
        const weft_buffer_info *about = weft_buffer_at(job.layout, i);
        buffers[i] = about->is_table  ? trial->expected[weft_buffer_find(trial->job->layout, about->name)]
                     : about->written ? marks
                                      : one;
    }
    ok = ok && instance_launch(instance, job.layout, buffers, trial->job->values, gpu->stream, 0, error) &&
         gpu_wait(gpu, error);
    instance_free(instance);
    job_free(&job);
    return ok;
}

// `size` is a multiple of 8.
static int64_t count_marks(const char *marks, size_t size, bool wide) {
    int64_t count = 0;
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, marks + at, sizeof word);
        // Narrow marks are 0 or 1, so the product gathers their sum in its top byte.
        count +=
            wide ? ((uint32_t)word != 0) + (word >> 32 != 0) : (int64_t)(word * 0x0101010101010101U >> 56);
    }
    return count;
}

static bool count_by_marking(Trial *trial, const Use *uses, int count, int64_t *elements, Error *error) {
    static const uint32_t UNIT = 1;
    Rig *rig = trial->rig;
    bool wide = false;
    for (int i = 0; i < count; i++)
        wide = wide || depends_on_destination(trial, &uses[i]);
    size_t size = ((size_t)*elements * (wide ? sizeof UNIT : 1) + 7) / 8 * 8;
    char *marks = rig_reserve(rig, &rig->scratch, size + sizeof UNIT);
    if (!gpu_wait(&rig->gpu, error))
        return false;
    gpu_set(&rig->gpu, marks, 0, size);
    gpu_upload(&rig->gpu, marks + size, &UNIT, sizeof UNIT);
    for (int i = 0; i < count; i++)
        if (!mark(trial, &uses[i], wide, (weft_buffer){marks, size}, (weft_buffer){marks + size, sizeof UNIT},
                  error))
            return fail(error, error->code, NULL, "counting the bytes moved: %s", error->message);
    *elements = 0;
    for (size_t at = 0; at < size; at += STAGING_BYTES) {
        size_t part = size - at < STAGING_BYTES ? size - at : STAGING_BYTES;
        gpu_download(&rig->gpu, rig->staging, marks + at, part);
        if (!gpu_wait(&rig->gpu, error))
            return false;
        *elements += count_marks(rig->staging, part, wide);
    }
    return true;
}

static bool count_buffer(Trial *trial, int buffer, bool writes, Error *error) {
    int size = DTYPES[trial->request->buffers[buffer].dtype].size;
    int64_t elements = (int64_t)trial->tried[buffer].bytes / size;
    Use uses[3 * MAX_MOVES];
    int count = list_uses(trial, buffer, writes, uses);
    bool is_whole = elements == 0;
    for (int i = 0; i < count; i++)
        is_whole = is_whole || touches_all(trial, &uses[i], elements);
    if (count && !is_whole && !count_by_marking(trial, uses, count, &elements, error))
        return false;
    trial->bytes += count ? elements * size : 0;
    return true;
}

// In place, an element is both read and written, and so counts twice.
bool traffic_count(Trial *trial, Error *error) {
    trial->bytes = 0;
    for (int buffer = 0; buffer < trial->request->buffer_count; buffer++)
        if (!count_buffer(trial, buffer, false, error) || !count_buffer(trial, buffer, true, error))
            return false;
    return true;
}
