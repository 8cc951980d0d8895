// Files as people save them.
#include "protocol/request/file.h"
#include "protocol/request/parse.h"
#include "tests/protocol/helpers.h"

#include <stdlib.h>
#include <string.h>
#include <uchar.h>
#include <unistd.h>

// Each entry as "LINE:JSON" or "LINE!MESSAGE", followed by a space.
static const char *entries_of(const void *bytes, size_t size) {
    static char text[4096];
    RequestFile file;
    Error error;
    if (!request_file_open_bytes("f", bytes, size, &file, &error)) {
        snprintf(text, sizeof text, "%s", error.message);
        return text;
    }
    text[0] = '\0';
    for (RequestEntry entry; request_file_next(&file, &entry); json_decref(entry.json))
        snprintf(text + strlen(text), sizeof text - strlen(text), "%d%c%.1000s ", entry.line,
                 entry.json ? ':' : '!', entry.json ? show(entry.json) : entry.error.message);
    request_file_close(&file);
    return text;
}

#define ENTRIES(literal) entries_of(literal, sizeof(literal) - sizeof *(literal))
#define BOTH(first, second) #first ":{\"a\":1} " #second ":{\"b\":\"}\\\"\"} "

Test(request_file, layouts_give_the_same_requests) {
    cr_expect_str_eq(ENTRIES("{\"a\":1}\n{\"b\":\"}\\\"\"}"), BOTH(1, 2));
    cr_expect_str_eq(ENTRIES("\xEF\xBB\xBF{\"a\":1}\r\n\r\n \t\r\n\xEF\xBB\xBF{\"b\":\"}\\\"\"}\r\n\r\n"),
                     BOTH(1, 4));
    cr_expect_str_eq(ENTRIES("{\"a\":1}\r{\"b\":\"}\\\"\"}\r"), BOTH(1, 2));
    cr_expect_str_eq(ENTRIES("[\n  {\n    \"a\": 1\n  },\n  {\n    \"b\": \"}\\\"\"\n  }\n]\n"), BOTH(2, 5));
    cr_expect_str_eq(ENTRIES("[{\"a\":1},{\"b\":\"}\\\"\"}]"), BOTH(1, 1));
    cr_expect_str_eq(ENTRIES("{\n\"a\":\n1\n}\n{\"b\":\"}\\\"\"}"), BOTH(1, 5));
    cr_expect_str_eq(ENTRIES(" \n[]\n"), "");
}

Test(request_file, wide_encodings_are_read) {
    const char *wanted = "1:{\"n\":\"é€😀\"} 2:{} ";
    char16_t text[] = u"\uFEFF{\"n\":\"é€😀\"}\r\n{}";
    size_t size = sizeof text - 2;
    for (int order = 0; order < 2; order++) {
        cr_expect_str_eq(entries_of(text, size), wanted);
        cr_expect_str_eq(entries_of(text + 1, size - 2), wanted);
        cr_expect_str_eq(entries_of(text, size - 1), "f: starts as UTF-16 text, but is damaged or cut short");
        for (size_t i = 0; i < size / 2; i++)
            text[i] = (char16_t)(text[i] << 8 | text[i] >> 8);
    }
    cr_expect_str_eq(ENTRIES(U"\uFEFF{\"n\":\"é€😀\"}\n{}"), wanted);
}

