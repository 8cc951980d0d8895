#include "client/cli/measure/series.h"

#include "client/cli/pipeline.h"
#include "client/status.h"
#include "client/tiers/scope.h"

#include <stdlib.h>
#include <string.h>

const Pace FULL_PACE = {.batches = 7, .batch_us = 3000};

// Each job has `width` candidates: the plain kernel, and then room for the plans that are asked for.
typedef struct {
    const Arguments *arguments;
    const Device *device;
    const Jobs *jobs;
    int width;
    Candidate *candidates;
    WireMessage *plans; // for each job, the reply that its candidates' texts are in
} Series;

// A job whose plans cannot be listed is left with none, and the reason in its first candidate.
static void list_plans(void *context, int number) {
    Series *series = context;
    Candidate *candidates = &series->candidates[number * series->width];
    const weft_options *options = &series->arguments->options;
    json_t *fields =
        service_with(service_target_fields(options, series->device), "most", json_integer(series->width - 1));
    if (service_ask(options, "plans", fields, candidates->job->text, &series->plans[number],
                    &candidates->error))
        candidates->error.code = ERROR_NONE;
    const json_t *plans = json_object_get(series->plans[number].json, "plans");
    for (int i = 1; i < series->width; i++) {
        candidates[i].plan = json_string_value(json_array_get(plans, (size_t)i - 1));
        candidates[i].job = candidates[i].plan ? candidates->job : NULL;
    }
}

static void fetch_candidate(void *context, int number) {
    const Series *series = context;
    Candidate *candidate = &series->candidates[number];
    weft_options options = series->arguments->options;
    options.plan = candidate->plan;
    Device device = *series->device;
    if (series->arguments->untuned)
        device.model[0] = '\0';
    if (candidate->job && !candidate->error.code &&
        code_fetch(&options, &device, candidate->job->text, candidate->job->layout, &candidate->code,
                   &candidate->error))
        candidate->error.code = ERROR_NONE;
}

static bool start_compiling(Series *series, Pipeline **pipeline, Error *error) {
    const Arguments *arguments = series->arguments;
    int job_count = series->jobs->count, total = job_count * series->width;
    for (int i = 0; i < total; i++) {
        series->candidates[i].job = &series->jobs->items[i / series->width];
        series->candidates[i].plan = i % series->width ? arguments->options.plan : "plain";
    }
    if (arguments->plans) {
        if (!pipeline_start(&arguments->options, job_count, list_plans, series, pipeline, error))
            return false;
        pipeline_await(*pipeline, job_count - 1);
        pipeline_finish(*pipeline);
    }
    return pipeline_start(&arguments->options, total, fetch_candidate, series, pipeline, error);
}

static bool judge_job(Rig *rig, Candidate *candidates, int width, Judge *judge, void *context, Error *error) {
    int count = 0;
    while (count + 1 < width && candidates[count + 1].job)
        count++;
    *error = candidates->error;
    if (error->code)
        return false;
    if (count == 0)
        return fail(error, ERROR_PROTOCOL, NULL, "the daemon lists no plan");
    Trial trial;
    bool ok = trial_prepare(rig, candidates->job, candidates->code, &trial, error) &&
              judge(&trial, candidates + 1, count, context, error);
    trial_free(&trial);
    return ok;
}

// A kernel that faults leaves its context useless, so the jobs after it get a new one.
static int judge_jobs(Series *series, Pipeline *pipeline, Judge *judge, void *context) {
    Error error;
    Rig rig;
    int status = EXIT_SUCCESS;
    if (!rig_open(series->device, series->arguments, &rig, &error))
        return report_error(NULL, &error);
    // Timing is steadier with no compiler running, but many plans take too long to wait for.
    pipeline_await(pipeline, series->arguments->plans ? -1 : series->jobs->count * series->width - 1);
    for (int i = 0; i < series->jobs->count; i++) {
        pipeline_await(pipeline, (i + 1) * series->width - 1);
        if (!judge_job(&rig, &series->candidates[i * series->width], series->width, judge, context, &error))
            status = report_worse(status, report_error(series->jobs->items[i].place, &error));
        fflush(stdout);
        if (!gpu_wait(&rig.gpu, &error)) {
            rig_close(&rig);
            if (!rig_open(series->device, series->arguments, &rig, &error))
                return report_error(NULL, &error);
        }
    }
    rig_close(&rig);
    return status;
}

