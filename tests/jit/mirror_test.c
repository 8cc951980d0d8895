// Square transposes in place, against an interpreter that reads from a snapshot.
#include "protocol/request/parse.h"
#include "tests/jit/runner.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#define SWAP_2D "'chain': [{'op': 'permute', 'order': [1, 0]}]"

static void check(const char *request, const char *values, const char *target, const char *plan) {
    Trial trial;
    trial_open_text(&trial, request, values, target, plan);
    cr_assert(trial.plan.moves->goal.nest->is_mirrored, "%s", request);
    trial_run(&trial, strlen(request));
    trial_close(&trial);
}

Test(mirror, matrices_of_every_element_size) {
    static const struct {
        const char *dtype, *target, *plan;
        int length;
    } CASES[] = {{"u8", "sm_90", NULL, 301},   {"f16", "gfx942", NULL, 256}, {"f32", "sm_90", NULL, 192},
                 {"f64", "gfx90a", NULL, 131}, {"c128", "sm_90", NULL, 96},  {"i32", "host", "plain", 67}};
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        char request[256];
        snprintf(request, sizeof request,
                 "{'src': {'dtype': '%s', 'shape': [%d, %d], " SWAP_2D "}, 'dst': {'buffer': 'src'}}",
                 CASES[i].dtype, CASES[i].length, CASES[i].length);
        check(request, NULL, CASES[i].target, CASES[i].plan);
    }
}

Test(mirror, batches_and_blocks) {
    check(
        "{'src': {'dtype': 'f32', 'shape': [3, 100, 100], 'chain': [{'op': 'permute', 'order': [0, 2, 1]}]},"
        " 'dst': {'buffer': 'src'}, 'scale': 0.5}",
        NULL, "gfx942", NULL);
    check("{'src': {'dtype': 'f32', 'shape': [777, 5, 5], 'chain': [{'op': 'permute', 'order': [0, 2, 1]}]},"
          " 'dst': {'buffer': 'src'}}",
          NULL, "sm_90", NULL);
    check("{'src': {'dtype': 'i16', 'shape': [50, 2, 50, 3], 'chain': [{'op': 'permute', 'order': [2, 1, 0, "
          "3]}]},"
          " 'dst': {'buffer': 'src'}}",
          NULL, "sm_90", NULL);
}

Test(mirror, any_size_inside_a_larger_matrix) {
    static const char *const VALUES[] = {"{'N': 0, 'L': 1}", "{'N': 1, 'L': 1}", "{'N': 130, 'L': 133}",
                                         "{'N': 200, 'L': 200}"};
    for (size_t i = 0; i < sizeof VALUES / sizeof *VALUES; i++)
        check("{'vars': {'N': {'max': 1000000}, 'L': {'max': 1000000}},"
              " 'src': {'dtype': 'f32', 'shape': ['N', 'N'], 'strides': [1, 'L'], 'offset': 3},"
              " 'dst': {'buffer': 'src', 'strides': ['L', 1], 'offset': 3}}",
              VALUES[i], "sm_90", NULL);
}

// Small tiles, so that there are enough of them for whole bands of pairs and some rows more.
Test(mirror, many_tiles) {
    check("{'src': {'dtype': 'u16', 'shape': [563, 563], " SWAP_2D "}, 'dst': {'buffer': 'src'}}", NULL,
          "host", "plain");
    check("{'vars': {'N': {'max': 1000}}, 'src': {'dtype': 'u16', 'shape': [2, 'N', 'N'],"
          " 'chain': [{'op': 'permute', 'order': [0, 2, 1]}]}, 'dst': {'buffer': 'src'}}",
          "{'N': 550}", "host", "plain");
}

Test(mirror, other_overlaps_are_still_clashes) {
    static const char *const REQUESTS[] = {
        "{'src': {'dtype': 'f32', 'shape': [8, 8], 'offset': 1, " SWAP_2D "}, 'dst': {'buffer': 'src'}}",
        "{'src': {'dtype': 'f32', 'shape': [8, 8], " SWAP_2D "}, 'dst': {'buffer': 'src'}, 'mode': 'add'}",
        "{'src': {'dtype': 'f32', 'shape': [8, 8], 'strides': [1, 4]}, 'dst': {'buffer': 'src', 'strides': "
        "[4, 1]}}",
        "{'src': {'dtype': 'f32', 'shape': [4, 4, 4], 'chain': [{'op': 'permute', 'order': [1, 2, 0]}]},"
        " 'dst': {'buffer': 'src'}}"};
    for (size_t i = 0; i < sizeof REQUESTS / sizeof *REQUESTS; i++) {
        Arena arena = {0};
        Request request;
        Error error;
        json_t *json = trial_json(REQUESTS[i]);
        cr_assert(request_from_json(&arena, json, &request, &error), "%s", error.message);
        cr_assert_not(jit_generate(&arena, &request, &(JitOptions){0}, &(JitKernel){0}, &error), "%s",
                      REQUESTS[i]);
        cr_assert(strstr(error.message, "clash"), "%s", error.message);
        json_decref(json);
        arena_free(&arena);
    }
}
