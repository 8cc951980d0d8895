// What the validator accepts and refuses, and how it says so. The cases are in cases.jsonl, which the JSON
// Schema is tested against too.
#include "protocol/request/file.h"
#include "protocol/request/locate.h"
#include "protocol/request/parse.h"
#include "tests/protocol/helpers.h"
#include "tests/reference/random.h"

#include <string.h>

Test(request, each_case_gets_its_verdict) {
    RequestFile file;
    Error error;
    cr_assert(request_file_open(SOURCE_DIR "/tests/protocol/cases.jsonl", &file, &error));
    int count = 0;
    for (RequestEntry entry; request_file_next(&file, &entry); json_decref(entry.json), count++) {
        cr_assert_not_null(entry.json, "line %d: %s", entry.line, entry.error.message);
        const char *wanted = json_string_value(json_object_get(entry.json, "verdict"));
        const char *got =
            verdict_of(json_object_get(entry.json, "request"), json_object_get(entry.json, "values"));
        cr_expect(strncmp(got, wanted, strlen(wanted)) == 0, "line %d\n    got: %s\n wanted: %s", entry.line,
                  got, wanted);
    }
    request_file_close(&file);
    cr_assert_gt(count, 100);
}

static bool same_canonical(const char *a, const char *b) {
    Arena arena = {0};
    Error error;
    const char *texts[] = {a, b};
    for (int i = 0; i < 2; i++) {
        json_t *json = load(texts[i]);
        cr_assert(request_canonical(&arena, json, &texts[i], &error), "%s: %s", error.path, error.message);
        json_decref(json);
    }
    bool same = strcmp(texts[0], texts[1]) == 0;
    arena_free(&arena);
    return same;
}

Test(request, spellings_share_one_canonical_text) {
    cr_expect(same_canonical(
        "{'vars': {'A': {'max': 9}, 'B': {'type': 'float'}}, 'src': {'dtype': 'f16', 'shape': ['A', 8], "
        "'chain': ["
        "{'op': 'slice', 'dim': 1}, {'op': 'unmerge', 'dim': 1, 'lengths': [2, 4]}, "
        "{'op': 'rearrange', 'pattern': 'a b c -> a (c b)', 'lengths': {'b': 2, 'c': 4}}]}}",
        "{'name': 'x', 'mode': 'set', 'pad_value': 0.0, 'round': 'nearest', 'scale_op': 'divide', 'dst': "
        "{'buffer': 'dst', "
        "'dtype': 'HALF', 'shape': ['A', 8], 'strides': [8, 1], 'chain': []}, 'src': {'chain': [{'dim': -1, "
        "'op': 'slice', "
        "'begin': 0, 'end': 8, 'step': 1}, {'op': 'unmerge', 'dim': 1, 'lengths': [-1, 4.0]}, {'op': "
        "'rearrange', "
        "'lengths': {'c': 4, 'b': 2}, 'pattern': ' a  b c ->\\ta (c b)'}], 'offset': 0, 'shape': ['A', 8.0], "
        "'dtype': 'torch.float16'}, 'vars': {'B': {'type': 'float'}, 'A': {'type': 'int', 'min': 0, 'max': "
        "9, 'multiple': 1}}}"));
}

Test(request, different_meanings_do_not) {
#define COPY "{'src': {'dtype': 'f32', 'shape': [4]}"
    cr_expect_not(same_canonical(COPY "}", COPY ", 'pad_value': -0.0}"));
    cr_expect_not(same_canonical(COPY "}", COPY ", 'scale': 1}"));
    cr_expect_not(same_canonical(COPY "}", COPY ", 'scale': 0}"));
    cr_expect_not(same_canonical(COPY ", 'scale': 0.1}", COPY ", 'scale': 0.10000000000000002}"));
    cr_expect_not(same_canonical(COPY "}", "{'moves': [" COPY "}]}")); // their errors have different paths
}

// Puts the values in place of the variables. False if one would turn into unmerge's -1.
static bool substitute(json_t *json, const json_t *values, bool in_lengths) {
    bool ok = true;
    const char *key;
    json_t *item;
    size_t i;
    json_array_foreach(json, i, item) {
        json_t *value = json_is_string(item) ? json_object_get(values, json_string_value(item)) : NULL;
        ok &= value ? json_array_set(json, i, value) == 0 && !(in_lengths && json_integer_value(value) == -1)
                    : substitute(item, values, false);
    }
    json_object_foreach(json, key, item) {
        json_t *value = json_is_string(item) ? json_object_get(values, json_string_value(item)) : NULL;
        ok &= value ? json_object_set(json, key, value) == 0
                    : substitute(item, values, strcmp(key, "lengths") == 0);
    }
    return ok;
}

