// Requests against the reference. WEFT_TEST_SCALE multiplies the random ones, and WEFT_TEST_REQUESTS names a
// file to run in place of the self-test's.
#include "protocol/request/file.h"
#include "tests/conversion/inputs.h"
#include "tests/reference/random.h"
#include "tests/simulator/gpu.h"

#include <stdlib.h>
#include <string.h>

enum { RANDOM_CASES = 20, RANDOM_FORMULAS = 12, GENERAL_FORMULAS = 2, MOST_INDICES = 20000 };

static void check_request(json_t *request, json_t *values, uint64_t seed) {
    Reference *job = reference_open(request, values);
    reference_fill(job, seed);
    gpu_check(job, seed);
}

static void check_file(const char *path) {
    RequestFile file;
    Error error;
    cr_assert(request_file_open(path, &file, &error), "%s", error.message);
    int count = 0;
    for (RequestEntry entry; request_file_next(&file, &entry); count++) {
        cr_assert_not_null(entry.json, "%s:%d: %s", path, entry.line, entry.error.message);
        json_t *inner = json_object_get(entry.json, "request");
        check_request(inner ? inner : entry.json, json_object_get(entry.json, "values"), (uint64_t)count);
        json_decref(entry.json);
    }
    cr_expect_gt(count, 0, "%s is empty", path);
    request_file_close(&file);
}

SIMULATED_TEST(requests, of_the_self_test) {
    const char *chosen = getenv("WEFT_TEST_REQUESTS");
    check_file(chosen ? chosen : SOURCE_DIR "/client/cli/self_test/conformance.jsonl");
}

// Each processor gets requests of its own. WEFT_TEST_FIRST skips some, to come back to one that failed.
static void check_random(RandomRequest (*draw)(uint64_t seed, int64_t most), int cases) {
    uint64_t first_seed = strtoull(gpu_processor() + strlen("gfx"), NULL, 10) * 100000;
    for (int i = count_from("WEFT_TEST_FIRST", 0); i < cases * count_from("WEFT_TEST_SCALE", 1); i++) {
        RandomRequest random = draw(first_seed + (uint64_t)i, MOST_INDICES);
        check_request(random.request, random.values, first_seed + (uint64_t)i);
        random_request_free(random);
    }
}

SIMULATED_TEST(requests, drawn_at_random) {
    check_random(random_request, RANDOM_CASES);
}

SIMULATED_TEST(requests, with_random_formulas) {
    check_random(random_formula, RANDOM_FORMULAS);
}

SIMULATED_TEST(requests, with_random_formulas_of_any_size) {
    check_random(random_general_formula, GENERAL_FORMULAS);
}

static json_t *view(const char *buffer, const char *type, int count) {
    return json_pack("{s:s, s:s, s:[i]}", "buffer", buffer, "dtype", type, "shape", count);
}

static void check_with_hard_inputs(json_t *request) {
    Reference *job = reference_open(request, NULL);
    for (int i = 0; i < job->buffer_count; i++)
        inputs_fill(&job->buffers[i], (uint64_t)i);
    gpu_check(job, 0);
    json_decref(request);
}

// These are where AMD's code is its own: every value of a narrow type, and the ties and ends of a wide one.
SIMULATED_TEST(requests, that_convert_narrow_floats) {
    static const char *const NARROW[] = {"f16",        "bf16",       "f8e4m3", "f8e5m2",
                                         "f8e4m3fnuz", "f8e5m2fnuz", "f4e2m1", "f8e8m0"};
    for (size_t i = 0; i < sizeof NARROW / sizeof *NARROW; i++) {
        int wide = inputs_count(element_type("f32")), narrow = inputs_count(element_type(NARROW[i]));
        check_with_hard_inputs(json_pack("{s:[{s:o, s:o}, {s:o, s:o}]}", "moves", "src",
                                         view("a", "f32", wide), "dst", view("b", NARROW[i], wide), "src",
                                         view("c", NARROW[i], narrow), "dst", view("d", "f32", narrow)));
    }
}

SIMULATED_TEST(requests, that_divide) {
    static const char *const TYPES[] = {"f32", "f64"};
    for (size_t i = 0; i < sizeof TYPES / sizeof *TYPES; i++) {
        int count = inputs_count(element_type(TYPES[i]));
        check_with_hard_inputs(json_pack("{s:o, s:o, s:s}", "src", view("a", TYPES[i], count), "scale",
                                         view("b", TYPES[i], count), "scale_op", "divide"));
    }
}

SIMULATED_TEST(requests, that_saturate_to_integers) {
    static const char *const TYPES[] = {"i8", "u8", "i16", "u16", "i32"};
    int count = inputs_count(element_type("f32"));
    for (size_t i = 0; i < sizeof TYPES / sizeof *TYPES; i++)
        check_with_hard_inputs(json_pack("{s:[{s:o, s:o}, {s:o, s:o, s:s}]}", "moves", "src",
                                         view("a", "f32", count), "dst", view("b", TYPES[i], count), "src",
                                         view("a", "f32", count), "dst", view("c", TYPES[i], count), "round",
                                         "nearest"));
}

// The inputs have signalling NaNs, which AMD's instructions do not pass over.
SIMULATED_TEST(requests, that_take_extremes_past_a_nan) {
    enum { ROW = 8 };
    static const char *const TYPES[] = {"bf16", "f16", "f32"};
    static const char FORMULA[] = "most[r] = max_over(abs(x[8 * r + k]), k)\n"
                                  "least[r] = min_over(x[8 * r + k], k)\n"
                                  "clamped[8 * r + k] = min(max(x[8 * r + k], -1), 1)";
    for (size_t i = 0; i < sizeof TYPES / sizeof *TYPES; i++) {
        int count = inputs_count(element_type(TYPES[i])), rows = count / ROW;
        check_with_hard_inputs(json_pack("{s:{s:i, s:i}, s:{s:o, s:o, s:o, s:o}, s:s}", "axes", "r", rows,
                                         "k", ROW, "views", "x", view("x", TYPES[i], count), "most",
                                         view("most", "f32", rows), "least", view("least", "f32", rows),
                                         "clamped", view("clamped", "f32", count), "formula", FORMULA));
    }
}
