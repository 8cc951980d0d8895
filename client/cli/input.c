#include "client/cli/input.h"

#include "client/cli/file.h"
#include "client/status.h"
#include "protocol/base/integers.h"
#include "protocol/element/number.h"

#include <stdlib.h>
#include <string.h>

bool input_is_npy(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ".npy") == 0;
}

Dtype input_type(const Buffer *buffer) {
    return buffer_is_bytes(buffer) ? DTYPE_U8 : buffer->dtype;
}

static bool is_column_major(const weft_layout *layout, int buffer) {
    const Buffer *about = &layout->request.buffers[buffer];
    for (int i = 0; i < layout->view_count; i++)
        if (layout->views[i]->buffer == buffer)
            return layout->views[i]->is_column_major && !about->has_parts && !buffer_is_bytes(about);
    return false;
}

Input input_new(const weft_layout *layout, int buffer, const int64_t *results) {
    const Buffer *about = &layout->request.buffers[buffer];
    int64_t pieces = about->has_parts ? results[about->parts] : 1;
    size_t needed =
        (size_t)saturating_product(pieces, results[about->has_parts ? about->part_bytes : about->bytes]);
    return (Input){about, needed, (size_t)pieces, is_column_major(layout, buffer), .bytes = needed};
}

// A record may be any array.
static bool npy_suits(const Npy *npy, const Buffer *buffer, Error *error) {
    if (buffer->is_record)
        return true;
    return dtype_is_packed(buffer->dtype) ? npy_holds_packed(npy, buffer->dtype, error)
                                          : npy_holds(npy, buffer->dtype, error);
}

static bool unpack_npy(Input *input, const char *path, Error *error) {
    Npy npy;
    if (!npy_parse(input->contents, input->bytes, &npy, error) || !npy_suits(&npy, input->buffer, error))
        return fail(error, error->code, NULL, "%s: %s", path, error->message);
    char *elements = malloc(npy.data_bytes + 1);
    if (!elements)
        return status_no_memory(error);
    input->has_shape = npy.element_bytes == DTYPES[input_type(input->buffer)].size;
    input->rank = npy.rank;
    memcpy(input->shape, npy.shape, sizeof npy.shape);
    if (input->is_column_major)
        npy_transpose(&npy);
    npy_unpack(&npy, elements);
    free(input->contents);
    input->contents = elements;
    input->bytes = npy.data_bytes;
    return true;
}

static bool check_length(const Input *input, const char *source, Error *error) {
    const Buffer *buffer = input->buffer;
    size_t unit = (size_t)DTYPES[input_type(buffer)].size;
    if (input->bytes < input->needed)
        return fail(error, ERROR_INVALID_ARGUMENT, buffer->name,
                    "%s has %zu bytes of data, but the buffer needs %zu", source, input->bytes,
                    input->needed);
    if (input->bytes % unit)
        return fail(error, ERROR_INVALID_ARGUMENT, buffer->name,
                    "%s has %zu bytes, which is not a whole number of %s", source, input->bytes,
                    DTYPES[buffer->dtype].name);
    return input->pieces == 0 || input->bytes / unit % input->pieces == 0 ||
           fail(error, ERROR_INVALID_ARGUMENT, buffer->name,
                "%s has %zu bytes, which do not make %zu equal parts", source, input->bytes, input->pieces);
}

bool input_read_file(Input *input, const char *path, Error *error) {
    if (!file_load(path, &input->contents, &input->bytes, error) ||
        (input_is_npy(path) && !unpack_npy(input, path, error)))
        return fail(error, error->code, input->buffer->name, "%s", error->message);
    return check_length(input, path, error);
}

static size_t count_numbers(const json_t *json) {
    size_t count = !json_is_array(json);
    for (size_t i = 0; i < json_array_size(json); i++)
        count += count_numbers(json_array_get(json, i));
    return count;
}

static bool put_numbers(const json_t *json, const Buffer *buffer, char *contents, int64_t *count,
                        Error *error) {
    for (size_t i = 0; i < json_array_size(json); i++)
        if (!put_numbers(json_array_get(json, i), buffer, contents, count, error))
            return false;
    if (json_is_array(json))
        return true;
    Dtype dtype = buffer->is_record ? DTYPE_U8 : buffer->dtype;
    bool is_exact = json_is_integer(json) && DTYPES[dtype].bits == 64 && json_integer_value(json) >= 0;
    if (!json_is_number(json) || !(is_exact || number_float_fits(json_number_value(json), dtype)))
        return fail(error, ERROR_INVALID_ARGUMENT, buffer->name,
                    "entry %lld of its table is not a number that %s can hold", (long long)*count,
                    DTYPES[dtype].name);
    element_put(contents, (*count)++, dtype,
                json_is_integer(json) ? number_encode_int(json_integer_value(json), dtype)
                                      : number_encode_float(json_real_value(json), dtype));
    return true;
}

bool input_read_table(Input *input, const json_t *table, Error *error) {
    if (json_is_string(table))
        return input_read_file(input, json_string_value(table), error);
    size_t bits = input->buffer->is_record ? 8 : (size_t)DTYPES[input->buffer->dtype].bits;
    input->bytes = (count_numbers(table) * bits + 7) / 8;
    input->contents = calloc(input->bytes + 1, 1);
    int64_t count = 0;
    if (!input->contents)
        return status_no_memory(error);
    return put_numbers(table, input->buffer, input->contents, &count, error) &&
           check_length(input, "its table", error);
}
