// Moves that are planned together: shuffles of rows, and families that share code.
#include "tests/compiler/toolchain.h"
#include "tests/jit/runner.h"

#include <criterion/criterion.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Runs the request on the host, and frees it.
static void expect_plan(json_t *request, const char *values, const char *target, const char *words) {
    Trial trial;
    json_t *values_json = values ? trial_json(values) : NULL;
    trial_open(&trial, request, values_json, target, NULL);
    cr_expect(strstr(trial.plan.text, words), "no '%s' in '%s'", words, trial.plan.text);
    trial_run(&trial, strlen(trial.plan.text));
    trial_close(&trial);
    json_decref(values_json);
    json_decref(request);
}

__attribute__((format(printf, 2, 3))) static void add_move(json_t *request, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_array_append_new(json_object_get(request, "moves"), trial_json(text));
}

static json_t *no_moves(bool has_variable) {
    return trial_json(has_variable ? "{'vars': {'N': {'max': 1000000}}, 'moves': []}" : "{'moves': []}");
}

#define COLUMNS "'shape': ['N', %d], 'chain': [{'op': 'slice', 'dim': 1, 'begin': %d, 'end': %d}]"

// The strips leave `gap` columns of the whole unused. The list of widths ends in 0.
static json_t *strips(bool joins, const char *from, const char *to, const int *widths, int gap) {
    json_t *request = no_moves(true);
    int total = gap;
    for (int i = 0; widths[i]; i++)
        total += widths[i];
    for (int i = 0, at = gap; widths[i]; at += widths[i++])
        add_move(request,
                 "{'%s': {'dtype': '%s', 'shape': ['N', %d], 'buffer': 'b%d'}, '%s': {'dtype': '%s', " COLUMNS
                 "}}",
                 joins ? "src" : "dst", joins ? from : to, widths[i], i, joins ? "dst" : "src",
                 joins ? to : from, total, at, at + widths[i]);
    return request;
}

Test(shuffles, narrow_arrays_are_joined_and_split_through_whole_rows) {
    expect_plan(strips(true, "u8", "u8", (int[]){3, 1, 0}, 0), "{'N': 9001}", "sm_90",
                "shuffle=join strips=2");
    expect_plan(strips(true, "f32", "bf16", (int[]){13, 16, 16, 16, 16, 1, 0}, 0), "{'N': 777}", "gfx942",
                "shuffle=join strips=6");
    expect_plan(strips(true, "i16", "i16", (int[]){16, 8, 24, 0}, 5), "{'N': 300}", "sm_90",
                "shuffle=join strips=3");
    expect_plan(strips(false, "c64", "c64", (int[]){1, 1, 1, 0}, 0), "{'N': 2049}", "sm_90",
                "shuffle=split strips=3");
    expect_plan(strips(false, "u8", "f16", (int[]){30, 32, 32, 32, 32, 32, 0}, 2), "{'N': 100}", "sm_90",
                "shuffle=split strips=6");
}

Test(shuffles, long_rows_are_cut_into_sections_that_share_one_plan) {
    int ragged[121] = {0}, even[MAX_MOVES + 1] = {0};
    for (int i = 0; i < 120; i++)
        ragged[i] = 3 + 2 * i + i % 2;
    for (int i = 0; i < MAX_MOVES; i++)
        even[i] = 20;
    expect_plan(strips(true, "f16", "f16", ragged, 1), "{'N': 21}", "sm_90", "shuffle=join sections=");
    expect_plan(strips(false, "u8", "f32", ragged, 0), "{'N': 9}", "gfx942", "shuffle=split sections=");
    expect_plan(strips(true, "f32", "f32", even, 0), "{'N': 70}", "sm_90", "shuffle=join sections=6 ");
}

Test(shuffles, wide_strips_of_a_ragged_part_of_a_row_are_moved_apart) {
    static const int WIDTHS[] = {131, 300, 257, 150, 0};
    expect_plan(strips(true, "u8", "u8", WIDTHS, 0), "{'N': 70}", "sm_90", "shuffle=join strips=4");
    Trial trial;
    json_t *request = strips(true, "u8", "u8", WIDTHS, 3), *values = trial_json("{'N': 70}");
    trial_open(&trial, request, values, "sm_90", NULL);
    cr_expect_null(strstr(trial.plan.text, "shuffle"), "%s", trial.plan.text);
    trial_run(&trial, 0);
    trial_close(&trial);
    json_decref(values);
    json_decref(request);
}

Test(shuffles, a_join_takes_fills_and_strided_sources_beside_other_moves) {
    json_t *request = no_moves(true);
    add_move(request, "{'value': 0.5, 'dst': {'dtype': 'f16', " COLUMNS "}}", 9, 8, 9);
    add_move(request,
             "{'src': {'dtype': 'u8', " COLUMNS "}, 'scale': 3, 'dst': {'dtype': 'f16', " COLUMNS "}}", 7, 1,
             4, 9, 0, 3);
    add_move(request,
             "{'src': {'dtype': 'u8', 'shape': ['N', 5], 'strides': [0, 1], 'buffer': 'row'}, 'scale': 3, "
             "'dst': {'dtype': 'f16', " COLUMNS "}}",
             9, 3, 8);
    add_move(request, "{'src': {'dtype': 'f32', 'shape': [999], 'buffer': 'a'}, 'dst': {'buffer': 'b'}}");
    expect_plan(request, "{'N': 1500}", "sm_90", "shuffle=join strips=3");
}

