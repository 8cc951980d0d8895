#include "daemon/server/envelope.h"

#include "protocol/base/json_text.h"
#include "protocol/request/request.h"

#include <stdlib.h>

static bool parse(const char *text, size_t size, json_t **envelope, Error *error) {
    if (size > WIRE_MAX_ENVELOPE)
        return fail(error, ERROR_PROTOCOL, NULL, "a call without its request is past the limit of 64 KiB");
    if (!json_text_load(text, size, ERROR_PROTOCOL, envelope, NULL, error))
        return fail(error, error->code, NULL, "a call must be a JSON object on one line: %s", error->message);
    return json_is_object(*envelope) ||
           fail(error, ERROR_PROTOCOL, NULL, "a call must be a JSON object, not a list");
}

// For a line that spells the member's name with escapes.
static void copy_request(const json_t *envelope, Bytes *request) {
    const json_t *json = json_object_get(envelope, "request");
    if (!json)
        return;
    char *text = must(json_text_write(json, 0));
    bytes_append_text(request, text);
    free(text);
}

bool envelope_open(const char *line, size_t size, json_t **envelope, Bytes *request, Error *error) {
    size_t start, stop;
    *envelope = NULL;
    if (!json_text_find(line, size, "request", &start, &stop)) {
        bool parsed = parse(line, size, envelope, error);
        copy_request(*envelope, request);
        return parsed;
    }
    Bytes rest = {0};
    bytes_append(&rest, line, start);
    bytes_append_text(&rest, stop == size ? "0}" : "0");
    bytes_append(&rest, line + stop, size - stop);
    bool parsed = parse(rest.data, rest.size, envelope, error);
    bytes_free(&rest);
    if (stop - start > MAX_REQUEST_BYTES)
        return fail(error, ERROR_INVALID_REQUEST, NULL,
                    "the request is past the limit of 1 MiB (%d bytes) of JSON", MAX_REQUEST_BYTES);
    if (parsed && stop == size)
        return fail(error, ERROR_PROTOCOL, NULL,
                    "the line ends before the call does; a call must be on one line");
    bytes_append(request, line + start, stop - start);
    return parsed;
}
