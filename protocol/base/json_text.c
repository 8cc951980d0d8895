// jansson's lexer (as of 2.14) ignores a failure to grow its token buffer: it drops the character, and then
// returns a wrong string, overruns the buffer or aborts. The buffer never shrinks, so we have it grown first,
// by feeding `["xxxx",` with a long enough string before the text, and stop there if that fails.
#include "protocol/base/json_text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static size_t skip_space(const char *text, size_t at, size_t size) {
    while (at < size && (text[at] == ' ' || text[at] == '\t' || text[at] == '\r' || text[at] == '\n'))
        at++;
    return at;
}

// Past the character at `at`, or past the string that it opens. A broken string ends with its line.
static size_t skip_piece(const char *text, size_t at, size_t size) {
    if (text[at++] != '"')
        return at;
    for (; at < size; at++) {
        if (text[at] == '"' || text[at] == '\n')
            return at + 1;
        at += text[at] == '\\' && at + 1 < size && text[at + 1] != '\n';
    }
    return size;
}

JsonExtent json_text_measure(const char *text, size_t size) {
    JsonExtent extent = {0};
    size_t token = 0; // where it starts
    for (int depth = 0; extent.size < size && !extent.closed;) {
        char c = text[extent.size];
        extent.size = skip_piece(text, extent.size, size);
        if (extent.size - token > extent.longest_token)
            extent.longest_token = extent.size - token;
        if (c == '{' || c == '[') {
            extent.containers++;
            extent.depth += ++depth > extent.depth;
        } else if (c == '}' || c == ']') {
            extent.closed = --depth <= 0;
        } else if (c == ',' || c == ':') {
            token = extent.size;
        }
    }
    return extent;
}

// To the comma or bracket that ends a member's value, or to `size`.
static size_t skip_value(const char *text, size_t at, size_t size) {
    while (at < size && text[at] != ',' && text[at] != '}' && text[at] != ']')
        if (text[at] == '{' || text[at] == '[')
            at += json_text_measure(text + at, size - at).size;
        else
            at = skip_piece(text, at, size);
    return at;
}

bool json_text_find(const char *text, size_t size, const char *name, size_t *start, size_t *end) {
    size_t name_size = strlen(name);
    for (size_t at = skip_space(text, 0, size); at < size && (text[at] == '{' || text[at] == ',');
         at = *end) {
        size_t key = skip_space(text, at + 1, size);
        if (key == size || text[key] != '"')
            return false;
        size_t key_end = skip_piece(text, key, size), colon = skip_space(text, key_end, size);
        if (colon == size || text[colon] != ':')
            return false;
        *start = skip_space(text, colon + 1, size);
        *end = skip_value(text, *start, size);
        if (key_end - key == name_size + 2 && memcmp(text + key + 1, name, name_size) == 0)
            return true;
    }
    return false;
}

enum { OPENING, PADDING, SEPARATOR, DOCUMENT, CLOSING, PART_COUNT };

typedef struct {
    const char *texts[PART_COUNT];
    size_t sizes[PART_COUNT];
    int part;
} Feed;

// jansson asks for more only when it has consumed all that it was given.
static size_t feed_next(void *buffer, size_t room, void *context) {
    Feed *feed = context;
    while (feed->part < PART_COUNT && feed->sizes[feed->part] == 0)
        feed->part++;
    if (feed->part == PART_COUNT || (feed->part <= SEPARATOR && errno == ENOMEM))
        return 0;
    size_t size = feed->sizes[feed->part] < room ? feed->sizes[feed->part] : room;
    feed->sizes[feed->part] -= size;
    if (feed->part == PADDING) {
        memset(buffer, 'x', size);
        return size;
    }
    memcpy(buffer, feed->texts[feed->part], size);
    feed->texts[feed->part] += size;
    return size;
}

JsonPlace json_text_place(const char *text, size_t at) {
    JsonPlace place = {1, 1};
    for (size_t i = 0; i < at; i++)
        if (text[i] == '\n')
            place = (JsonPlace){place.line + 1, 1};
        else
            place.column += (text[i] & 0xC0) != 0x80;
    return place;
}

static bool fail_at(const char *text, size_t at, ErrorCode code, const char *problem, JsonPlace *place,
                    Error *error) {
    if (place)
        *place = json_text_place(text, at);
    return fail(error, code, NULL, "invalid JSON: %s", problem);
}

