// `weft bench`: each job's time, as a share of the time of the driver's copy of as many bytes.
#include "client/cli/bench.h"

#include <inttypes.h>
#include <math.h>

// For ranking many plans: about 3 ms each at a few hundred megabytes.
static const Pace QUICK_PACE = {.batches = 3, .batch_us = 400};

static double share_of(const Trial *trial, const Candidate *candidate, double copy_us) {
    return trial->bytes > 1 && candidate->us > 0 ? copy_us / candidate->us : 0;
}

static json_t *row_as_json(const Trial *trial, const Candidate *candidate, double copy_us) {
    return json_pack("{so sI sI sf sf sf ss sb}", "name", wire_string(trial->job->name), "bytes",
                     (json_int_t)trial->bytes, "sector_bytes", (json_int_t)trial->sector_bytes, "us",
                     candidate->us, "copy_us", copy_us, "share", share_of(trial, candidate, copy_us), "plan",
                     candidate->code->plan, "tuned", candidate->code->tuned);
}

static void print_row(BenchTable *table, const Trial *trial, const Candidate *candidate, double copy_us,
                      const char *note) {
    if (table->rows++ == 0)
        printf("%-24s %12s %10s %10s %6s\n", "name", "bytes", "us", "copy_us", "share");
    report_text(stdout, trial->job->name, 24);
    printf(" %12" PRId64 " %10.2f %10.2f %6.3f%s", trial->bytes, candidate->us, copy_us,
           share_of(trial, candidate, copy_us), *note ? "  " : "");
    report_text(stdout, note, 0);
    putchar('\n');
}

// A job that moves nothing has no share.
static void count_share(BenchTable *table, const char *name, double share) {
    if (share <= 0)
        return;
    table->log_sum += log(share);
    if (table->shares++ == 0 || share < table->worst) {
        table->worst = share;
        snprintf(table->worst_name, sizeof table->worst_name, "%s", name);
    }
}

bool bench_judge(Trial *trial, Candidate *candidates, int count, void *context, Error *error) {
    (void)count;
    BenchTable *table = context;
    double copy_us;
    if (!series_try(trial, candidates, FULL_PACE, true, &copy_us)) {
        *error = candidates->error;
        return false;
    }
    if (table->json)
        report_json(row_as_json(trial, candidates, copy_us));
    else
        print_row(table, trial, candidates, copy_us, candidates->code->tuned ? "tuned" : "");
    count_share(table, trial->job->name, share_of(trial, candidates, copy_us));
    return true;
}

// The fastest plan whose whole output is right, or NULL. Its time stays the one that it was ranked by.
static const Candidate *confirm_fastest(Trial *trial, Candidate *candidates, int count) {
    for (Candidate *fastest; (fastest = series_fastest(candidates, count));) {
        double ranked_us = fastest->us;
        bool is_right = series_try(trial, fastest, QUICK_PACE, true, NULL);
        fastest->us = ranked_us;
        if (is_right)
            return fastest;
    }
    return NULL;
}

static void print_plan(BenchTable *table, const Trial *trial, const Candidate *candidate, int rank,
                       double copy_us, bool is_fastest) {
    if (candidate->error.code && table->json) {
        report_json(json_pack("{so ss si so}", "name", wire_string(trial->job->name), "plan", candidate->plan,
                              "rank", rank, "error", wire_string(candidate->error.message)));
    } else if (candidate->error.code) {
        report_error(candidate->plan, &candidate->error);
    } else if (table->json) {
        json_t *row = service_with(row_as_json(trial, candidate, copy_us), "rank", json_integer(rank));
        report_json(service_with(row, "fastest", json_boolean(is_fastest)));
    } else {
        print_row(table, trial, candidate, copy_us, candidate->plan);
    }
}

static bool judge_plans(Trial *trial, Candidate *candidates, int count, void *context, Error *error) {
    BenchTable *table = context;
    Contestant copy = {0};
    if (!timing_race(trial, (Pace){9, QUICK_PACE.batch_us}, &copy, 1, error))
        return false;
    int tried = 0, failed = 0;
    while (tried < count && (series_try(trial, &candidates[tried++], QUICK_PACE, false, NULL) ||
                             gpu_wait(&trial->rig->gpu, error)))
        continue; // until a fault takes the context down
    const Candidate *fastest =
        gpu_wait(&trial->rig->gpu, error) ? confirm_fastest(trial, candidates, tried) : NULL;
    for (int i = 0; i < tried; i++) {
        print_plan(table, trial, &candidates[i], i, copy.median, fastest && &candidates[i] == fastest);
        failed += candidates[i].error.code != ERROR_NONE;
    }
    if (fastest)
        count_share(table, trial->job->name, share_of(trial, fastest, copy.median));
    return !failed || fail(error, ERROR_INTERNAL, NULL, "%d of %d plans failed", failed, tried);
}

void bench_summarise(const BenchTable *table) {
    if (table->shares == 0)
        return;
    FILE *stream = table->json ? stderr : stdout;
    fprintf(stream, "geometric mean %.3f over %d; the worst is %.3f, ", exp(table->log_sum / table->shares),
            table->shares, table->worst);
    report_text(stream, table->worst_name, 0);
    fputc('\n', stream);
}

int command_bench(const Arguments *arguments) {
    Error error;
    if (arguments->plans && arguments->options.plan) {
        fail(&error, ERROR_INVALID_ARGUMENT, "--plan", "cannot be given with --plans");
        return report_error(NULL, &error);
    }
    BenchTable table = {.json = arguments->json};
    int status = series_run_files(arguments, arguments->plans ? judge_plans : bench_judge, &table);
    bench_summarise(&table);
    return status;
}
