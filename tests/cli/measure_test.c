// `weft bench`, `tune` and `doctor`: what they count, that their checks can fail, and what they record. No
// test here depends on a time.
#include "client/cli/job.h"
#include "tests/client/fixture.h"

#include <string.h>

TestSuite(measure, FIXTURE);

#define SQUARE                                                                                            \
    JSON({                                                                                                \
        "name" : "square",                                                                                \
        "src" :                                                                                           \
            {"dtype" : "f32", "shape" : [ 96, 64 ], "chain" : [ {"op" : "permute", "order" : [ 1, 0 ]} ]} \
    })

static void assert_bytes(const char *name, int bytes) {
    const char *start = text_of("{\"name\": \"%s\", \"bytes\": %d,", name, bytes);
    cr_assert_eq(file_count_lines("shell.out", start), 1, "no line has %s:\n%s", start,
                 file_read("shell.out", NULL));
}

Test(measure, bytes_count_each_element_once) {
    fixture_write(
        "jobs.jsonl", JSON({
            "name" : "broadcast",
            "src" : {
                "dtype" : "u16",
                "shape" : [ 5, 7, 3 ],
                "strides" : [ 1, 0, 5 ],
                "chain" : [ {"op" : "pad", "dim" : 0, "left" : 1} ]
            }
        }) "\n" JSON({
            "name" : "union",
            "moves" : [
                {
                    "src" : {
                        "dtype" : "u8",
                        "shape" : [100],
                        "chain" : [ {"op" : "slice", "dim" : 0, "end" : 30} ]
                    },
                    "dst" : {"buffer" : "a"}
                },
                {
                    "src" : {
                        "dtype" : "u8",
                        "shape" : [100],
                        "chain" : [ {"op" : "slice", "dim" : 0, "begin" : 20, "end" : 60, "step" : 2} ]
                    },
                    "dst" : {"buffer" : "b"}
                }
            ]
        }) "\n" JSON({
            "name" : "scatter",
            "values" : {"T" : 9},
            "request" : {
                "vars" : {"T" : {"max" : 99}},
                "src" : {"dtype" : "f32", "shape" : [ "T", 10 ]},
                "dst" : {
                    "dtype" : "f16",
                    "shape" : [ 6, 10 ],
                    "chain" : [ {"op" : "gather", "dim" : 0, "table" : "rows", "length" : "T"} ]
                }
            }
        }) "\n");
    fixture_expect("weft bench jobs.jsonl --target host --json --misalign 1", 0, "");
    assert_bytes("broadcast", 15 * 2 + 6 * 7 * 3 * 2);
    assert_bytes("union", 30 + 15 + 30 + 20);
    assert_bytes("scatter", 6 * 10 * 4 + 6 * 10 * 2); // three rows have nowhere to go, so are not needed
    cr_assert_eq(file_count_lines("shell.err", "geometric mean"), 1);
    fixture_expect("weft bench jobs.jsonl --var X=1", 2, "no variable `X`");
}

// Those whose count is not plain from their transforms. The plain plan spares a compile each.
Test(measure, bytes_are_those_of_the_published_workloads) {
#define CHOSEN " -E '\"(paged_kv_gather|conv_bwd_data|mx_scale_swizzle)\"' '" SOURCE_DIR "/bench/workloads/"
    fixture_expect("grep" CHOSEN
                   "small.jsonl' | weft bench - --target host --plan plain --json | cut -d, -f1,2 >ours && "
                   "grep" CHOSEN "small_peers.jsonl' | cut -d, -f1,2 | diff - ours && wc -l <ours",
                   0, "3");
}

Test(measure, wrong_output_is_caught) {
    fixture_use_stand_in("cuda", "sm_90");
    fixture_write("job.json", SQUARE);
    fixture_expect("weft bench job.json --target cuda --graph", 0, "geometric mean");
    cr_assert_gt(file_count_lines("calls", "replay"), 0);
    const Shell *shell = fixture_expect("STAND_IN_FAULT=corrupt weft bench job.json --target cuda", 1,
                                        "job.json:1: square: dst: wrong output: element 250 ");
    cr_assert_str_empty(shell->out);
    fixture_expect("STAND_IN_FAULT=idle weft bench job.json --target cuda", 1, "element 0 holds 0xa5a5a5a5");
    shell = fixture_expect("STAND_IN_FAULT=idle weft bench job.json --target cuda --plans 2 --json", 1,
                           "2 of 2 plans failed");
    cr_assert(strstr(shell->out, "\"rank\": 1, \"error\": \"wrong output"));
    fixture_expect("STAND_IN_FAULT=corrupt weft tune job.json --target cuda --plans 2", 1, "wrong output");
}

