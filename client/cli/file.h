// Reading a file whole, and writing one so that a failure leaves what was there. "-" is a standard stream.
#ifndef WEFT_CLIENT_CLI_FILE_H
#define WEFT_CLIENT_CLI_FILE_H

#include "protocol/base/error.h"

#include <limits.h>
#include <stdio.h>

// The caller frees *bytes, which is not NULL even if the file is empty.
bool file_load(const char *path, char **bytes, size_t *size, Error *error);

// Write to `stream` without checking: file_commit() notices a failure.
typedef struct {
    FILE *stream;
    const char *path;
    char final[PATH_MAX], temporary[PATH_MAX + 32]; // empty if a device or a pipe is written in place
} Output;

bool file_create(const char *path, Output *output, Error *error);

// Whether an output to one of these paths would replace that to the other.
bool file_is_same_output(const char *first, const char *second);

// Either one closes the output.
bool file_commit(Output *output, Error *error);
void file_discard(Output *output);

#endif
