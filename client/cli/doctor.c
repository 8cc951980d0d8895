// `weft doctor`: says what works on this machine and why the rest does not. With --self-test it goes on to
// check and time built-in jobs on the GPU. All of it goes to standard output, to be pasted in a bug report.
#include "client/cli/bench.h"
#include "client/cli/checkup.h"

#include <stdlib.h>
#include <unistd.h>

extern const char SELF_TEST_CONFORMANCE[], SELF_TEST_BANDWIDTH[];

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
        checkup_say("bandwidth", "not measured, as host is not for speed");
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
    Checkup checkup = {.options = &arguments->options};
    checkup_machine();
    bool ok = checkup_daemon(&checkup);
    checkup_gpus(&checkup);
    checkup_compilers(&checkup);
    if (ok) // after the compiles, whose writes show whether there is room
        checkup_cache(&checkup);
    Error error;
    Device device;
    if (!report_choose_device(&arguments->options, true, &device, &error)) {
        checkup_fail(&checkup, "target", "%s", error.message);
        ok = false;
    }
    ok = ok && (arguments->self_test ? self_test(*arguments, &device)
                                     : check_jobs(arguments, &device, "test kernel", PROBE));
    ok = ok && checkup.failures == 0;
    printf("\n%s\n", ok ? "All is well." : "Something FAILED; see above.");
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
