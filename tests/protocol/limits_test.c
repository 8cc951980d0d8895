// Each limit: the largest request is accepted, and the next is refused by name, within a cap on memory.
#include "protocol/request/file.h"
#include "protocol/request/parse.h"
#include "tests/protocol/helpers.h"

#include <stdlib.h>
#include <string.h>

enum { ARENA_CAP = 1 << 20, JSON_CAP = 32 << 20 };

// `item` is repeated `count` times, each "#" in it as the item's number.
static char *spell(const char *before, const char *item, int count, const char *after) {
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    for (int i = -1; i <= count; i++)
        for (const char *at = i < 0 ? before : i < count ? item : after; *at; at++)
            if (*at == '#')
                fprintf(out, "%d", i);
            else
                fputc(*at == '\'' ? '"' : *at, out);
    fclose(out);
    return text;
}

static void expect_limit(const char *before, const char *item, int most, const char *after, const char *path,
                         const char *limit) {
    const int counts[] = {most, most + 1, (MAX_REQUEST_BYTES - 4096) / ((int)strlen(item) + 16)};
    for (int i = 0; i < 3 && (i < 2 || counts[i] > most); i++) {
        char *text = spell(before, item, counts[i], after);
        Arena arena = {.limit = ARENA_CAP};
        Request request;
        Error error = {0};
        cr_expect_eq(request_from_text(&arena, text, strlen(text), &request, &error), i == 0, "%s: %s", limit,
                     error.message);
        cr_expect(i == 0 || (error.code == ERROR_INVALID_REQUEST && strstr(error.message, "limit")), "%s",
                  error.message);
        cr_expect(i != 1 || (strstr(error.message, limit) && strcmp(error.path, path) == 0), "%s: %s: %s",
                  limit, error.path, error.message);
        arena_free(&arena);
        free(text);
    }
}

#define SRC "{'src': {'dtype': 'u8', 'shape': [2]"
#define FILL "{'value': 0, 'dst': {'dtype': 'u8', 'shape': [], 'buffer': 'b'}}"

Test(limits, each_is_named) {
    expect_limit(SRC "}", " ", MAX_REQUEST_BYTES - (int)sizeof(SRC "}"), "}", "", "limit of 1 MiB");
    expect_limit("{'src': {'dtype': 'u8', 'shape': [", "1,", 63, "1]}}", "src.shape",
                 "limit of 64 dimensions");
    expect_limit(SRC ", 'chain': [", "{'op': 'insert', 'dim': 0, 'length': 1},", 63,
                 "{'op': 'flip', 'dim': 0}]}}", "src.chain[63]", "limit of 64 dimensions");
    expect_limit(SRC ", 'chain': [{'op': 'rearrange', 'pattern': 'a -> a", " 1", 63, "'}]}}",
                 "src.chain[0].pattern", "limit of 64 dimensions");
    expect_limit(SRC ", 'chain': [", "{'op': 'flip', 'dim': 0},", 127, "{'op': 'flip', 'dim': 0}]}}",
                 "src.chain", "limit of 128 transforms");
    expect_limit(SRC ", 'chain': [", "{'op': 'rearrange', 'pattern': '(a b) -> (b a)', 'lengths': {'a': 1}},",
                 42, "{'op': 'flip', 'dim': 0}]}}", "src.chain[42]", "limit of 128 transforms");
    expect_limit("{'moves': [", FILL ",", 255, FILL "]}", "moves", "limit of 256 moves");
    expect_limit("{'moves': [",
                 "{'src': {'dtype': 'f32', 'shape': [2], 'buffer': 'a#'}, 'dst': {'buffer': 'c#'}, 'scale': "
                 "{'dtype': 'f32', 'shape': [2], 'buffer': 'b#'}},",
                 170, "{'src': {'dtype': 'f32', 'shape': [2]}}]}", "moves[170].dst", "limit of 512 buffers");
    expect_limit(SRC "}, 'vars': {", "'V#': {'max': 1},", 31, "'W': {'max': 1}}}", "vars",
                 "limit of 32 variables");
    expect_limit("{'src': {'dtype': 'u8', 'shape': [", "2,", 61, "2]}}", "src.shape", "limit of 2^62");
    expect_limit("{'src': {'dtype': 'f32', 'shape': [2], 'chain': [",
                 "{'op': 'insert', 'dim': 0, 'length': 2},", 59, "{'op': 'flip', 'dim': 0}]}}",
                 "src.chain[59]", "limit of 2^62");
}

#define SCALAR "{'dtype': 'i32', 'shape': []}"
#define TO_Y "{'views': {'y': " SCALAR "}, "

