// Nests that are rewritten before they are planned: sums of terms, and tables that pick small pieces.
#include "tests/jit/runner.h"

#include <criterion/criterion.h>
#include <string.h>

typedef struct {
    const char *request, *values;
    const char *word; // that the plan must have
} Case;

static void run_cases(const Case *cases, size_t count) {
    for (size_t i = 0; i < count; i++) {
        Trial trial;
        trial_open_text(&trial, cases[i].request, cases[i].values, i % 2 ? "gfx942" : "sm_90", NULL);
        cr_expect(strstr(trial.plan.text, cases[i].word), "no '%s' in '%s'", cases[i].word, trial.plan.text);
        trial_run(&trial, i);
        trial_close(&trial);
    }
}

#define RUN_CASES(cases) run_cases(cases, sizeof(cases) / sizeof *(cases))

Test(terms, an_axis_that_the_destination_ignores_is_summed) {
    static const Case CASES[] = {
        {"{'mode': 'add', 'pad_value': 1, 'src': {'dtype': 'bf16', 'shape': [300, 64], 'chain': [{'op': "
         "'gather', 'dim': 0, "
         "'table': 'rows', 'length': 296}, {'op': 'unmerge', 'dim': 0, 'lengths': [37, 8]}]},"
         " 'dst': {'shape': [37, 8, 64], 'strides': [64, 0, 1]}}",
         NULL, "terms=8"},
        {"{'mode': 'add', 'src': {'dtype': 'i8', 'shape': [50, 3, 41]}, 'scale': {'dtype': 'f32', 'shape': "
         "[50, 3, 41], "
         "'strides': [3, 1, 0]}, 'dst': {'dtype': 'f16', 'shape': [50, 3, 41], 'strides': [41, 0, 1]}}",
         NULL, "terms=3"},
        {"{'mode': 'add', 'vars': {'T': {'max': 4096}}, 'src': {'dtype': 'f32', 'shape': ['T', 72]},"
         " 'dst': {'shape': ['T', 72], 'strides': [0, 1]}}",
         "{'T': 101}", "terms=16"},
        {"{'mode': 'add', 'src': {'dtype': 'i64', 'shape': [19, 333]}, 'dst': {'shape': [19, 333], "
         "'strides': [1, 0]}}",
         NULL, "terms=16"},
    };
    RUN_CASES(CASES);
}

#define WINDOWS(type, length, pad, lengths, coefficients)                                                  \
    "'mode': 'add', 'src': {'dtype': '" type "', 'shape': [7, " lengths "]}, 'dst': {'shape': [7, " length \
    "], 'chain': ["                                                                                        \
    "{'op': 'pad', 'dim': 1, 'left': " pad ", 'right': " pad                                               \
    "}, {'op': 'embed', 'dim': 1, 'lengths': [" lengths "], "                                              \
    "'coefficients': [" coefficients "]}]}}"

Test(terms, overlapping_windows_are_summed_by_element) {
    static const Case CASES[] = {
        {"{'mode': 'add', 'src': {'dtype': 'f32', 'shape': [5, 3, 12, 3, 12]}, 'dst': {'shape': [5, 12, 12], "
         "'chain': ["
         "{'op': 'pad', 'dim': 1, 'left': 1, 'right': 1}, {'op': 'pad', 'dim': 2, 'left': 1, 'right': 1},"
         " {'op': 'embed', 'dim': 2, 'lengths': [3, 12], 'coefficients': [1, 1]},"
         " {'op': 'embed', 'dim': 1, 'lengths': [3, 12], 'coefficients': [1, 1]}]}}",
         NULL, "terms=9"},
        {"{" WINDOWS("bf16", "200", "3", "7, 100", "1, 2"), NULL, "terms=4"},
        {"{" WINDOWS("f16", "96", "2", "3, 96", "2, 1"), NULL, "terms=3"},
        {"{" WINDOWS("u32", "1840", "0", "10, 400", "160, 1"), NULL, "terms=3"},
        {"{'vars': {'N': {'max': 999}}, " WINDOWS("f64", "'N'", "1", "3, 'N'", "1, 1"), "{'N': 77}",
         "terms=3"},
    };
    RUN_CASES(CASES);
}

Test(terms, sums_are_added_as_widely_as_the_target_can) {
    static const char *const TARGETS[] = {"sm_90", "sm_80", "gfx942"};
    for (int i = 0; i < 3; i++) {
        Trial trial;
        trial_open_text(&trial,
                        "{'mode': 'add', 'src': {'dtype': 'bf16', 'shape': [4096, 8, 4096]}, 'dst': "
                        "{'shape': [4096, 8, 4096], 'strides': [4096, 0, 1]}}",
                        NULL, TARGETS[i], NULL);
        int bytes = trial_emit(&trial).widest_store;
        cr_expect(i == 0 ? bytes >= 8 : bytes == 4, "%s: %s", TARGETS[i], trial.plan.text);
        trial_close(&trial);
    }
}

Test(terms, a_plan_from_before_terms_were_summed_still_adds_each) {
    static const char PLAN[] = "direct run=256/2 item=1x1 order=dst threads=256";
    Trial trial;
    trial_open_text(&trial,
                    "{'mode': 'add', 'src': {'dtype': 'f16', 'shape': [4, 500]}, 'dst': {'shape': [4, 500], "
                    "'strides': [0, 1]}}",
                    NULL, "sm_90", PLAN);
    cr_expect_str_eq(trial.plan.text, PLAN);
    trial_run(&trial, 1);
    trial_close(&trial);
}

// A cache of [page, feature, slot], seen as [token, feature].
#define PAGED(type, tokens)                                                                                \
    "{'dtype': '" type "', 'shape': [9, 48, 16], 'chain': [{'op': 'permute', 'order': [0, 2, 1]}, {'op': " \
    "'merge', 'dims': [0, 1]},"                                                                            \
    " {'op': 'gather', 'dim': 0, 'table': 'slots', 'length': " tokens "}]}"

Test(pages, a_table_of_small_pieces_goes_across_lanes_and_may_hold_anything) {
    static const Case CASES[] = {
        {"{'vars': {'T': {'max': 4096}}, 'src': {'dtype': 'bf16', 'shape': ['T', 48]}, 'dst': " PAGED(
             "f8e4m3", "'T'") "}",
         "{'T': 101}", "page=16"},
        {"{'vars': {'T': {'max': 4096}}, 'src': {'dtype': 'u8', 'shape': ['T', 2048]}, 'dst': {'shape': "
         "[200, 2048, 16], 'chain': ["
         "{'op': 'permute', 'order': [0, 2, 1]}, {'op': 'merge', 'dims': [0, 1]}, {'op': 'gather', 'dim': 0, "
         "'table': 'slots', 'length': 'T'}]}}",
         "{'T': 601}", "page=16"},
        {"{'pad_value': 3, 'src': " PAGED("u16", "75") "}", NULL, "page=16"},
        {"{'src': {'dtype': 'f32', 'shape': [40, 48]}, 'dst': " PAGED("f32", "40") "}", NULL, "page=16"},
    };
    RUN_CASES(CASES);
}

Test(columns, that_a_table_picks_are_transposed_through_a_tile) {
    static const Case CASES[] = {
        {"{'pad_value': 1, 'src': {'dtype': 'u8', 'shape': [4100, 301], 'chain': [{'op': 'gather', 'dim': 1, "
         "'table': 'columns', 'length': 301}, {'op': 'permute', 'order': [1, 0]}]}}",
         NULL, "tile "},
    };
    RUN_CASES(CASES);
}
