#include "daemon/server/envelope.h"

#include "protocol/base/json_text.h"
#include "protocol/request/request.h"

#include <stdlib.h>
#include <string.h>

static bool parse(const char *text, size_t size, json_t **envelope, Error *error) {
    if (size > WIRE_MAX_ENVELOPE)
        return fail(error, ERROR_PROTOCOL, NULL, "a call without its request is past the limit of 64 KiB");
    if (!json_text_load(text, size, ERROR_PROTOCOL, envelope, NULL, error))
        return fail(error, error->code, NULL, "a call must be a JSON object on one line: %s", error->message);
    return json_is_object(*envelope) ||
           fail(error, ERROR_PROTOCOL, NULL, "a call must be a JSON object, not a list");
}

// A client's calls differ in little but their requests, so an envelope is mostly one of the last few again.
static bool recall(Envelopes *recent, Bytes *text, json_t **envelope, Error *error) {
    for (int i = 0; i < RECENT_ENVELOPES; i++)
        if (recent->texts[i].size == text->size &&
            memcmp(recent->texts[i].data, text->data, text->size) == 0) {
            *envelope = json_incref(recent->parsed[i]);
            return true;
        }
    if (!parse(text->data, text->size, envelope, error))
        return false;
    if (!json_object_get(*envelope, "id")) {
        unsigned oldest = recent->next++ % RECENT_ENVELOPES;
        Bytes replaced = recent->texts[oldest];
        json_decref(recent->parsed[oldest]);
        recent->parsed[oldest] = json_incref(*envelope);
        recent->texts[oldest] = *text;
        *text = replaced;
    }
    return true;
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

bool envelope_open(Envelopes *recent, const char *line, size_t size, json_t **envelope, Bytes *request,
                   Error *error) {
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
    bool parsed = recall(recent, &rest, envelope, error);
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
