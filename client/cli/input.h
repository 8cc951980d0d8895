// What a user gives for a buffer to hold: a file, raw or .npy, or the numbers in a job's `tables`.
#ifndef WEFT_CLIENT_CLI_INPUT_H
#define WEFT_CLIENT_CLI_INPUT_H

#include "client/cli/npy.h"
#include "client/layout.h"

#include <jansson.h>

typedef struct {
    const Buffer *buffer;
    size_t needed;        // the least bytes that it may have
    size_t pieces;        // of equal length, in a row: its parts, or 1
    bool is_column_major; // its first view is, and so a .npy array is taken and given in that order
    char *contents;       // NULL until it is read. The caller frees it, even after a failure
    size_t bytes;
    bool has_shape; // in elements of input_type()
    int rank;
    int64_t shape[NPY_MAX_RANK];
} Input;

// `results` are those of the request's program.
Input input_new(const weft_layout *layout, int buffer, const int64_t *results);

// These check its type and length. `table` is a file's name, a number, or lists of numbers nested to any
// depth.
bool input_read_file(Input *input, const char *path, Error *error);
bool input_read_table(Input *input, const json_t *table, Error *error);

// The type that a buffer has in files.
Dtype input_type(const Buffer *buffer);

bool input_is_npy(const char *path);

#endif