// Here the plain kernel is as wrong as the other.
Test(measure, the_host_is_a_second_witness) {
    fixture_use_stand_in("rocm7", "gfx90a");
    fixture_write("job.json", SQUARE);
    fixture_expect("weft bench job.json --graph", 0, "geometric mean");
    fixture_expect("STAND_IN_FAULT=dead weft bench job.json", 1, "but the host gives");
}

Test(measure, tune_records_a_clear_winner_for_the_model) {
    fixture_use_stand_in("cuda", "sm_90");
    fixture_write("job.json", SQUARE);
    const char *out =
        fixture_expect("weft bench job.json --target cuda --plans 3 --json", 0, "\"fastest\": true")->out;
    json_t *first = json_loads(out, JSON_DISABLE_EOF_CHECK, NULL);
    cr_assert_eq(file_count_lines("shell.out", "\"share\""), 3);
    fixture_expect(text_of("STAND_IN_SLOW_PLAN='%s' weft tune job.json --target cuda --plans 3",
                           json_string_value(json_object_get(first, "plan"))),
                   0, "recorded: ");
    json_decref(first);
    fixture_expect("weft bench job.json --target cuda --json", 0, "\"tuned\": true");
    fixture_expect("weft bench job.json --target cuda --json --untuned", 0, "\"tuned\": false");
    fixture_expect("weft tune job.json --target cuda --plans 3", 0, "none of 3 plans clearly beats");
    fixture_expect("weft compile job.json --target cuda --json", 0, "\"tuned\": false");
}

Test(measure, doctor_reports_health_and_sickness) {
    fixture_expect("weft doctor --target host", 0, "1 of 1 right on host");
    fixture_use_stand_in("rocm7", "gfx90a");
    fixture_expect("weft doctor", 0, "gfx1030, runtime 7.1, Stand-in 1");
    const Shell *shell = fixture_expect("STAND_IN_FAULT=corrupt weft doctor", 1, "");
    cr_assert(strstr(shell->out, "wrong output") && strstr(shell->out, "0 of 1 right on gfx90a"), "%s",
              shell->out);
}

// Running them all takes a GPU, or a minute of compiling for the host.
Test(measure, the_built_in_and_the_large_jobs_are_valid) {
    extern const char SELF_TEST_CONFORMANCE[], SELF_TEST_BANDWIDTH[];
    Jobs jobs = {0};
    Error error;
    jobs_read_text("conformance", SELF_TEST_CONFORMANCE, &jobs);
    jobs_read_text("bandwidth", SELF_TEST_BANDWIDTH, &jobs);
    jobs_read(&(Words){(const char *[]){SOURCE_DIR "/tests/cli/large.jsonl"}, 1}, &jobs);
    cr_assert(jobs_bind(&jobs, &(Words){0}, &error) && jobs.bad == 0 && jobs.count > 50);
    weft_options options = WEFT_OPTIONS_INIT;
    options.target = "gfx942";
    for (int i = 0; i < jobs.count; i++) {
        char *source;
        weft_error refusal;
        ASSERT_OK(weft_text(jobs.items[i].text, WEFT_TEXT_SOURCE, &options, &source, &refusal), refusal);
        weft_text_free(source);
    }
    jobs_free(&jobs);
}

static void need_a_gpu(void) {
    if (strstr(fixture_shell("echo '" SQUARE "' | weft explain -")->err, "no GPU was found"))
        SKIP("there is no GPU");
}

Test(measure, the_self_test_passes_on_a_gpu) {
    need_a_gpu();
    fixture_expect("weft doctor --self-test", 0, "All is well");
}

// A fill of 2^33 bytes and a transpose of more than 2^32 elements, with fixed and with variable lengths.
Test(measure, large_tensors_are_right_on_a_gpu) {
    need_a_gpu();
    const Shell *shell = fixture_shell("weft bench '" SOURCE_DIR "/tests/cli/large.jsonl'");
    if (strstr(shell->err, "allocating device memory"))
        SKIP("the GPU has less than 26 GB free");
    cr_assert(shell->status == 0 && strstr(shell->out, " over 4;"), "%s%s", shell->out, shell->err);
}

Test(measure, counts_whole_sectors_and_times_the_tier_that_is_asked_for) {
    fixture_write(
        "job.json",
        "{\"request\": {\"vars\": {\"T\": {\"max\": 65536}}, \"src\": {\"dtype\": \"f32\", \"shape\": "
        "[\"T\", 32],"
        " \"chain\": [{\"op\": \"slice\", \"dim\": 1, \"begin\": 7, \"end\": 9}]}}, \"values\": {\"T\": 4}}");
    // Each row's two elements lie in two sectors, and the result fills one.
    fixture_expect("weft bench job.json --target host --json --tier values", 0,
                   "\"bytes\": 64, \"sector_bytes\": 288,");
    fixture_expect("weft cache ls --requests", 0, "\"min\": 4, \"max\": 4");
    fixture_expect("weft bench job.json --target host --tier hot", 2, "not none, pointers or values");
}