int series_run(const Arguments *arguments, const Device *device, const Jobs *jobs, Judge *judge,
               void *context) {
    Series series = {arguments, device, jobs, .width = 1 + (arguments->plans ? arguments->plans : 1)};
    int total = jobs->count * series.width;
    series.candidates = calloc((size_t)total + 1, sizeof(Candidate));
    series.plans = calloc((size_t)jobs->count + 1, sizeof(WireMessage));
    Error error;
    Pipeline *pipeline = NULL;
    bool ok = series.candidates && series.plans ? start_compiling(&series, &pipeline, &error)
                                                : status_no_memory(&error);
    int status = ok ? judge_jobs(&series, pipeline, judge, context) : report_error(NULL, &error);
    pipeline_finish(pipeline);
    for (int i = 0; series.candidates && i < total; i++)
        code_free(series.candidates[i].code);
    for (int i = 0; series.plans && i < jobs->count; i++)
        wire_message_free(&series.plans[i]);
    free(series.candidates);
    free(series.plans);
    return status;
}

// Gives a job the text of the tier that its launches would come to take. Its layout serves as it is.
static bool take_tier(Job *job, int misalign, bool pins_values, Error *error) {
    const weft_layout *layout = job->layout;
    weft_buffer buffers[MAX_BUFFERS];
    for (int i = 0; i < layout->request.buffer_count; i++)
        buffers[i].data = (void *)((uintptr_t)misalign * (uintptr_t)layout->buffers[i].element_bytes);
    Scope scope;
    scope_of_launch(layout, buffers, job->values, &scope);
    for (int i = 0; !pins_values && i < layout->request.program->variable_count; i++)
        scope.values[i] = (Interval){layout->variables[i].min, layout->variables[i].max, 1};
    char *text;
    if (!scope_narrows(&scope, layout))
        return true;
    if (!scope_request(&scope, layout, job->text, &text, error))
        return false;
    free(job->text);
    job->text = text;
    return true;
}

static bool take_tiers(const Arguments *arguments, Jobs *jobs, Error *error) {
    const char *tier = arguments->tier ? arguments->tier : "pointers";
    bool pins_values = strcmp(tier, "values") == 0;
    if (!pins_values && strcmp(tier, "pointers") != 0)
        return strcmp(tier, "none") == 0 ||
               fail(error, ERROR_INVALID_ARGUMENT, "--tier", "`%s` is not none, pointers or values", tier);
    // A plan that is named is one for the request as it stands.
    bool has_tier = pins_values || (arguments->misalign && (arguments->tier || !arguments->options.plan));
    for (int i = 0; has_tier && i < jobs->count; i++)
        if (!take_tier(&jobs->items[i], arguments->misalign, pins_values, error))
            return false;
    return true;
}

int series_run_files(const Arguments *arguments, Judge *judge, void *context) {
    Error error;
    Device device;
    Jobs jobs = {0};
    jobs_read(&arguments->operands, &jobs);
    bool ok = jobs_bind(&jobs, &arguments->variables, &error) && take_tiers(arguments, &jobs, &error) &&
              (jobs.count > 0 || jobs.bad > 0 ||
               fail(&error, ERROR_INVALID_ARGUMENT, NULL, "the files hold no request")) &&
              report_choose_device(&arguments->options, true, &device, &error);
    int status = !ok          ? report_error(NULL, &error)
                 : jobs.count ? series_run(arguments, &device, &jobs, judge, context)
                              : 0;
    status = report_worse(status, jobs.status);
    jobs_free(&jobs);
    return status;
}

bool series_try(Trial *trial, Candidate *candidate, Pace pace, bool whole, double *copy_us) {
    Error *error = &candidate->error;
    Instance *instance;
    if (error->code || !instance_create(&trial->rig->gpu.device, candidate->code, &instance, error))
        return false;
    Contestant contestants[] = {{.instance = instance}, {.instance = NULL}};
    trial_reset(trial);
    bool ok = timing_race(trial, pace, contestants, copy_us ? 2 : 1, error) &&
              verify_output(trial, instance, whole, error);
    instance_free(instance);
    candidate->us = contestants[0].median;
    if (copy_us)
        *copy_us = contestants[1].median;
    return ok;
}

Candidate *series_fastest(Candidate *candidates, int count) {
    Candidate *fastest = NULL;
    for (Candidate *candidate = candidates; candidate < candidates + count; candidate++)
        if (!candidate->error.code && (!fastest || candidate->us < fastest->us))
            fastest = candidate;
    return fastest;
}
