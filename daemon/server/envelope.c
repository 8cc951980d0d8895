#include "daemon/server/envelope.h"

#include "protocol/base/json_text.h"
#include "protocol/request/request.h"

#include <string.h>

static const char NAME[] = "\"request\"";

// From a string's opening quote to just past its closing one.
static const char *skip_string(const char *at, const char *end) {
    for (at++; at < end; at++) {
        if (*at == '"')
            return at + 1;
        at += *at == '\\' && at + 1 < end;
    }
    return end;
}

static const char *skip_space(const char *at, const char *end) {
    while (at < end && (*at == ' ' || *at == '\t' || *at == '\r'))
        at++;
    return at;
}

// To the comma or bracket that ends a member's value, or to `end`.
static const char *skip_value(const char *at, const char *end) {
    for (size_t depth = 0; at < end;) {
        bool closes = *at == '}' || *at == ']';
        if (depth == 0 && (closes || *at == ','))
            break;
        depth += (size_t)(*at == '{' || *at == '[') - closes;
        at = *at == '"' ? skip_string(at, end) : at + 1;
    }
    return at;
}

// Where the request's text starts, or NULL. It checks nothing: a parser reads both parts afterwards.
static const char *find_request(const char *line, const char *end) {
    for (const char *at = skip_space(line, end); at < end && (*at == '{' || *at == ',');) {
        const char *name = skip_space(at + 1, end);
        if (name == end || *name != '"')
            return NULL;
        const char *name_end = skip_string(name, end), *colon = skip_space(name_end, end);
        if (colon == end || *colon != ':')
            return NULL;
        if (name_end - name == sizeof NAME - 1 && memcmp(name, NAME, sizeof NAME - 1) == 0)
            return skip_space(colon + 1, end);
        at = skip_value(colon + 1, end);
    }
    return NULL;
}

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
    size_t size = json ? json_dumpb(json, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY) : 0;
    if (size)
        json_dumpb(json, bytes_extend(request, size), size, JSON_COMPACT | JSON_ENCODE_ANY);
}

bool envelope_open(const char *line, size_t size, json_t **envelope, Bytes *request, Error *error) {
    const char *end = line + size, *start = find_request(line, end);
    *envelope = NULL;
    if (!start) {
        bool parsed = parse(line, size, envelope, error);
        copy_request(*envelope, request);
        return parsed;
    }
    const char *stop = skip_value(start, end);
    Bytes rest = {0};
    bytes_append(&rest, line, (size_t)(start - line));
    bytes_append_text(&rest, stop == end ? "0}" : "0");
    bytes_append(&rest, stop, (size_t)(end - stop));
    bool parsed = parse(rest.data, rest.size, envelope, error);
    bytes_free(&rest);
    if (stop - start > MAX_REQUEST_BYTES)
        return fail(error, ERROR_INVALID_REQUEST, NULL,
                    "the request is past the limit of 1 MiB (%d bytes) of JSON", MAX_REQUEST_BYTES);
    if (parsed && stop == end)
        return fail(error, ERROR_PROTOCOL, NULL,
                    "the line ends before the call does; a call must be on one line");
    bytes_append(request, start, (size_t)(stop - start));
    return parsed;
}
