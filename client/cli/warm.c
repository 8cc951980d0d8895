// `weft warm`: compiles files of requests for several targets, on all the daemon's workers.
#include "client/cli/job.h"
#include "client/cli/pipeline.h"
#include "client/code.h"
#include "client/status.h"

#include <stdlib.h>
#include <unistd.h>

typedef struct {
    bool cached;
    Error error;
} Warmed;

typedef struct {
    weft_options options;
    Jobs jobs;
    Device *devices;
    int device_count;
    Warmed *outcomes; // for each device, for each job
} Warming;

static void warm_one(void *context, int number) {
    Warming *warming = context;
    Warmed *outcome = &warming->outcomes[number];
    if (code_prefetch(&warming->options, &warming->devices[number / warming->jobs.count],
                      warming->jobs.items[number % warming->jobs.count].text, true, &outcome->cached,
                      &outcome->error))
        outcome->error.code = ERROR_NONE;
}

static bool choose_devices(const Words *targets, Warming *warming, Error *error) {
    warming->device_count = targets->count ? targets->count : 1;
    warming->devices = calloc((size_t)warming->device_count, sizeof(Device));
    warming->outcomes =
        calloc((size_t)warming->device_count * (size_t)warming->jobs.count + 1, sizeof(Warmed));
    if (!warming->devices || !warming->outcomes)
        return status_no_memory(error);
    for (int i = 0; i < warming->device_count; i++) {
        weft_options options = warming->options;
        options.target = targets->count ? targets->items[i] : NULL;
        if (!report_choose_device(&options, false, &warming->devices[i], error))
            return false;
    }
    return true;
}

// A fault of the target is reported once, and not for each of its jobs.
static int report_outcome(const Warming *warming, int number, const Device **faulty) {
    const Error *error = &warming->outcomes[number].error;
    const Device *device = &warming->devices[number / warming->jobs.count];
    if (error->code == ERROR_UNKNOWN_TARGET || error->code == ERROR_NO_COMPILER) {
        bool is_news = *faulty != device;
        *faulty = device;
        return is_news ? report_error(device->target.id, error) : EXIT_SUCCESS;
    }
    char place[512];
    snprintf(place, sizeof place, "%.400s: for %s", warming->jobs.items[number % warming->jobs.count].place,
             device->target.id);
    return report_error(place, error);
}

static void warn_if_not_kept(const weft_options *options, int compiled) {
    WireMessage reply;
    if (!compiled || !service_call(options, &(Query){.method = "stats"}, &reply, &(Error){0}))
        return;
    const json_t *stats = json_object_get(reply.json, "stats");
    const char *note = text_in(stats, "cache_note");
    if (json_is_false(json_object_get(stats, "cache_writable")))
        report_warning(NULL, "these kernels end with the daemon: %s",
                       *note ? note : "there is no cache folder");
    if (number_in(stats, "evictions") && number_in(stats, "entries") < compiled)
        report_warning(NULL, "the cache has room for only %lld of them; raise --cache-size",
                       number_in(stats, "entries"));
    wire_message_free(&reply);
}

static int follow(const Warming *warming, Pipeline *pipeline, int total) {
    bool shows_progress = isatty(STDERR_FILENO);
    int status = warming->jobs.status, compiled = 0, cached = 0, failed = warming->jobs.bad;
    const Device *faulty = NULL;
    for (int number = 0; number < total; number++) {
        if (shows_progress) {
            fprintf(stderr, "%d of %d", number, total);
            fflush(stderr);
        }
        pipeline_await(pipeline, number);
        if (shows_progress)
            fputs("\r\033[K", stderr);
        const Warmed *outcome = &warming->outcomes[number];
        if (outcome->error.code)
            status = report_worse(status, report_outcome(warming, number, &faulty));
        ++*(outcome->error.code ? &failed : outcome->cached ? &cached : &compiled);
    }
    fflush(stderr);
    printf("%d compiled, %d already cached, %d failed\n", compiled, cached, failed);
    warn_if_not_kept(&warming->options, compiled);
    return status;
}

int command_warm(const Arguments *arguments) {
    Warming warming = {.options = arguments->options};
    jobs_read(&arguments->operands, &warming.jobs);
    Error error;
    Pipeline *pipeline = NULL;
    bool ok = choose_devices(&arguments->targets, &warming, &error);
    int total = warming.device_count * warming.jobs.count;
    ok = ok && pipeline_start(&warming.options, total, warm_one, &warming, &pipeline, &error);
    int status = ok ? follow(&warming, pipeline, total) : report_error(NULL, &error);
    pipeline_finish(pipeline);
    free(warming.outcomes);
    free(warming.devices);
    jobs_free(&warming.jobs);
    return status;
}
