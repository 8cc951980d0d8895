// `weft doctor`: says what works on this machine and why the rest does not. With --self-test it goes on to
// check and time built-in jobs on the GPU. All of it goes to standard output, to be pasted in a bug report.
#include "client/cli/bench.h"
#include "protocol/wire/paths.h"

#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

extern const char SELF_TEST_CONFORMANCE[], SELF_TEST_BANDWIDTH[];

static void print_line(const char *subject, const char *prefix, const char *text) {
    printf("%-18s %s", subject, prefix);
    report_text(stdout, text, 0);
    putchar('\n');
}

static void describe_machine(void) {
    static const char *const SETTINGS[] = {"WEFT_AUTOSTART",
                                           "WEFT_HIPRTC",
                                           "WEFT_NVRTC",
                                           "WEFT_HOST_CXX",
                                           "WEFT_HOST_FLAGS",
                                           "ROCM_PATH",
                                           "HSA_OVERRIDE_GFX_VERSION",
                                           "HSA_XNACK",
                                           "HIP_VISIBLE_DEVICES",
                                           "ROCR_VISIBLE_DEVICES",
                                           "CUDA_VISIBLE_DEVICES"};
    print_line("weft", "", weft_version());
    struct utsname system;
    if (uname(&system) == 0)
        printf("%-18s %s %s %s\n", "system", system.sysname, system.release, system.machine);
    for (size_t i = 0; i < sizeof SETTINGS / sizeof *SETTINGS; i++)
        if (getenv(SETTINGS[i])) {
            char prefix[64];
            snprintf(prefix, sizeof prefix, "%s=", SETTINGS[i]);
            print_line("environment", prefix, getenv(SETTINGS[i]));
        }
    Error error;
    char socket[SOCKET_PATH_SIZE];
    print_line("socket", "", paths_socket(socket, &error) ? socket : error.message);
}

static bool describe_daemon(const weft_options *options) {
    Error error;
    WireMessage reply;
    if (!service_call(options, &(Query){.method = "hello"}, &reply, &error)) {
        print_line("daemon", "FAILED: ", error.message);
        return false;
    }
    char facts[128];
    snprintf(facts, sizeof facts, "pid %lld, %lld workers, protocol %lld, release ",
             number_in(reply.json, "pid"), number_in(reply.json, "workers"),
             number_in(reply.json, "protocol"));
    print_line("daemon", facts, text_in(reply.json, "release"));
    print_line("generator", "", text_in(reply.json, "generator"));
    wire_message_free(&reply);
    if (service_call(options, &(Query){.method = "stats"}, &reply, &error)) {
        const json_t *stats = json_object_get(reply.json, "stats");
        snprintf(facts, sizeof facts, "%lld entries, %lld bytes, in ", number_in(stats, "entries"),
                 number_in(stats, "bytes"));
        print_line("cache", facts, text_in(stats, "cache_dir"));
        wire_message_free(&reply);
    }
    return true;
}

static void describe_compilers(const weft_options *options) {
    Error error;
    WireMessage reply;
    if (!service_call(options, &(Query){.method = "compilers"}, &reply, &error)) {
        print_line("compilers", "FAILED: ", error.message);
        return;
    }
    const json_t *compilers = json_object_get(reply.json, "compilers");
    for (size_t i = 0; i < json_array_size(compilers); i++) {
        const json_t *compiler = json_array_get(compilers, i);
        char subject[32];
        snprintf(subject, sizeof subject, "compiler, %s", text_in(compiler, "vendor"));
        bool found = wire_reply_ok(compiler, &error);
        print_line(subject, found ? "" : "none: ", found ? text_in(compiler, "name") : error.message);
    }
    wire_message_free(&reply);
}

static void describe_gpus(const Runtime *runtime) {
    Error error;
    Device device;
    char subject[32], facts[128];
    int number = 0;
    for (; runtime_find_device(runtime->name, number, &device, &error); number++) {
        snprintf(subject, sizeof subject, "%s device %d", runtime->name, number);
        snprintf(facts, sizeof facts, "%s, runtime %d.%d, ", device.target.id, device.version / 1000,
                 device.version % 1000);
        print_line(subject, facts, device.model);
    }
    snprintf(subject, sizeof subject, "%s device", runtime->name);
    if (number == 0 || error.code != ERROR_NO_DEVICE)
        print_line(subject, error.code == ERROR_NO_DEVICE ? "none: " : "FAILED: ", error.message);
}

static bool judge_output(Trial *trial, Candidate *candidates, int count, void *context, Error *error) {
    (void)count;
    bool ok = series_try(trial, candidates, (Pace){.batches = 1}, true, NULL);
    *error = candidates->error;
    *(int *)context += ok;
    return ok;
}

// Runs the jobs in `text`, and says how many there were.
static int run_jobs(const Arguments *arguments, const Device *device, const char *name, const char *text,
                    Judge *judge, void *context) {
    Error error;
    Jobs jobs = {0};
    jobs_read_text(name, text, &jobs);
    jobs_bind(&jobs, &(Words){0}, &error);
    series_run(arguments, device, &jobs, judge, context);
    int total = jobs.count + jobs.bad;
    jobs_free(&jobs);
    return total;
}

static bool check_jobs(const Arguments *arguments, const Device *device, const char *subject,
                       const char *text) {
    int passed = 0, total = run_jobs(arguments, device, subject, text, judge_output, &passed);
    printf("%-18s %d of %d right on %s, with pointers %s%s\n", subject, passed, total, device->target.id,
           arguments->misalign ? "misaligned" : "aligned", passed == total ? "" : ": FAILED");
    return passed == total;
}

static bool self_test(Arguments arguments, const Device *device) {
    bool ok = true;
    for (arguments.misalign = 0; arguments.misalign < 2; arguments.misalign++)
        ok = check_jobs(&arguments, device, "conformance", SELF_TEST_CONFORMANCE) && ok;
    if (device->runtime == &HOST_RUNTIME) {
        print_line("bandwidth", "", "not measured, as host is not for speed");
        return ok;
    }
    putchar('\n');
    arguments.misalign = 0;
    arguments.untuned = true;
    BenchTable table = {0};
    int total = run_jobs(&arguments, device, "bandwidth", SELF_TEST_BANDWIDTH, bench_judge, &table);
    bench_summarise(&table);
    return ok && table.rows == total;
}

int command_doctor(const Arguments *arguments) {
    static const char PROBE[] = "{\"name\": \"doctor\", \"src\": {\"dtype\": \"f16\", \"shape\": [67, 131],"
                                " \"chain\": [{\"op\": \"permute\", \"order\": [1, 0]}]}}";
    setvbuf(stdout, NULL, _IOLBF, 0);
    dup2(STDOUT_FILENO, STDERR_FILENO); // the jobs' errors belong in the report
    describe_machine();
    bool ok = describe_daemon(&arguments->options);
    if (ok)
        describe_compilers(&arguments->options);
    describe_gpus(&HIP_RUNTIME);
    describe_gpus(&CUDA_RUNTIME);
    Error error;
    Device device;
    if (!report_choose_device(&arguments->options, true, &device, &error)) {
        print_line("target", "FAILED: ", error.message);
        ok = false;
    }
    ok = ok && (arguments->self_test ? self_test(*arguments, &device)
                                     : check_jobs(arguments, &device, "test kernel", PROBE));
    printf("\n%s\n", ok ? "All is well." : "Something FAILED; see above.");
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