Test(shuffles, moves_that_convert_differently_are_not_joined) {
    json_t *request = strips(true, "f32", "f32", (int[]){2, 3, 4, 0}, 0);
    json_object_set_new(json_array_get(json_object_get(request, "moves"), 2), "scale", json_real(2));
    expect_plan(request, "{'N': 500}", "sm_90", "shuffle=join strips=2");
}

// A request with the variable N, in which a table picks along one dimension of a view.
static json_t *with_table(const char *fields, const char *view, int dim, const char *length) {
    json_t *holder = no_moves(false);
    add_move(holder, "{'vars': {'N': {'max': 100000000}}, %s}", fields);
    add_move(holder, "[{'op': 'gather', 'dim': %d, 'table': 't', 'length': %s}]", dim, length);
    json_t *parts = json_object_get(holder, "moves"), *request = json_incref(json_array_get(parts, 0));
    json_object_set(json_object_get(request, view), "chain", json_array_get(parts, 1));
    json_decref(holder);
    return request;
}

typedef struct {
    const char *fields, *view;
    int dim;
    const char *length, *values, *words;
} TableCase;

static void run_tables(const TableCase *cases, size_t count) {
    for (size_t i = 0; i < count; i++)
        expect_plan(with_table(cases[i].fields, cases[i].view, cases[i].dim, cases[i].length),
                    cases[i].values, i % 2 ? "gfx942" : "sm_90", cases[i].words);
}

Test(shuffles, a_table_may_pick_or_place_columns) {
    static const TableCase CASES[] = {
        {"'pad_value': 7, 'src': {'dtype': 'f16', 'shape': ['N', 1001]}", "src", 1, "777", "{'N': 70}",
         "shuffle=gather"},
        {"'pad_value': 1, 'src': {'dtype': 'i8', 'shape': ['N', 50, 3], 'strides': [400, -4, 1], 'offset': "
         "199}, 'dst': {'dtype': 'f32'}",
         "src", 1, "64", "{'N': 201}", "shuffle=gather"},
        {"'src': {'dtype': 'u32', 'shape': ['N', 256]}, 'dst': {'shape': ['N', 256]}", "dst", 1, "256",
         "{'N': 90}", "shuffle=scatter"},
        {"'value': 3, 'dst': {'dtype': 'bf16', 'shape': ['N', 15, 2]}", "dst", 1, "12", "{'N': 500}",
         "shuffle=scatter"},
        {"'src': {'dtype': 'u8', 'shape': ['N', 41]}, 'dst': {'shape': ['N', 99]}", "dst", 1, "41",
         "{'N': 333}", "shuffle=scatter"},
    };
    run_tables(CASES, sizeof CASES / sizeof *CASES);
}

Test(shuffles, long_rows_pass_through_in_chunks) {
    static const TableCase CASES[] = {
        {"'pad_value': 7, 'src': {'dtype': 'f32', 'shape': ['N', 20000]}", "src", 1, "17000", "{'N': 2}",
         "shuffle=gather chunk="},
        {"'src': {'dtype': 'u8', 'shape': ['N', 17001]}, 'dst': {'dtype': 'f16', 'shape': ['N', 18003]}",
         "dst", 1, "17001", "{'N': 2}", "shuffle=scatter chunk="},
    };
    run_tables(CASES, sizeof CASES / sizeof *CASES);
}

Test(shuffles, picked_rows_of_odd_length_are_stitched_into_vectors) {
    static const TableCase CASES[] = {
        {"'pad_value': 7, 'src': {'dtype': 'bf16', 'shape': [20, 301]}", "src", 0, "'N'", "{'N': 70}",
         "shuffle=stitch"},
        {"'pad_value': 2, 'src': {'dtype': 'u8', 'shape': ['N', 9, 37]}", "src", 1, "7", "{'N': 30}",
         "shuffle=stitch"},
        {"'pad_value': 1, 'scale': 2, 'src': {'dtype': 'i8', 'shape': [50, 45]}, 'dst': {'dtype': 'f32', "
         "'shape': ['N', 45], 'offset': 3}",
         "src", 0, "'N'", "{'N': 101}", "shuffle=stitch"},
    };
    run_tables(CASES, sizeof CASES / sizeof *CASES);
}

static void use_two_blocks(void *context) {
    ShufflePlan *plan = context;
    plan->blocks = expr_const(plan->shuffle->copy->pool, 2);
}

