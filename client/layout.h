// A layout is a parsed request, with the descriptions of its parts that the public queries hand out.
#ifndef WEFT_CLIENT_LAYOUT_H
#define WEFT_CLIENT_LAYOUT_H

#include "client/weft.h"
#include "protocol/request/request.h"

struct weft_layout {
    Arena arena;
    Request request;
    weft_buffer_info *buffers;
    weft_variable_info *variables;
    int *sorted; // for each variable in the order of declaration, its index in the request's program
    weft_view_info *view_infos;
    const View **views;
    int view_count;
};

bool layout_parse(const char *json, weft_layout **layout, Error *error);

// Whether there is a value for each variable.
bool layout_check_values(const weft_layout *layout, const weft_value *values, size_t count, Error *error);

// Checks the values, and yields the result of each of the request's instructions, for the caller to free.
bool layout_evaluate(const weft_layout *layout, const weft_value *values, size_t count, int64_t **results,
                     Error *error);

// Whether a pointer will do for a buffer that needs `bytes`.
bool layout_check_buffer(const weft_buffer_info *info, const weft_buffer *given, int64_t bytes, Error *error);

#endif
