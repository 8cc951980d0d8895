// The `weft` command: what its subcommands are given, and how they report.
#ifndef WEFT_CLIENT_CLI_COMMAND_H
#define WEFT_CLIENT_CLI_COMMAND_H

#include "client/service.h"
#include "protocol/base/flags.h"
#include "protocol/program/program.h"

#include <stdio.h>

enum { EXIT_USAGE = 2 }; // also for a bad request

typedef struct {
    Words operands;
    weft_options options; // its `target` is the first of `targets`
    Words targets, variables, inputs, outputs, request_files;
    const char *tier, *output;
    int64_t older_than, max_size; // in seconds and bytes; -1 if not given
    int misalign, plans;
    bool json, graph, untuned, index_function, self_test, requests, tuned_plans, prometheus, help;
} Arguments;

// Each returns the exit status.
int command_compile(const Arguments *arguments);
int command_source(const Arguments *arguments);
int command_explain(const Arguments *arguments);
int command_run(const Arguments *arguments);
int command_warm(const Arguments *arguments);
int command_bench(const Arguments *arguments);
int command_tune(const Arguments *arguments);
int command_stats(const Arguments *arguments);
int command_stop(const Arguments *arguments);
int command_doctor(const Arguments *arguments);
int command_cache_ls(const Arguments *arguments);
int command_cache_verify(const Arguments *arguments);
int command_cache_prune(const Arguments *arguments);
int command_cache_export(const Arguments *arguments);
int command_cache_import(const Arguments *arguments);

// A field of a reply. One that the daemon left out is 0, or "".
static inline long long number_in(const json_t *object, const char *field) {
    return json_integer_value(json_object_get(object, field));
}

static inline const char *text_in(const json_t *object, const char *field) {
    const char *text = json_string_value(json_object_get(object, field));
    return text ? text : "";
}

// Prints an error on standard error, after `place` unless that is NULL, and returns the fitting exit status.
int report_error(const char *place, const Error *error);

// Prints on standard error what the user should know, though the command goes on.
void report_warning(const char *place, const char *format, ...) __attribute__((format(printf, 2, 3)));

// The status of a command that went on after failures: a bad request gives 2 only if nothing else went wrong.
int report_worse(int status, int other);

// Prints users' text with its control characters escaped, then blanks up to `width` columns.
void report_text(FILE *stream, const char *text, int width);

// Prints the `stats` of a daemon's reply.
void prometheus_print(const json_t *stats);

// Prints one line of JSON on standard output, and releases it.
void report_json(json_t *json);

// As service_choose_device(), with a note when the choice fell to `host` for want of a GPU.
bool report_choose_device(const weft_options *options, bool needs_device, Device *device, Error *error);

#endif