// For the usual slips. Python writes NaN and Infinity, and jansson stops at the sign of -Infinity.
static const char *advice(const json_error_t *fault) {
    if (json_error_code(fault) == json_error_numeric_overflow)
        return "; integers must fit i64, and other numbers f64";
    if (strstr(fault->text, "near 'NaN'") || strstr(fault->text, "near 'Infinity'") ||
        strstr(fault->text, "near '-'"))
        return "; write a number that is not finite as the string \"inf\", \"-inf\" or \"nan\"";
    if (strstr(fault->text, "'}' expected near '}'") || strstr(fault->text, "unexpected token near ']'"))
        return "; no comma may stand before a closing bracket";
    if (strstr(fault->text, "invalid token") && strstr(fault->text, ".'"))
        return "; a number's point has a digit on each side";
    return strstr(fault->text, "near '''") ? "; strings take double quotes" : "";
}

// jansson counts the bytes that it has read, which end with the token that it quotes, if it quotes one.
static size_t fault_offset(const json_error_t *fault, size_t bytes_before, size_t size) {
    const char *quote = strstr(fault->text, "near '");
    size_t back = bytes_before + (quote ? strlen(quote) - strlen("near ''") : 0),
           read = (size_t)fault->position;
    if (read < back)
        return 0;
    return read - back < size ? read - back : size;
}

static bool explain(json_error_t *fault, ErrorCode code, Error *error) {
    // When an allocation fails, jansson says nothing or blames the token that it was reading.
    if (errno == ENOMEM || !fault->text[0] || json_error_code(fault) == json_error_out_of_memory)
        return fail(error, ERROR_OUT_OF_MEMORY, NULL, "out of memory");
    for (char *at = fault->text; *at; at++) // it quotes the text near the fault, which may hold anything
        if (*at < ' ' || *at > '~')
            *at = '?';
    if (json_error_code(fault) == json_error_null_character)
        return fail(error, code, NULL, "a string holds a NUL character");
    return fail(error, code, NULL, "invalid JSON: %s%s", fault->text, advice(fault));
}

bool json_text_load(const char *text, size_t size, ErrorCode code, json_t **json, JsonPlace *place,
                    Error *error) {
    *json = NULL;
    size_t start = skip_space(text, 0, size);
    if (start == size || (text[start] != '{' && text[start] != '['))
        return fail_at(text, start, code, "expected '{'", place, error);
    JsonExtent extent = json_text_measure(text, size);
    size_t capacity = 16; // the buffer doubles when it is full, so a little over half of this brings it there
    while (capacity < extent.longest_token + 4)
        capacity *= 2;
    Feed feed = {
        {"[\"", NULL, "\",", text, "]"}, {2, capacity / 2 + 2, 2, extent.size, extent.closed}, OPENING};
    size_t bytes_before = feed.sizes[OPENING] + feed.sizes[PADDING] + feed.sizes[SEPARATOR];
    json_error_t fault;
    errno = 0;
    json_t *pair = json_load_callback(feed_next, &feed, JSON_REJECT_DUPLICATES, &fault);
    if (!pair && place)
        *place = json_text_place(text, fault_offset(&fault, bytes_before, extent.size));
    if (!pair)
        return explain(&fault, code, error);
    size_t end = skip_space(text, extent.size, size);
    *json = end == size ? json_incref(json_array_get(pair, 1)) : NULL;
    json_decref(pair);
    return *json || fail_at(text, end, code, "more text follows the closing bracket", place, error);
}

// Into a buffer of the right size: json_dumps() leaves out part of a key if it cannot grow its own for it,
// and still succeeds.
char *json_text_write(const json_t *json, size_t flags) {
    flags |= JSON_COMPACT | JSON_ENCODE_ANY;
    errno = 0;
    char start[256]; // most texts are short, and are then written only once
    size_t size = json_dumpb(json, start, sizeof start, flags);
    char *text = size ? calloc(size + 1, 1) : NULL;
    if (text && size <= sizeof start)
        return memcpy(text, start, size);
    if (text && json_dumpb(json, text, size, flags) == size)
        return text;
    free(text);
    errno = size || errno == ENOMEM ? ENOMEM : EILSEQ;
    return NULL;
}
