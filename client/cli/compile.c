// `weft compile`, `weft source` and `weft explain`: one request, and no GPU needed.
#include "client/cli/file.h"
#include "client/cli/job.h"
#include "client/code.h"
#include "protocol/base/json_text.h"

#include <stdlib.h>
#include <string.h>

static bool save_code(const char *path, const Code *code, Error *error) {
    Output output;
    if (!file_create(path, &output, error))
        return false;
    fwrite(code->image, 1, code->size, output.stream);
    return file_commit(&output, error);
}

static bool print_summary(const Device *device, Code *code, bool as_json, Error *error) {
    if (!as_json) {
        printf("%s: %zu bytes for %s, key %s\n", code->cached ? "cached" : "compiled", code->size,
               device->target.id, code->key);
        return true;
    }
    const char *text;
    json_t *launch;
    if (!launch_to_json(&code->arena, &code->launch, &text, error) ||
        !json_text_load(text, strlen(text), ERROR_INTERNAL, &launch, NULL, error))
        return false;
    report_json(json_pack("{ss ss sb sb ss sI so}", "key", code->key, "target", device->target.id, "cached",
                          code->cached, "tuned", code->tuned, "plan", code->plan, "code_size",
                          (json_int_t)code->size, "launch", launch));
    return true;
}

int command_compile(const Arguments *arguments) {
    const char *path = arguments->output;
    Error error;
    Job job;
    Device device;
    Code *code = NULL;
    bool ok = job_read(arguments->operands.items[0], &job, &error) &&
              report_choose_device(&arguments->options, false, &device, &error) &&
              code_fetch(&arguments->options, &device, job.text, job.layout, &code, &error) &&
              (!path || save_code(path, code, &error)) &&
              ((path && strcmp(path, "-") == 0) || print_summary(&device, code, arguments->json, &error));
    code_free(code);
    job_free(&job);
    return ok ? EXIT_SUCCESS : report_error(NULL, &error);
}

static int print_text(const Arguments *arguments, weft_text_kind kind) {
    weft_options options = arguments->options;
    if (kind == WEFT_TEXT_INDEX_FUNCTION && !options.target)
        options.target = "host"; // the function is the same for all
    Error error;
    Job job;
    Device device;
    char *text = NULL;
    bool ok = job_read(arguments->operands.items[0], &job, &error) &&
              report_choose_device(&options, false, &device, &error) &&
              code_describe(&options, &device, job.text, kind, &text, &error);
    if (ok)
        fputs(text, stdout);
    free(text);
    job_free(&job);
    return ok ? EXIT_SUCCESS : report_error(NULL, &error);
}

int command_source(const Arguments *arguments) {
    return print_text(arguments, arguments->index_function ? WEFT_TEXT_INDEX_FUNCTION : WEFT_TEXT_SOURCE);
}

int command_explain(const Arguments *arguments) {
    return print_text(arguments, WEFT_TEXT_EXPLANATION);
}
