#include "client/cli/job.h"

#include "client/status.h"
#include "protocol/base/json_text.h"
#include "protocol/base/spelling.h"
#include "protocol/program/run.h"
#include "protocol/request/file.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static bool name_job(const char *file, int line, Job *job) {
    const char *label = json_string_value(json_object_get(job->entry, "name"));
    label = label ? label : json_string_value(json_object_get(job->request, "name"));
    if (asprintf(&job->place, "%s:%d%s%s", file, line, label ? ": " : "", label ? label : "") < 0)
        job->place = NULL;
    job->name = job->place ? strdup(label ? label : job->place) : NULL;
    return job->name;
}

static bool check_wrapper(json_t *entry, Error *error) {
    for (void *at = json_object_iter(entry); at; at = json_object_iter_next(entry, at)) {
        const char *key = json_object_iter_key(at);
        if (spelling_find(key, (const char *const[]){"name", "request", "values", "tables", NULL}) < 0)
            return fail(error, ERROR_INVALID_REQUEST, key,
                        "only `name`, `values` and `tables` may stand beside `request`");
    }
    const json_t *values = json_object_get(entry, "values");
    return !values || json_is_object(values) ||
           fail(error, ERROR_INVALID_REQUEST, "values", "must be an object");
}

static bool check_tables(const Job *job, Error *error) {
    json_t *tables = json_object_get(job->entry, "tables");
    if (tables && !json_is_object(tables))
        return fail(error, ERROR_INVALID_REQUEST, "tables", "must be an object");
    for (void *at = json_object_iter(tables); at; at = json_object_iter_next(tables, at))
        if (weft_buffer_find(job->layout, json_object_iter_key(at)) < 0)
            return fail(error, ERROR_INVALID_REQUEST, "tables", "the request has no buffer `%s`",
                        spelling_show(json_object_iter_key(at)).text);
    return true;
}

const json_t *job_table(const Job *job, int buffer) {
    return json_object_get(json_object_get(job->entry, "tables"), job->layout->buffers[buffer].name);
}

bool job_create(json_t *entry, const char *file, int line, Job *job, Error *error) {
    json_t *wrapped = json_object_get(entry, "request");
    *job = (Job){.entry = entry, .request = wrapped ? wrapped : entry};
    job->text = json_text_write(job->request, 0);
    if (!name_job(file, line, job) || !job->text)
        return status_no_memory(error);
    return (!wrapped || check_wrapper(entry, error)) && layout_parse(job->text, &job->layout, error) &&
           check_tables(job, error);
}

bool job_read(const char *path, Job *job, Error *error) {
    json_t *entry;
    *job = (Job){0};
    return request_file_read_one(path, &entry, error) && job_create(entry, path, 1, job, error);
}

void job_free(Job *job) {
    json_decref(job->entry);
    free(job->text);
    free(job->name);
    free(job->place);
    weft_layout_free(job->layout);
}

// The variable that a NAME=VALUE word is for, or NULL.
static const weft_variable_info *variable_for(const Job *job, const char *word) {
    size_t size = strcspn(word, "=");
    for (int i = 0; i < weft_variable_count(job->layout); i++) {
        const weft_variable_info *variable = weft_variable_at(job->layout, i);
        if (strlen(variable->name) == size && strncmp(variable->name, word, size) == 0)
            return variable;
    }
    return NULL;
}

static bool refuse_word(const char *word, Error *error) {
    if (!strchr(word, '='))
        return fail(error, ERROR_INVALID_ARGUMENT, "--var", "`%s` is not NAME=VALUE", word);
    return fail(error, ERROR_INVALID_ARGUMENT, "--var", "no variable `%.*s` is declared in `vars`",
                (int)strcspn(word, "="), word);
}

static bool value_from_json(const char *name, const json_t *json, NamedValue *value, Error *error) {
    if (!json_is_number(json))
        return named_value_parse(name, json_is_string(json) ? json_string_value(json) : "", value, error);
    *value = (NamedValue){name, json_is_real(json), json_integer_value(json), json_real_value(json)};
    return true;
}

static bool is_named(const NamedValue *named, int count, const char *name) {
    for (int i = 0; i < count; i++)
        if (strcmp(named[i].name, name) == 0)
            return true;
    return false;
}

