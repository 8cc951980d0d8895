// bench_compile TARGET FILE.jsonl
//
// Times planning and compiling each request in one warm process, as a worker does. For an AMD target it also
// times hipRTC on the same source with its default options. Each is the least CPU time of a few runs.
#include "jit/compiler/compiler.h"
#include "jit/compiler/hiprtc.h"
#include "jit/jit.h"
#include "protocol/request/file.h"
#include "protocol/request/parse.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

enum { RUNS = 2, MOST_REQUESTS = 1024 };
enum { PLAN, COMPILE, DEFAULT, RATIO, COLUMNS };

typedef struct {
    Target target;
    Compiler *compiler;
    double table[COLUMNS][MOST_REQUESTS];
    int rows;
} Bench;

static double milliseconds(struct timeval time) {
    return (double)time.tv_sec * 1e3 + (double)time.tv_usec / 1e3;
}

// A compile waits for nothing, so its CPU time is its latency on an idle machine, and a busy one barely
// changes it. The host compiler is a child.
static double now_ms(void) {
    struct timespec own;
    struct rusage children;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own);
    getrusage(RUSAGE_CHILDREN, &children);
    return (double)own.tv_sec * 1e3 + (double)own.tv_nsec / 1e6 + milliseconds(children.ru_utime) +
           milliseconds(children.ru_stime);
}

// Keeps the time since *start if it is the least so far, and starts again.
static void lap(double *least, double *start) {
    double now = now_ms();
    *least = fmin(*least, now - *start);
    *start = now;
}

static bool run_once(Bench *bench, const json_t *json, double *row, Error *error) {
    Arena arena = {0};
    Request request;
    JitKernel kernel;
    CodeObject code = {0}, ordinary = {0};
    double start = now_ms();
    bool ok = request_from_json(&arena, json, &request, error) &&
              jit_generate(&arena, &request, &(JitOptions){.plan_for = bench->target}, &kernel, error);
    lap(&row[PLAN], &start);
    ok = ok &&
         compiler_compile(bench->compiler, &bench->target, kernel.source, &code.bytes, &code.size, error);
    lap(&row[COMPILE], &start);
    if (ok && bench->target.vendor == VENDOR_AMD) {
        char architecture[96];
        snprintf(architecture, sizeof architecture, "--gpu-architecture=%s", bench->target.id);
        ok = rtc_compile(hiprtc_library(bench->compiler), kernel.source,
                         (const char *const[]){architecture, NULL}, NULL, &ordinary, error);
        lap(&row[DEFAULT], &start);
    }
    free(code.bytes);
    free(ordinary.bytes);
    arena_free(&arena);
    return ok;
}

static void print_row(const char *name, const double *row) {
    printf("%-28s %8.2f %11.1f", name ? name : "", row[PLAN], row[COMPILE]);
    if (!isnan(row[DEFAULT]))
        printf(" %11.1f %6.2f", row[DEFAULT], row[RATIO]);
    printf("\n");
}

static bool measure(Bench *bench, const json_t *json, Error *error) {
    double row[COLUMNS] = {NAN, NAN, NAN};
    for (int run = 0; run < RUNS; run++)
        if (!run_once(bench, json, row, error))
            return false;
    row[RATIO] = row[COMPILE] / row[DEFAULT];
    print_row(json_string_value(json_object_get(json, "name")), row);
    for (int column = 0; column < COLUMNS; column++)
        bench->table[column][bench->rows] = row[column];
    bench->rows++;
    return true;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void summarize(Bench *bench) {
    double median[COLUMNS], most[COLUMNS];
    for (int column = 0; column < COLUMNS; column++) {
        double *values = bench->table[column];
        qsort(values, (size_t)bench->rows, sizeof *values, compare);
        median[column] = (values[(bench->rows - 1) / 2] + values[bench->rows / 2]) / 2;
        most[column] = values[bench->rows - 1];
    }
    print_row("median", median);
    print_row("most", most);
}

static bool run(Bench *bench, const char *target, const char *path, Error *error) {
    RequestFile file;
    double start = now_ms();
    if (!target_parse(target, &bench->target, error) ||
        !compiler_open(bench->target.vendor, &bench->compiler, error) ||
        !request_file_open(path, &file, error))
        return false;
    printf("%s, opened in %.0f ms\n%-28s %8s %11s%s\n", compiler_info(bench->compiler)->name,
           now_ms() - start, "request", "plan_ms", "compile_ms",
           bench->target.vendor == VENDOR_AMD ? "  default_ms  ratio" : "");
    bool ok = true;
    for (RequestEntry entry; ok && bench->rows < MOST_REQUESTS && request_file_next(&file, &entry);) {
        ok = entry.json
                 ? measure(bench, entry.json, error)
                 : fail(error, entry.error.code, NULL, "%s:%d: %s", path, entry.line, entry.error.message);
        json_decref(entry.json);
    }
    request_file_close(&file);
    if (ok && bench->rows > 0)
        summarize(bench);
    return ok;
}

int main(int argc, char **argv) {
    static Bench bench;
    Error error;
    if (argc != 3) {
        fprintf(stderr, "usage: bench_compile TARGET FILE.jsonl\n");
        return 2;
    }
    bool ok = run(&bench, argv[1], argv[2], &error);
    if (!ok)
        fprintf(stderr, "bench_compile: %s\n", error.message);
    compiler_close(bench.compiler);
    return !ok;
}
