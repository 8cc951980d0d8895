// Finding where each request in a text starts and ends, so that the limits are checked before anything is
// built, and a bad request does not take its neighbours with it.
#include "protocol/request/file.h"

#include "protocol/base/json_text.h"
#include "protocol/request/parse.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_BYTES = 1 << 30, MOST_UNBALANCED = 16 };

// No valid request of 1 MiB has this many objects and lists. An invalid one can have 350,000, which would
// take jansson 80 MB.
enum { MOST_CONTAINERS = 81000 };

static const char BOM[] = "\xEF\xBB\xBF";

static size_t bom_size(const char *text, size_t size) {
    return size >= 3 && memcmp(text, BOM, 3) == 0 ? 3 : 0;
}

// `*place` is where a fault is. One that has no place, such as a limit, is on line 1 and in column 0.
static bool load(const char *text, size_t size, json_t **json, JsonPlace *place, Error *error) {
    *json = NULL;
    *place = (JsonPlace){1, 0};
    if (size > MAX_REQUEST_BYTES)
        return fail(error, ERROR_INVALID_REQUEST, NULL, "the request is past the limit of 1 MiB");
    JsonExtent extent = json_text_measure(text, size);
    if (extent.depth > MAX_JSON_DEPTH)
        return fail(error, ERROR_INVALID_REQUEST, NULL, "the request is nested past the limit of %d levels",
                    MAX_JSON_DEPTH);
    if (extent.containers > MOST_CONTAINERS)
        return fail(error, ERROR_INVALID_REQUEST, NULL,
                    "the request has %zu objects and lists, more than fit the limit of %d moves and the "
                    "limit of %d transforms in a view",
                    extent.containers, MAX_MOVES, MAX_TRANSFORMS);
    return json_text_load(text, size, ERROR_INVALID_REQUEST, json, place, error);
}

bool request_load_json(const char *text, size_t size, json_t **json, Error *error) {
    size_t skipped = bom_size(text, size);
    JsonPlace place;
    if (load(skipped ? text + skipped : text, size - skipped, json, &place, error))
        return true;
    if (place.column > 0 && error->code != ERROR_OUT_OF_MEMORY)
        fail(error, error->code, NULL, "line %d, column %d: %s", place.line, place.column, error->message);
    return false;
}

typedef struct {
    size_t width; // of a code unit, in bytes
    bool big_endian;
} Encoding;

static uint32_t unit_at(const unsigned char *bytes, Encoding encoding) {
    uint32_t unit = 0;
    for (size_t i = 0; i < encoding.width; i++)
        unit = unit << 8 | bytes[encoding.big_endian ? i : encoding.width - 1 - i];
    return unit;
}

// JSON starts with an ASCII character, so the first one shows the encoding even without a byte-order mark.
static Encoding detect_encoding(const unsigned char *bytes, size_t size) {
    static const Encoding WIDE[] = {{4, false}, {4, true}, {2, false}, {2, true}};
    for (size_t i = 0; i < sizeof WIDE / sizeof *WIDE; i++) {
        uint32_t first = size >= WIDE[i].width ? unit_at(bytes, WIDE[i]) : 0;
        if (first == 0xFEFF || (first > 0 && first < 0x80))
            return WIDE[i];
    }
    return (Encoding){1, false};
}

static void put_utf8(RequestFile *file, uint32_t point) {
    int tail = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    file->text[file->size++] = (char)(tail ? (0xFF80U >> tail & 0xFF) | point >> 6 * tail : point);
    while (tail-- > 0)
        file->text[file->size++] = (char)(0x80 | (point >> 6 * tail & 0x3F));
}

// By hand, because iconv's UTF-16 and UTF-32 are modules that slim containers leave out.
static bool transcode(RequestFile *file, const unsigned char *bytes, size_t size, Encoding encoding) {
    if (size % encoding.width != 0)
        return false;
    for (size_t at = 0; at < size; at += encoding.width) {
        uint32_t point = unit_at(bytes + at, encoding);
        if (encoding.width == 2 && point >> 10 == 0xD800 >> 10 && at + 2 < size &&
            unit_at(bytes + at + 2, encoding) >> 10 == 0xDC00 >> 10) {
            at += 2;
            point = 0x10000 + ((point & 0x3FF) << 10 | (unit_at(bytes + at, encoding) & 0x3FF));
        }
        if (point > 0x10FFFF || point >> 11 == 0xD800 >> 11)
            return false;
        put_utf8(file, point);
    }
    return true;
}

