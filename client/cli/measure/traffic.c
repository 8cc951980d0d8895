// How many elements of each buffer a job touches. Most jobs plainly touch all, which their subscripts and
// transforms show. For the rest the device finds out: plain kernels mark what each use touches, and the marks
// are counted.
#include "client/cli/measure/marking.h"
#include "protocol/base/integers.h"
#include "protocol/base/json_text.h"

#include <stdlib.h>
#include <string.h>

enum { MOVES_AT_ONCE = 32 };

// The uses of one buffer as one type, all reads or all writes. In place, an element so counts twice.
typedef struct {
    Use *uses;
    int count;
    const Buffer *buffer;
    Dtype dtype;
    int64_t extent, parts;
} Group;

typedef struct {
    Trial *trial;
    Group *groups;
    int group_count;
    const Group *group; // of which the `first` use and some after it are to be marked,
    int first;
    Text request; // by this
    bool scatters;
} Counting;

static void group_uses(void *context) {
    Counting *counting = context;
    Trial *trial = counting->trial;
    Uses uses = uses_list(&trial->arena, trial->request, trial->results);
    for (const Use *use = uses.items; use != uses.items + uses.count; use++) {
        const View *view = &use->graph->views[use->view].view;
        const Buffer *buffer = &trial->request->buffers[view->buffer];
        Group *group = NULL;
        for (Group *old = counting->groups; old != counting->groups + counting->group_count; old++)
            if (old->buffer == buffer && old->dtype == view->dtype && old->uses->writes == use->writes)
                group = old;
        if (!group) {
            group = ARENA_PUSH(&trial->arena, counting->groups, counting->group_count);
            *group = (Group){.buffer = buffer,
                             .dtype = view->dtype,
                             .parts = buffer->has_parts ? trial->results[buffer->parts] : 1};
        }
        group->extent = max64(group->extent, trial->results[view->extent]);
        *ARENA_PUSH(&trial->arena, group->uses, group->count) = *use;
    }
}

static bool is_whole(const Group *group, const int64_t *results) {
    for (const Use *use = group->uses; use < group->uses + group->count; use++)
        if (results[use->graph->views[use->view].view.extent] == group->extent &&
            use_touches_all(use, results))
            return true;
    return group->extent == 0 || group->parts == 0;
}

static void write_request(void *context) {
    Counting *counting = context;
    const Group *group = counting->group;
    Text *out = &counting->request;
    *out = (Text){.arena = &counting->trial->arena};
    text_printf(out, "{\"moves\":[");
    for (int i = counting->first; i < group->count && i < counting->first + MOVES_AT_ONCE; i++) {
        text_append(out, ",", i > counting->first);
        marking_write(out, counting->trial, &group->uses[i], group->extent);
        counting->scatters |= group->count == 1 && use_scatters(out->arena, &group->uses[i]);
    }
    text_printf(out, "]}");
}

// The chains may mention the job's variables, so the marking request declares the same.
static bool make_job(Counting *counting, Job *job, Error *error) {
    json_t *request, *variables = json_object_get(counting->trial->job->request, "vars");
    if (!arena_run(&counting->trial->arena, write_request, counting, error) ||
        !json_text_load(counting->request.data, counting->request.size, ERROR_INTERNAL, &request, NULL,
                        error))
        return false;
    if (variables)
        json_object_set(request, "vars", variables);
    return job_create(request, "marks", 1, job, error);
}

static bool mark(Counting *counting, weft_buffer marks, weft_buffer one, Error *error) {
    Trial *trial = counting->trial;
    Gpu *gpu = &trial->rig->gpu;
    weft_options options = trial->rig->options;
    options.plan = "plain";
    Job job = {0};
    Instance *instance = NULL;
    bool ok = make_job(counting, &job, error) &&
              instance_fetch(&options, &gpu->device, job.text, job.layout, &instance, error);
    weft_buffer buffers[MAX_BUFFERS];
    for (int i = 0; ok && i < weft_buffer_count(job.layout); i++) {
        const weft_buffer_info *about = weft_buffer_at(job.layout, i);
        int own = weft_buffer_find(trial->job->layout, about->name);
        if (own >= 0)
            buffers[i] = trial->expected[own].argument;
        else
            buffers[i] = about->written ? marks : one;
    }
    ok = ok && instance_launch(instance, job.layout, buffers, trial->job->values, gpu->stream, 0, error) &&
         gpu_wait(gpu, error);
    instance_free(instance);
    job_free(&job);
    return ok;
}