Test(limits, those_of_a_formula_are_named) {
    expect_limit(TO_Y "'formula': 'y = 1', 'axes': {", "'a#': 1,", 31, "'i': 1}}", "axes",
                 "limit of 32 axes");
    expect_limit(TO_Y "'formula': [", "'v# = 1',", 127, "'y = 1']}", "formula", "limit of 128 statements");
    expect_limit(TO_Y "'formula': '", "v# = 1\\n", 127, "y = 1'}", "formula", "limit of 128 statements");
    expect_limit(TO_Y "'formula': 'y = 1", " | 1", 4095, "'}", "formula[0]", "limit of 4096 operations");
    expect_limit(TO_Y "'formula': 'y = ", "-", 64, "1'}", "formula[0]", "limit of 64 levels");
    expect_limit("{'dst': " SCALAR ", 'value': '1", " * 1", 256, "'}", "value", "limit of 256 operations");
    expect_limit("{'dst': " SCALAR ", 'value': '", "-", 64, "1'}", "value", "limit of 64 levels");
    for (int count = MAX_VIEWS - 1; count <= MAX_VIEWS; count++) {
        char *sum = spell("'y': " SCALAR "}, 'formula': 'y = 0", " + x#", count, "'}");
        char *text = spell("{'views': {", "'x#': " SCALAR ",", count, sum);
        expect_verdict(text, NULL,
                       count < MAX_VIEWS ? "ok" : "refused views: has 33 views, past the limit of 32");
        free(text);
        free(sum);
    }
}

static void expect_message(char *text, const char *wanted) {
    Arena arena = {.limit = ARENA_CAP};
    Request request;
    Error error;
    cr_assert_not(request_from_text(&arena, text, strlen(text), &request, &error));
    cr_expect(strstr(error.message, wanted), "%s", error.message);
    json_t *json = json_loads(text, 0, NULL);
    if (json) {
        cr_assert_not(request_from_json(&arena, json, &request, &error));
        cr_expect(strstr(error.message, wanted), "%s", error.message);
    }
    json_decref(json);
    arena_free(&arena);
    free(text);
}

Test(limits, depth_and_size_hold_for_text_and_for_parsed_documents) {
    for (int depth = MAX_JSON_DEPTH; depth <= MAX_JSON_DEPTH + 1; depth++) {
        char *closing = spell("", "]", depth - 1, "}");
        expect_message(spell("{'name': ", "[", depth - 1, closing),
                       depth > MAX_JSON_DEPTH ? "limit of 32 levels" : "expected a string");
        free(closing);
    }
    expect_message(spell("", "[", 1000000, ""), "limit of 32 levels");
    expect_message(spell(TO_Y "'formula': 'y = ", "abs((", 200000, "'}"), "limit of 64 levels");
    expect_message(spell("{'name': '", "x", MAX_REQUEST_BYTES, "'}"), "limit of 1 MiB");
}

static size_t allocated;

static void *capped_malloc(size_t size) {
    allocated += size;
    return allocated > JSON_CAP ? NULL : malloc(size);
}

Test(limits, a_full_mebibyte_is_refused_within_a_cap_on_the_parser) {
    static const char *const ITEMS[] = {"{},", "[],", "0,", "{'a':0},", "{'ab':[0,0]},", "{'a':0,'b':0},"};
    json_set_alloc_funcs(capped_malloc, free);
    for (size_t i = 0; i < sizeof ITEMS / sizeof *ITEMS; i++) {
        char *text = spell("{'moves': [", ITEMS[i], (MAX_REQUEST_BYTES - 16) / (int)strlen(ITEMS[i]), "0]}");
        Arena arena = {.limit = ARENA_CAP};
        Request request;
        Error error;
        allocated = 0;
        cr_assert_not(request_from_text(&arena, text, strlen(text), &request, &error));
        cr_expect(strstr(error.message, "limit of 256 moves"), "%s: %s", ITEMS[i], error.message);
        arena_free(&arena);
        free(text);
    }
}

Test(limits, a_line_that_is_too_long_does_not_end_the_file) {
    char *text = spell("{'name': '", "xxxx", MAX_REQUEST_BYTES, "'}\n{}");
    RequestFile file;
    RequestEntry entry;
    cr_assert(request_file_open_bytes("f", text, strlen(text), &file, &entry.error));
    cr_assert(request_file_next(&file, &entry) && strstr(entry.error.message, "limit of 1 MiB"));
    cr_assert(request_file_next(&file, &entry) && entry.json && entry.line == 2);
    json_decref(entry.json);
    request_file_close(&file);
    free(text);
}