// CRLF and a lone CR become LF. No JSON string can hold them raw, so no meaning changes.
static void unify_line_ends(RequestFile *file) {
    size_t size = 0;
    for (size_t at = 0; at < file->size; at++)
        if (file->text[at] != '\r')
            file->text[size++] = file->text[at];
        else if (at + 1 == file->size || file->text[at + 1] != '\n')
            file->text[size++] = '\n';
    file->text[size] = '\0';
    file->size = size;
}

bool request_file_open_bytes(const char *name, const void *bytes, size_t size, RequestFile *file,
                             Error *error) {
    Encoding encoding = detect_encoding(bytes, size);
    *file = (RequestFile){name, calloc(size + (encoding.width == 2 ? size / 2 : 0) + 1, 1), .line = 1,
                          .column = 1};
    if (!file->text)
        return fail(error, ERROR_OUT_OF_MEMORY, NULL, "out of memory");
    if (encoding.width == 1 && size > 0) {
        memcpy(file->text, bytes, size);
        file->size = size;
    } else if (!transcode(file, bytes, size, encoding)) {
        request_file_close(file);
        return fail(error, ERROR_INVALID_REQUEST, NULL,
                    "%s: starts as UTF-%zu text, but is damaged or cut short", name, 8 * encoding.width);
    }
    unify_line_ends(file);
    return true;
}

// Returns 0 or an errno. The caller frees `*bytes` either way.
static int read_all(FILE *stream, char **bytes, size_t *size) {
    for (size_t capacity = 1 << 16; capacity <= MAX_FILE_BYTES; capacity *= 2) {
        char *larger = realloc(*bytes, capacity);
        if (!larger)
            return ENOMEM;
        *bytes = larger;
        *size += fread(*bytes + *size, 1, capacity - *size, stream);
        if (*size < capacity)
            return ferror(stream) ? errno : 0;
    }
    return EFBIG;
}

bool request_file_open(const char *path, RequestFile *file, Error *error) {
    bool is_stdin = strcmp(path, "-") == 0;
    FILE *stream = is_stdin ? stdin : fopen(path, "rbe");
    char *bytes = NULL;
    size_t size = 0;
    int cause = stream ? read_all(stream, &bytes, &size) : errno;
    if (stream && !is_stdin)
        fclose(stream);
    *file = (RequestFile){0};
    bool ok = cause == 0
                  ? request_file_open_bytes(is_stdin ? "standard input" : path, bytes, size, file, error)
                  : fail(error, cause == ENOMEM ? ERROR_OUT_OF_MEMORY : ERROR_INVALID_ARGUMENT, NULL,
                         "cannot read %s: %s", path, strerror(cause));
    free(bytes);
    return ok;
}

static void advance(RequestFile *file, size_t size) {
    JsonPlace end = json_text_place(file->text + file->position, size);
    file->column = end.column + (end.line == 1 ? file->column - 1 : 0);
    file->line += end.line - 1;
    file->position += size;
}

// Skips what stands between requests: space, commas, the brackets of an array, and byte-order marks, which
// `cat` leaves in the middle of a file.
static void skip_separators(RequestFile *file) {
    while (file->position < file->size) {
        const char *at = file->text + file->position;
        size_t mark = bom_size(at, file->size - file->position);
        if (*at == (file->array_line ? ']' : '['))
            file->array_line = file->array_line ? 0 : file->line;
        else if (!mark && *at != ' ' && *at != '\t' && *at != '\n' && *at != ',')
            return;
        advance(file, mark ? mark : 1);
        file->column -= mark > 0; // an editor does not show it
    }
}

// Where the next entry starts, if brackets cannot tell: on the first later line that opens an object no
// further to the right. That is the next line of JSON Lines, and it skips the inside of a pretty-printed
// request.
static size_t next_opening(const RequestFile *file, int *lines) {
    const char *start = file->text + file->position, *end = file->text + file->size;
    size_t column = 0;
    while (column < file->position && column < 16 && start[-1 - (ptrdiff_t)column] != '\n')
        column++;
    *lines = 0;
    for (const char *at = start; (at = memchr(at, '\n', (size_t)(end - at)));) {
        size_t indent = strspn(++at, " \t");
        ++*lines;
        if (indent <= column && at[indent] == '{')
            return (size_t)(at - start);
    }
    return (size_t)(end - start);
}