typedef struct {
    int64_t marked, sectors;
    uint32_t any_bits; // more than the lowest if an element was marked twice
} Tally;

static bool count_marks(Rig *rig, const char *marks, size_t size, size_t in_a_sector, Tally *tally,
                        Error *error) {
    for (size_t at = 0; at < size; at += STAGING_BYTES) {
        size_t piece = size - at < STAGING_BYTES ? size - at : STAGING_BYTES;
        gpu_download(&rig->gpu, rig->staging, marks + at, piece);
        if (!gpu_wait(&rig->gpu, error))
            return false;
        const uint32_t *words = (const uint32_t *)rig->staging;
        uint32_t marked = 0, any_bits = 0;
        for (size_t first = 0, count = piece / sizeof *words; first < count; first += in_a_sector) {
            uint32_t bits = 0;
            for (size_t i = first, end = first + in_a_sector < count ? first + in_a_sector : count; i < end;
                 i++) {
                marked += words[i] != 0;
                bits |= words[i];
            }
            tally->sectors += bits != 0;
            any_bits |= bits;
        }
        tally->marked += marked;
        tally->any_bits |= any_bits;
    }
    return true;
}

static bool count_by_marking(Counting *counting, const Group *group, int64_t *elements, int64_t *sectors,
                             Error *error) {
    static const uint32_t UNIT = 1;
    Rig *rig = counting->trial->rig;
    size_t size = (size_t)*elements * sizeof UNIT;
    char *marks = rig_reserve(rig, &rig->scratch, size + sizeof UNIT);
    if (!gpu_wait(&rig->gpu, error))
        return false;
    gpu_set(&rig->gpu, marks, 0, size);
    gpu_upload(&rig->gpu, marks + size, &UNIT, sizeof UNIT);
    counting->group = group;
    counting->scatters = false;
    for (counting->first = 0; counting->first < group->count; counting->first += MOVES_AT_ONCE)
        if (!mark(counting, (weft_buffer){marks, size}, (weft_buffer){marks + size, sizeof UNIT}, error))
            return fail(error, error->code, NULL, "counting the bytes moved: %s", error->message);
    Tally tally = {0};
    if (!count_marks(rig, marks, size, (size_t)(8 * SECTOR_BYTES / DTYPES[group->dtype].bits), &tally, error))
        return false;
    *elements = tally.marked;
    *sectors = tally.sectors;
    return !counting->scatters || tally.any_bits <= 1 ||
           fail(error, ERROR_INVALID_ARGUMENT, group->buffer->name,
                "with these tables an element is stored twice, so no output can be checked; give the job "
                "\"tables\" that do not repeat");
}

bool traffic_count(Trial *trial, Error *error) {
    Counting counting = {.trial = trial};
    if (!arena_run(&trial->arena, group_uses, &counting, error))
        return false;
    trial->bytes = trial->sector_bytes = 0;
    for (const Group *group = counting.groups; group != counting.groups + counting.group_count; group++) {
        int64_t elements = group->extent * group->parts;
        int64_t sectors = ceil_div(elements * DTYPES[group->dtype].bits, 8 * SECTOR_BYTES);
        if (!is_whole(group, trial->results) &&
            !count_by_marking(&counting, group, &elements, &sectors, error))
            return false;
        trial->sector_bytes += sectors * SECTOR_BYTES;
        trial->bytes += ceil_div(elements * DTYPES[group->dtype].bits, 8);
    }
    return true;
}
