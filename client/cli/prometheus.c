// `weft stats --prometheus`: the statistics in Prometheus's text format, under its names and in its units.
#include "client/cli/command.h"

#include <string.h>

typedef struct {
    const char *statistic, *name, *help; // a name that ends in _total is a counter's
} Metric;

static const Metric METRICS[] = {
    {"calls", "calls_total", "Calls of every method."},
    {"hits", "hits_total", "Kernels that the cache or its base could serve."},
    {"misses", "misses_total", "Kernels that they could not."},
    {"compiles", "compiles_total", "Kernels compiled."},
    {"compile_failures", "compile_failures_total", "Compiles that failed through no fault of the request."},
    {"worker_failures", "worker_failures_total", "Workers that died or hung on a task."},
    {"queue_depth", "queued_tasks", "Tasks that wait for a worker."},
    {"workers", "workers", "Worker processes."},
    {"workers_busy", "workers_busy", "Worker processes that are at work."},
    {"connections", "connections", "Open connections."},
    {"uptime_s", "uptime_seconds", "Time since the daemon started."},
    {"entries", "cache_entries", "Kernels in the cache."},
    {"bytes", "cache_used_bytes", "What the cache holds."},
    {"cache_size", "cache_limit_bytes", "The most that the cache's file may take."},
    {"tuned_plans", "cache_tuned_plans", "Tuned plans in the cache."},
    {"base_entries", "base_entries", "Kernels in the base bundle."},
    {"evictions", "cache_evictions_total", "Kernels that this daemon evicted."},
    {"damaged", "cache_damaged_total", "Reads that met a damaged item, and files set aside."},
    {"cache_writable", "cache_writable", "Whether new kernels reach the disk."},
    {"remote_connected", "remote_connected", "Whether the remote answers."},
    {"remote_hits", "remote_hits_total", "Kernels found in the remote."},
    {"remote_writes", "remote_writes_total", "Kernels written to the remote."},
    {"remote_rejected", "remote_rejected_total", "Entries of the remote that failed their MAC."},
    {"remote_errors", "remote_errors_total", "Failed connections to the remote, and refused commands."},
    {"remote_bytes_read", "remote_read_bytes_total", "Bytes of entries read from the remote."},
    {"remote_bytes_written", "remote_written_bytes_total", "Bytes of entries written to the remote."},
};

static void print_heading(const char *name, const char *type, const char *help) {
    printf("# HELP weft_%s %s\n# TYPE weft_%s %s\n", name, help, name, type);
}

static double value_of(const json_t *stats, const char *statistic) {
    const json_t *value = json_object_get(stats, statistic);
    return json_is_true(value) ? 1 : json_number_value(value);
}

static void print_label(const char *before, const char *name, const char *value) {
    printf("%s%s=\"", before, name);
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            putchar('\\');
        putchar(*value == '\n' ? 'n' : *value);
    }
    putchar('"');
}

static void print_compile_times(const json_t *stats) {
    static const char *const QUANTILES[][2] = {{"0.5", "compile_ms_median"}, {"0.99", "compile_ms_p99"}};
    long long count = number_in(stats, "compiles");
    print_heading("compile_duration_seconds", "summary",
                  "Time in the worker; quantiles of the latest 1,024.");
    for (int i = 0; i < 2 && count; i++)
        printf("weft_compile_duration_seconds{quantile=\"%s\"} %.6g\n", QUANTILES[i][0],
               value_of(stats, QUANTILES[i][1]) / 1000);
    printf("weft_compile_duration_seconds_sum %.15g\n", value_of(stats, "compile_us_total") / 1e6);
    printf("weft_compile_duration_seconds_count %lld\n", count);
}

void prometheus_print(const json_t *stats) {
    print_heading("daemon_info", "gauge", "The daemon's release and its cache's folder.");
    print_label("weft_daemon_info{", "release", text_in(stats, "release"));
    print_label(",", "cache_dir", text_in(stats, "cache_dir"));
    puts("} 1");
    for (const Metric *metric = METRICS; metric < METRICS + sizeof METRICS / sizeof *METRICS; metric++) {
        if (!json_object_get(stats, metric->statistic))
            continue;
        print_heading(metric->name, strstr(metric->name, "_total") ? "counter" : "gauge", metric->help);
        printf("weft_%s %.17g\n", metric->name, value_of(stats, metric->statistic));
    }
    print_compile_times(stats);
}