static bool is_valid(const json_t *json, const json_t *values, bool *compiled, Error *error) {
    Checked checked = {0};
    *compiled = request_from_json(&checked.arena, json, &checked.request, &checked.error);
    bool ok = *compiled && launch_request(&checked, values);
    arena_free(&checked.arena);
    *error = checked.error;
    return ok;
}

Test(request, a_rule_is_the_same_at_launch_as_when_compiling) {
    static const json_int_t CHANGES[] = {-2, -1, 1, 1, 2, 3, 16, -1000, INT64_C(1) << 39};
    int counts[2] = {0};
    for (uint64_t seed = 0; seed < 12000; seed++) {
        RandomRequest random = random_request(seed, 2000);
        Dice dice = {seed};
        char name[16];
        snprintf(name, sizeof name, "V%d", dice_below(&dice, (int)json_object_size(random.values)));
        json_t *value = json_object_get(random.values, name), *fixed = json_deep_copy(random.request);
        json_integer_set(value, json_integer_value(value) + DICE_PICK(&dice, CHANGES));
        Error error;
        bool compiled, at_launch = is_valid(random.request, random.values, &compiled, &error);
        if (!compiled)
            cr_assert_fail("%s: %s", error.message, show(random.request));
        if (value && (at_launch || strncmp(error.path, "vars", 4) != 0) &&
            substitute(fixed, random.values, false)) {
            if (is_valid(fixed, random.values, &compiled, &error) != at_launch || compiled != at_launch)
                cr_assert_fail("seed %d: %s: %s", (int)seed, at_launch ? error.message : "accepted",
                               show(fixed));
            counts[at_launch]++;
        }
        json_decref(fixed);
        random_request_free(random);
    }
    cr_assert(counts[0] > 300 && counts[1] > 300, "%d refused, %d accepted", counts[0], counts[1]);
}

// The source's offsets in row-major order, after its final shape.
static const char *rearranged(const char *shape, const char *pattern, const char *lengths) {
    static char text[512];
    snprintf(text, sizeof text,
             "{'src': {'dtype': 'u8', 'shape': %s, 'chain': [{'op': 'rearrange', 'pattern': '%s', 'lengths': "
             "{%s}}]}}",
             shape, pattern, lengths);
    json_t *json = load(text);
    Checked checked;
    cr_assert(compile_request(&checked, json) && launch_request(&checked, NULL), "%s", checked.error.message);
    const View *view = &checked.request.moves[0].src;
    int size = 0;
    for (int dim = 0; dim < view->shape.rank; dim++)
        size += sprintf(text + size, "%s%d", dim ? "x" : "", (int)checked.results[view->shape.lengths[dim]]);
    size += sprintf(text + size, ":");
    int64_t index[MAX_RANK] = {0}, offset;
    for (int dim = 0;
         dim >= 0 && view_locate(&checked.request, view, checked.results, NULL, index, &offset);) {
        size += sprintf(text + size, " %d", (int)offset);
        for (dim = view->shape.rank - 1;
             dim >= 0 && ++index[dim] == checked.results[view->shape.lengths[dim]];)
            index[dim--] = 0;
    }
    arena_free(&checked.arena);
    json_decref(json);
    return text;
}

// The right sides are what einops.rearrange and einops.repeat give for arange.
Test(request, rearrange_follows_einops) {
    cr_expect_str_eq(rearranged("[2, 3]", "h w -> w h", ""), "3x2: 0 3 1 4 2 5");
    cr_expect_str_eq(rearranged("[2, 6]", "c (h p) -> h (p c)", "'p': 2"), "3x4: 0 6 1 7 2 8 3 9 4 10 5 11");
    cr_expect_str_eq(rearranged("[2, 2, 2]", "a ... -> (...) a", ""), "4x2: 0 4 1 5 2 6 3 7");
    cr_expect_str_eq(rearranged("[3]", "... a -> (...) a", ""), "1x3: 0 1 2");
    cr_expect_str_eq(rearranged("[1, 2, 1, 2]", "1 a () b->b () (a 1) 1", ""), "2x1x2x1: 0 2 1 3");
    cr_expect_str_eq(rearranged("[2]", "w -> r (w 2)", "'r': 3"), "3x4: 0 0 1 1 0 0 1 1 0 0 1 1");
    cr_expect_str_eq(rearranged("[2]", "höhe -> (2 höhe)", "'höhe': 2"), "4: 0 1 0 1");
    cr_expect_str_eq(rearranged("[1]", "() ->", ""), ": 0");
}
