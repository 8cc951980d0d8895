// Concatenations of many pieces whose places depend on variables: a launch checks them as one row.
#include "jit/jit.h"
#include "protocol/launch/launch.h"
#include "protocol/request/parse.h"
#include "tests/protocol/helpers.h"

#include <string.h>

typedef struct {
    int count;
    // Of piece #, which starts at @ in a concatenation of pieces of widths 1 + # % 3.
    const char *view;
} Pieces;

static json_t *concatenation(Pieces pieces) {
    json_t *request =
        load("{'vars': {'T': {'max': 4096}, 'N': {'max': 1073741824}, 'W': {'max': 64}}, 'moves': []}");
    for (int i = 0, start = 0; i < pieces.count; start += 1 + i++ % 3) {
        char text[512];
        int size = sprintf(text, "{'value': 1, 'dst': {'dtype': 'f16', ");
        for (const char *at = pieces.view; *at; at++)
            size += *at == '#' || *at == '@' ? sprintf(text + size, "%d", *at == '#' ? 1 + i % 3 : start)
                                             : sprintf(text + size, "%c", *at);
        sprintf(text + size, "}}");
        json_array_append_new(json_object_get(request, "moves"), load(text));
    }
    return request;
}

// The pieces are safe just when N is at least `least`, or there is one row or none.
static void expect_least_stride(Pieces pieces, int least) {
    json_t *request = concatenation(pieces);
    Checked checked;
    const char *text;
    cr_assert(compile_request(&checked, request), "%s", checked.error.message);
    Launch launch = {"entry", checked.request.program, 1, .buffers = checked.request.buffers, .block = 1};
    cr_assert(launch_to_json(&checked.arena, &launch, &text, &checked.error), "%s", checked.error.message);
    const int CASES[][3] = {{9, least, true},      {9, least + 5, true}, {2, least - 1, false},
                            {9, least / 2, false}, {1, 0, true},         {0, 1, true}};
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        json_t *values = json_pack("{si si si}", "T", CASES[i][0], "N", CASES[i][1], "W", 4);
        bool is_launched = launch_request(&checked, values);
        cr_expect_eq(is_launched, CASES[i][2], "%s at T = %d, N = %d", pieces.view, CASES[i][0], CASES[i][1]);
        cr_expect(is_launched || strstr(checked.error.message, "clash"), "%s", checked.error.message);
        json_decref(values);
    }
    arena_free(&checked.arena);
    json_decref(request);
}

Test(row, a_variable_stride_must_clear_the_whole_row) {
    expect_least_stride((Pieces){6, "'shape': ['T', #], 'strides': ['N', 1], 'offset': @"}, 12);
    expect_least_stride((Pieces){255, "'shape': ['T', #], 'strides': ['N', 1], 'offset': @"}, 510);
    expect_least_stride((Pieces){63, "'shape': ['T', #, 8], 'strides': ['N', 8, 1], 'offset': '8 * @'"},
                        8 * 126);
    expect_least_stride((Pieces){63, "'shape': ['T', '# * W'], 'strides': ['N', 1], 'offset': '@ * W'"},
                        4 * 126);
}

Test(row, pieces_that_meet_are_refused_at_launch) {
    json_t *request =
        concatenation((Pieces){63, "'shape': ['T', '# * W'], 'strides': ['N', 1], 'offset': '4 * @'"});
    for (int width = 3; width <= 5; width++) {
        json_t *values = json_pack("{si si si}", "T", 3, "N", 9999, "W", width);
        const char *verdict = verdict_of(request, values);
        cr_expect(width <= 4 ? strcmp(verdict, "ok") == 0
                             : strstr(verdict, "at launch") && strstr(verdict, "clash"),
                  "%s", verdict);
        json_decref(values);
    }
    json_decref(request);
}

Test(row, explain_refuses_what_no_launch_could_check) {
    json_t *json = load("{'vars': {'A': {'max': 99999}}, 'moves': []}");
    for (int move = 0, divisor = 2; move < 30; move++) {
        char sum[2048] = "0";
        for (int term = 0; term < 100; term++)
            sprintf(sum + strlen(sum), " + A %% %d", divisor++);
        json_array_append_new(
            json_object_get(json, "moves"),
            json_pack("{ss s{ss s[] si}}", "value", sum, "dst", "dtype", "i64", "shape", "offset", move));
    }
    Arena arena = {0};
    Error error;
    Request request;
    JitOptions options = {0};
    const char *text;
    cr_assert(target_parse("gfx90a", &options.plan_for, &error) &&
              request_from_json(&arena, json, &request, &error));
    cr_assert_not(jit_explain(&arena, &request, &options, &text, &error));
    cr_expect(strstr(error.message, "limit of 8192 steps"), "%s", error.message);
    json_decref(json);
    arena_free(&arena);
}

// Around these counts, a guard for each pair stops fitting beside the kernel's own steps.
Test(row, no_number_of_pieces_runs_out_of_steps) {
    for (int count = 40; count <= 60; count++) {
        json_t *json = concatenation((Pieces){count, "'shape': ['T', #], 'strides': ['N', 1], 'offset': @"});
        Checked checked = {0};
        JitOptions options = {0};
        JitKernel kernel;
        cr_assert(target_parse("sm_90", &options.plan_for, &checked.error) &&
                      request_from_json(&checked.arena, json, &checked.request, &checked.error) &&
                      jit_generate(&checked.arena, &checked.request, &options, &kernel, &checked.error),
                  "%d pieces: %s", count, checked.error.message);
        json_t *too_close = json_pack("{si si si}", "T", 2, "N", count, "W", 0);
        cr_expect_not(launch_request(&checked, too_close), "%d pieces", count);
        json_decref(too_close);
        arena_free(&checked.arena);
        json_decref(json);
    }
}

// They are not one row, but they are few enough for a guard on each pair.
Test(row, a_piece_may_wrap_into_the_gap_of_the_next_row) {
    json_t *request = concatenation((Pieces){40, "'shape': ['T', #], 'strides': ['N', 1], 'offset': @"});
    json_array_append_new(
        json_object_get(request, "moves"),
        load("{'value': 1, 'dst': {'dtype': 'f16', 'shape': ['T', 1], 'strides': ['N', 1], 'offset': 300}}"));
    json_t *values = json_pack("{si si si}", "T", 3, "N", 200, "W", 0);
    cr_expect_str_eq(verdict_of(request, values), "ok");
    json_decref(values);
    json_decref(request);
}