Test(shuffles, a_block_takes_several_tiles_in_turn) {
    Trial trial;
    trial_open_text(&trial,
                    "{'src': {'dtype': 'u16', 'shape': [1500, 100], 'chain': [{'op': 'gather', 'dim': 1, "
                    "'table': 't', 'length': 96}]}}",
                    NULL, "sm_90", NULL);
    ShufflePlan plan = *trial.plan.shuffles;
    cr_assert_gt(plan.turns, 1);
    cr_assert_gt(1500, 3 * plan.group_rows * plan.groups);
    trial.plan.shuffles = &plan;
    trial_call(&trial, use_two_blocks, &plan);
    trial_run(&trial, 1);
    trial_close(&trial);
}

Test(shuffles, every_listed_plan_can_be_asked_for) {
    Trial trial;
    json_t *request = strips(true, "u8", "u8", (int[]){3, 1, 0}, 0);
    add_move(request, "{'src': {'dtype': 'f32', 'shape': [99999], 'buffer': 'a'}, 'dst': {'buffer': 'b'}}");
    trial_open(&trial, request, NULL, "sm_90", NULL);
    const char **plans;
    int count;
    Error error;
    cr_assert(jit_plans(&trial.arena, &trial.request, &(JitOptions){toolchain_target("sm_90"), NULL}, 4,
                        &plans, &count, &error));
    cr_assert_eq(count, 4);
    for (int i = 0; i < count; i++) {
        Trial named;
        trial_open(&named, request, NULL, "sm_90", plans[i]);
        cr_expect_str_eq(named.plan.text, plans[i]);
        trial_close(&named);
    }
    trial_close(&trial);
    json_decref(request);
}

static json_t *copies(int count) {
    json_t *request = no_moves(false);
    for (int i = 0; i < count; i++)
        add_move(request,
                 "{'src': {'dtype': 'f32', 'shape': [%d], 'buffer': 'a%d'}, 'dst': {'buffer': 'b%d'}}",
                 400 + 52 * i, i, i);
    return request;
}

Test(families, the_most_moves_share_one_piece_of_code) {
    expect_plan(copies(MAX_MOVES), NULL, "sm_90", "moves=256");
    int stores[2] = {0};
    for (int i = 0; i < 2; i++) {
        Trial trial;
        json_t *request = copies(i ? 200 : 100);
        trial_open(&trial, request, NULL, "sm_90", NULL);
        for (const char *at = strstr(trial_emit(&trial).source, "weft_move(");
             (at = strstr(at + 1, "store("));)
            stores[i]++;
        trial_close(&trial);
        json_decref(request);
    }
    cr_expect(stores[0] > 0 && stores[1] < 2 * stores[0], "%d and %d stores", stores[0], stores[1]);
}

Test(families, members_may_have_extents_whose_declared_range_overflows) {
    json_t *request = trial_json("{'vars': {'T': {'max': 1099511627776}, 'D': {'max': 1099511627776}},"
                                 " 'moves': []}");
    for (int i = 0; i < 6; i++)
        add_move(request,
                 "{'src': {'dtype': 'bf16', 'shape': ['T', 'D'], 'buffer': 'a%d'}, 'dst': {'buffer': 'b',"
                 " 'shape': ['T', 6, 'D'], 'chain': [{'op': 'freeze', 'dim': 1, 'index': %d}]}}",
                 i, i);
    expect_plan(request, "{'T': 37, 'D': 24}", "sm_90", "moves=6");
}

Test(families, members_may_differ_in_shapes_offsets_scales_and_values) {
    json_t *transposes = no_moves(false), *fills = no_moves(true);
    for (int i = 0; i < 5; i++) {
        add_move(transposes,
                 "{'src': {'dtype': 'bf16', 'shape': [%d, %d], 'offset': %d, 'buffer': 'a%d', 'chain': "
                 "[{'op': 'permute', 'order': [1, 0]}]},"
                 " 'scale': %d, 'dst': {'dtype': 'f32', 'buffer': 'b%d'}}",
                 257 + 14 * i, 301 - 6 * i, i + 1, i, i + 2, i);
        add_move(fills, "{'value': %d, 'dst': {'dtype': 'i64', 'shape': ['N', %d], 'buffer': 'b%d'}}", -i,
                 2 * i + 2, i);
    }
    expect_plan(transposes, NULL, "sm_90", "moves=5");
    expect_plan(fills, "{'N': 300}", "gfx942", "moves=5");
}

Test(families, members_may_have_tables_and_pads_of_their_own) {
    json_t *request = no_moves(true);
    for (int i = 0; i < 6; i++)
        add_move(request,
                 "{'pad_value': %d, 'src': {'dtype': 'u16', 'shape': [%d, 64], 'buffer': 'a%d', 'chain': "
                 "[{'op': 'gather', 'dim': 0,"
                 " 'table': 't%d', 'length': 'N'}, {'op': 'pad', 'dim': 0, 'left': %d}]}, 'dst': {'buffer': "
                 "'b%d'}}",
                 i, 40 + 9 * i, i, i, i + 1, i);
    expect_plan(request, "{'N': 35}", "sm_90", "moves=6");
}