static size_t without_trailing_space(const char *text, size_t size) {
    while (size > 1 && (text[size - 1] == '\n' || text[size - 1] == ' ' || text[size - 1] == '\t'))
        size--;
    return size;
}

// The end of the array may be among what is skipped.
static void skip_bad_text(RequestFile *file, size_t size) {
    const char *start = file->text + file->position;
    if (start[without_trailing_space(start, size) - 1] == ']')
        file->array_line = 0;
    advance(file, size);
}

static void read_object(RequestFile *file, RequestEntry *entry) {
    const char *start = file->text + file->position;
    size_t rest = file->size - file->position;
    // Once brackets have failed to balance, looking for them far ahead again and again would take too long.
    size_t most = file->unbalanced > MOST_UNBALANCED ? next_opening(file, &(int){0}) : MAX_REQUEST_BYTES + 1;
    JsonExtent extent = json_text_measure(start, rest < most ? rest : most);
    JsonPlace place = {1, 0};
    int lines = 0;
    if (extent.closed && load(start, extent.size, &entry->json, &place, &entry->error)) {
        advance(file, extent.size);
        return;
    }
    size_t size =
        extent.closed && !memchr(start, '\n', extent.size) ? extent.size : next_opening(file, &lines);
    // If the parser got past that opening, it was inside this entry. If not, it is a neighbour's: judge the
    // entry by its own text alone.
    if (extent.closed && (extent.size <= size || place.line > lines + 1)) {
        size = extent.size;
    } else {
        file->unbalanced++;
        load(start, without_trailing_space(start, size), &entry->json, &place, &entry->error);
    }
    entry->line += place.line - 1;
    if (place.column > 0 && entry->error.code == ERROR_INVALID_REQUEST)
        fail(&entry->error, entry->error.code, NULL, "column %d: %s",
             place.column + (place.line == 1 ? file->column - 1 : 0), entry->error.message);
    skip_bad_text(file, size);
}

bool request_file_next(RequestFile *file, RequestEntry *entry) {
    skip_separators(file);
    *entry = (RequestEntry){.line = file->line};
    const char *start = file->text + file->position;
    if (file->position == file->size) {
        if (!file->array_line)
            return false;
        entry->line = file->array_line;
        file->array_line = 0;
        fail(&entry->error, ERROR_INVALID_REQUEST, NULL, "the array that opens here is never closed");
    } else if (*start == '{') {
        read_object(file, entry);
    } else {
        fail(&entry->error, ERROR_INVALID_REQUEST, NULL, "expected a request, which is a JSON object%s",
             *start == '#' || *start == '/' ? "; JSON has no comments" : "");
        const char *end = memchr(start, '\n', file->size - file->position);
        skip_bad_text(file, end ? (size_t)(end - start) : file->size - file->position);
    }
    return true;
}

void request_file_close(RequestFile *file) {
    free(file->text);
    file->text = NULL;
    file->size = file->position = 0;
}

static bool read_only_entry(RequestFile *file, json_t **json, Error *error) {
    RequestEntry first, second;
    if (!request_file_next(file, &first))
        return fail(error, ERROR_INVALID_REQUEST, NULL, "%s: the file holds no request", file->name);
    if (!first.json)
        return fail(error, first.error.code, NULL, "%s:%d: %s", file->name, first.line, first.error.message);
    if (!request_file_next(file, &second)) {
        *json = first.json;
        return true;
    }
    if (second.json)
        fail(&second.error, ERROR_INVALID_REQUEST, NULL,
             "a second request starts here, but only one is expected");
    json_decref(first.json);
    json_decref(second.json);
    return fail(error, second.error.code, NULL, "%s:%d: %s", file->name, second.line, second.error.message);
}

bool request_file_read_one(const char *path, json_t **json, Error *error) {
    RequestFile file;
    *json = NULL;
    if (!request_file_open(path, &file, error))
        return false;
    bool ok = read_only_entry(&file, json, error);
    request_file_close(&file);
    return ok;
}