// `named` has room for one more than there can be variables, which is enough for the error to be found.
static bool collect_values(const Job *job, const Words *words, bool shared, NamedValue *named, int *count,
                           Error *error) {
    for (int i = 0; i < words->count && *count <= MAX_VARIABLES; i++) {
        const char *equals = strchr(words->items[i], '=');
        const weft_variable_info *variable = variable_for(job, words->items[i]);
        if (!equals || (!variable && !shared))
            return refuse_word(words->items[i], error);
        if (variable && !named_value_parse(variable->name, equals + 1, &named[(*count)++], error))
            return false;
    }
    json_t *values = json_object_get(job->entry, "values");
    for (void *at = json_object_iter(values); at && *count <= MAX_VARIABLES;
         at = json_object_iter_next(values, at))
        if (!is_named(named, *count, json_object_iter_key(at)) &&
            !value_from_json(json_object_iter_key(at), json_object_iter_value(at), &named[(*count)++], error))
            return false;
    return true;
}

bool job_bind(Job *job, const Words *words, bool shared, Error *error) {
    NamedValue named[MAX_VARIABLES + 1];
    int count = 0;
    int64_t sorted[MAX_VARIABLES], *results;
    if (!collect_values(job, words, shared, named, &count, error) ||
        !program_name_values(job->layout->request.program, named, count, sorted, error))
        return false;
    job->value_count = (size_t)weft_variable_count(job->layout);
    for (size_t i = 0; i < job->value_count; i++)
        job->values[i].i = sorted[job->layout->sorted[i]];
    bool ok = layout_evaluate(job->layout, job->values, job->value_count, &results, error);
    free(results);
    return ok;
}

static void count_bad(Jobs *jobs, const char *place, const Error *error) {
    jobs->bad++;
    jobs->status = report_worse(jobs->status, report_error(place, error));
}

static bool add_job(Jobs *jobs, const Job *job, Error *error) {
    if ((jobs->count & (jobs->count - 1)) == 0) { // the capacity is the next power of two
        Job *larger = realloc(jobs->items, (jobs->count ? 2 * (size_t)jobs->count : 1) * sizeof *larger);
        if (!larger)
            return status_no_memory(error);
        jobs->items = larger;
    }
    jobs->items[jobs->count++] = *job;
    return true;
}

static void read_entries(RequestFile *file, Jobs *jobs) {
    for (RequestEntry entry; request_file_next(file, &entry);) {
        Job job = {0};
        if (entry.json && job_create(entry.json, file->name, entry.line, &job, &entry.error) &&
            add_job(jobs, &job, &entry.error))
            continue;
        char place[PATH_MAX];
        snprintf(place, sizeof place, "%s:%d", file->name, entry.line);
        count_bad(jobs, job.place ? job.place : place, &entry.error);
        job_free(&job);
    }
    request_file_close(file);
}

void jobs_read(const Words *paths, Jobs *jobs) {
    for (int i = 0; i < paths->count; i++) {
        RequestFile file;
        Error error;
        if (request_file_open(paths->items[i], &file, &error))
            read_entries(&file, jobs);
        else
            count_bad(jobs, NULL, &error);
    }
}

void jobs_read_text(const char *name, const char *text, Jobs *jobs) {
    RequestFile file;
    Error error;
    if (request_file_open_bytes(name, text, strlen(text), &file, &error))
        read_entries(&file, jobs);
    else
        count_bad(jobs, NULL, &error);
}

bool jobs_bind(Jobs *jobs, const Words *words, Error *error) {
    for (int word = 0; word < words->count; word++) {
        bool is_used = false;
        for (int i = 0; i < jobs->count; i++)
            is_used = is_used || variable_for(&jobs->items[i], words->items[word]);
        if (!is_used)
            return refuse_word(words->items[word], error);
    }
    int kept = 0;
    for (Job *job = jobs->items; job != jobs->items + jobs->count; job++) {
        if (job_bind(job, words, true, error)) {
            jobs->items[kept++] = *job;
        } else {
            count_bad(jobs, job->place, error);
            job_free(job);
        }
    }
    jobs->count = kept;
    return true;
}

void jobs_free(Jobs *jobs) {
    for (int i = 0; i < jobs->count; i++)
        job_free(&jobs->items[i]);
    free(jobs->items);
}