Test(request_file, a_bad_entry_is_named_and_its_neighbours_survive) {
    cr_expect_str_eq(ENTRIES("{\"a\":[\n{}\n"),
                     "1!column 7: invalid JSON: ']' expected near end of file 2:{} ");
    cr_expect_str_eq(ENTRIES("{\"a\":\"x\n\n{}"),
                     "1!column 6: invalid JSON: premature end of input near '\"x' 3:{} ");
    cr_expect_str_eq(ENTRIES("{}\n{\"a\":1,\"a\":2}\n{}"),
                     "1:{} 2!column 8: invalid JSON: duplicate object key near '\"a\"' 3:{} ");
    cr_expect_str_eq(ENTRIES("{\n  \"a\": [\n    {},\n    {oops}\n  ]\n}\n{}"),
                     "4!column 6: invalid JSON: string or '}' expected near 'oops' 7:{} ");
    cr_expect_str_eq(ENTRIES("# note\n{}"),
                     "1!expected a request, which is a JSON object; JSON has no comments 2:{} ");
    cr_expect_str_eq(
        ENTRIES("oops\n42\n{}"),
        "1!expected a request, which is a JSON object 2!expected a request, which is a JSON object 3:{} ");
    cr_expect_str_eq(ENTRIES("{\"a\":\noops\n{}"),
                     "2!column 1: invalid JSON: invalid token near 'oops' 3:{} ");
    cr_expect_str_eq(ENTRIES("[1, 2]\n{}"), "1!expected a request, which is a JSON object 2:{} ");
    cr_expect_str_eq(ENTRIES("[\n{},\n{}"), "2:{} 3:{} 1!the array that opens here is never closed ");
    cr_expect_str_eq(ENTRIES("[{},{x},{}]"),
                     "1:{} 1!column 6: invalid JSON: string or '}' expected near 'x' 1:{} ");
    cr_expect_str_eq(ENTRIES("{\"a\":\"\xE9\"}"),
                     "1!column 6: invalid JSON: unable to decode byte 0xe9 near '\"' ");
}

Test(request_file, usual_slips_get_advice) {
    cr_expect(strstr(ENTRIES("{\"a\":-Infinity}"), "as the string \"inf\", \"-inf\" or \"nan\""));
    cr_expect(strstr(ENTRIES("{\"a\":NaN}"), "as the string"));
    cr_expect(strstr(ENTRIES("{\"a\":[1,]}"), "no comma"));
    cr_expect(strstr(ENTRIES("{\"a\":1,}"), "no comma"));
    cr_expect(strstr(ENTRIES("{'a':1}"), "double quotes"));
    cr_expect(strstr(ENTRIES("{\"a\":18446744073709551615}"), "must fit i64"));
    cr_expect(strstr(ENTRIES("{\"a\":\"\\u0000\"}"), "holds a NUL"));
}

Test(request_file, bad_json_in_memory_has_its_line_and_column) {
    static const char *const CASES[][2] = {
        {"{\"scale\": .5}",
         "line 1, column 11: invalid JSON: invalid token near '.'; a number's point has a digit"},
        {"{\"é\": 1,\n  \"é€\": 5.}",
         "line 2, column 9: invalid JSON: invalid token near '5.'; a number's point"},
        {"{} x", "line 1, column 4: invalid JSON: more text follows"},
        {"\n 7", "line 2, column 2: invalid JSON: expected '{'"},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        json_t *json;
        Error error;
        cr_assert_not(request_load_json(CASES[i][0], strlen(CASES[i][0]), &json, &error));
        cr_expect(strstr(error.message, CASES[i][1]) == error.message, "%s", error.message);
    }
}

static const char *read_one(const char *content) {
    static char text[sizeof(Error)];
    char path[] = "/tmp/weft-request-XXXXXX";
    int fd = mkstemp(path);
    cr_assert_eq(write(fd, content, strlen(content)), (ssize_t)strlen(content));
    close(fd);
    json_t *json;
    Error error;
    bool ok = request_file_read_one(path, &json, &error);
    unlink(path);
    snprintf(text, sizeof text, "%.1000s", ok ? show(json) : error.message + strlen(path));
    json_decref(json);
    return text;
}

Test(request_file, one_request_means_exactly_one) {
    cr_expect_str_eq(read_one("[{\"a\": 1}]\n"), "{\"a\":1}");
    cr_expect_str_eq(read_one("\n"), ": the file holds no request");
    cr_expect_str_eq(read_one("{}\n\n{}"), ":3: a second request starts here, but only one is expected");
    cr_expect_str_eq(read_one("{}\n}"), ":2: expected a request, which is a JSON object");
    cr_expect_str_eq(read_one("{\n\"a\": [\n{},\n{x}\n]}"),
                     ":4: column 2: invalid JSON: string or '}' expected near 'x'");
    json_t *json;
    Error error;
    cr_expect_not(request_file_read_one("/", &json, &error));
    cr_expect_str_eq(error.message, "cannot read /: Is a directory");
}
