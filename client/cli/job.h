// A job is a request from a file, parsed, with values for its variables.
#ifndef WEFT_CLIENT_CLI_JOB_H
#define WEFT_CLIENT_CLI_JOB_H

#include "client/cli/command.h"
#include "client/layout.h"

typedef struct {
    json_t *entry;   // as in the file: a request, or {"name", "request", "values", "tables"}
    json_t *request; // within `entry`
    char *text;      // of the request
    char *name;      // its label, else its file and line
    char *place;     // for messages: its file, line and label
    weft_layout *layout;
    weft_value values[MAX_VARIABLES];
    size_t value_count;
} Job;

// Takes over `entry`. Like the next, it leaves a job to be freed even after a failure.
bool job_create(json_t *entry, const char *file, int line, Job *job, Error *error);

// From a file that holds one.
bool job_read(const char *path, Job *job, Error *error);
void job_free(Job *job);

// Gives the variables their values, from the NAME=VALUE words or else from the entry. With `shared`, a word
// for a variable that this job lacks is taken to be for another job.
bool job_bind(Job *job, const Words *words, bool shared, Error *error);

// What the entry gives for a buffer to hold, for input_read_table(); or NULL.
const json_t *job_table(const Job *job, int buffer);

typedef struct {
    Job *items;
    int count;
    int bad;    // entries and files that were reported and left out
    int status; // the exit status that those call for
} Jobs;

// These add to `jobs`, and go on past whatever is bad.
void jobs_read(const Words *paths, Jobs *jobs);
void jobs_read_text(const char *name, const char *text, Jobs *jobs);

// Binds each job, leaving out those that fail. A word that is for no job at all fails the call.
bool jobs_bind(Jobs *jobs, const Words *words, Error *error);
void jobs_free(Jobs *jobs);

#endif
