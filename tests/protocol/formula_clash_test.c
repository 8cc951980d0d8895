// Clashes in formulas: each rule on both sides of its edge.
#include "tests/protocol/helpers.h"

#include <string.h>

#define FOUND "a clash was found"
#define DOUBTED "a clash could not be ruled out"

// Too large to search, so what is accepted over these axes was proved.
#define LARGE "'axes': {'i': 65536, 'j': 48}"
#define SMALL "'axes': {'i': 6, 'j': 8}"
#define VARYING                                                                                       \
    "'vars': {'A': {'max': 4611686018427387904}, 'B': {'max': 100000}, 'S': {'min': -999999, 'max': " \
    "999999}}, 'axes': {'i': 'A', 'j': 'B'}"
#define ASSUMED ", 'assume_disjoint': true"

#define Y(shape) "'y': {'dtype': 'f32', 'shape': " shape "}"
#define PLANE Y("[100000000, 100000000]")
#define LINE Y("[1000000000000]")
#define TABLE(name, type) ", '" name "': {'dtype': '" type "', 'shape': [65536]}"

static void expect_at(const char *fields, const char *views, const char *formula, const char *values,
                      const char *wanted) {
    char text[2048];
    snprintf(text, sizeof text, "{%s, 'views': {%s}, 'formula': '%s'}", fields, views, formula);
    expect_verdict(text, values, wanted);
}

static void expect(const char *fields, const char *views, const char *formula, const char *wanted) {
    expect_at(fields, views, formula, NULL, wanted);
}

Test(formula_clash, nested_sums_are_proved) {
    expect(LARGE, LINE, "y[48 * i + j] = 1", "ok");
    expect(LARGE, LINE, "y[(i << 6) - j + 5] = 1", "ok");
    expect(LARGE, PLANE, "y[i + j, j] = 1", "ok");
    expect(LARGE, PLANE, "y[j * j + i, j] = 1", "ok");
    expect(LARGE, PLANE, "y[i, j ^ i % 16] = 1", "ok");
    expect(LARGE, PLANE, "y[(i + 7 * j) % 65536, j] = 1", "ok");
    expect(LARGE, LINE, "y[47 * i + j] = 1", "refused formula[0]: " FOUND);
    expect(LARGE, PLANE, "y[(i + 7 * j) % 65535, j] = 1", "refused formula[0]: " DOUBTED);
    expect(LARGE, PLANE, "y[i * 0, j] = 1", "refused formula[0]: " FOUND);
}

Test(formula_clash, digits_of_sums_are_proved) {
#define P "p = 48 * i + j\\n"
    expect(LARGE, PLANE, P "y[p // 16, p % 16] = 1", "ok");
    expect(LARGE, PLANE, P "y[p % 7, p // 7] = 1", "ok");
    expect(LARGE, PLANE, P "y[p >> 5, p & 31] = 1", "ok");
    expect(LARGE, LINE, P "y[p // 128 * 512 + p % 32 * 16 + p % 128 // 32 * 4] = 1", "ok");
    expect(LARGE, PLANE, P "y[p // 5 % 7 + 7 * (p % 5), p // 35 % 100000] = 1", "ok");
    expect(LARGE, PLANE, P "y[p // 16, p % 8] = 1", "refused formula[1]: " FOUND);
    expect(LARGE, PLANE, P "y[p // 16 % 100000, p % 16] = 1", "refused formula[1]: " DOUBTED);
}

Test(formula_clash, subscripts_wrap_at_64_bits) {
    expect(SMALL, PLANE, "y[i * 4611686018427387904, j] = 1", "refused formula[0]: " FOUND);
    expect(SMALL, PLANE, "y[i * 4611686018427387904 * 4611686018427387904 + i, j] = 1", "ok");
    expect_at(VARYING, LINE, "y[(i % 3) * (S * i >> 4) // 4] = 1", "{'A': 4, 'B': 0, 'S': 7}",
              "at launch formula[0]");
    expect_at(VARYING, LINE, "y[i << 40] = 1", "{'A': 4194304, 'B': 0, 'S': 0}", "ok");
    expect_at(VARYING, LINE, "y[i << 40] = 1", "{'A': 16777217, 'B': 0, 'S': 0}", "at launch formula[0]");
}

// Written out, the last local would be a product of 2^60 factors.
Test(formula_clash, repeated_squaring_is_not_multiplied_out) {
    char formula[1600] = "t0 = j < 3";
    for (int k = 0; k < 60; k++)
        snprintf(formula + strlen(formula), sizeof formula - strlen(formula), "\\nt%d = t%d * t%d", k + 1, k,
                 k);
    snprintf(formula + strlen(formula), sizeof formula - strlen(formula), "\\ny[i + t60, j] = 1");
    expect(SMALL, PLANE, formula, "ok");
}

Test(formula_clash, variables_decide_at_launch) {
    const char *fits = "{'A': 1000, 'B': 48, 'S': 48}", *overlaps = "{'A': 1000, 'B': 49, 'S': 48}";
    expect_at(VARYING, LINE, "y[48 * i + j] = 1", fits, "ok");
    expect_at(VARYING, LINE, "y[48 * i + j] = 1", overlaps, "at launch formula[0]");
    expect_at(VARYING, LINE, "y[S * i + j] = 1", fits, "ok");
    expect_at(VARYING, LINE, "y[S * i + j] = 1", overlaps, "at launch formula[0]");
    expect_at(VARYING, LINE, "y[(S + 1) * i + j] = 1", overlaps, "ok");
    expect_at(VARYING, PLANE, "y[i // S, i % S] = 1", fits, "ok");
    expect_at(VARYING, PLANE, "y[i // S, i % S] = 1", "{'A': 9, 'B': 1, 'S': 0}", "at launch formula[0]");
    expect_at(VARYING, PLANE, "y[i // (S * B), i // S % B * S + i % S] = 1", fits, "ok");
    expect_at(VARYING, LINE, "y[i] = j", "{'A': 9, 'B': 1, 'S': 0}", "ok");
    expect_at(VARYING, LINE, "y[i] = j", "{'A': 9, 'B': 2, 'S': 0}", "at launch formula[0]");
    expect_at(VARYING, LINE, "y[i] = 1\\ny[S + j] = 2", "{'A': 9, 'B': 2, 'S': 9}", "ok");
    expect_at(VARYING, LINE, "y[i] = 1\\ny[S + j] = 2", "{'A': 9, 'B': 2, 'S': 8}", "at launch formula[1]");
    expect_at(VARYING, Y("['2 * A']"), "y[2 * i] = 1\\ny[2 * i + 1] = 2", fits, "ok");
    expect_at(VARYING ASSUMED, LINE, "y[S * i + j] = 1", overlaps, "ok");
}

Test(formula_clash, stores_must_miss_each_other) {
    expect(LARGE, LINE, "y[100 * i + j] = 1\\ny[100 * i + 48 + j] = 2", "ok");
    expect(LARGE, Y("[4000001]"), "y[100 * i + j - 7] = 1\\ny[100 * i + 41 + j] = 2", "ok");
    expect(LARGE, LINE, "y[100 * i + j] = 1\\ny[100 * i + 47 + j] = 2", "refused formula[1]: " FOUND);
    expect(LARGE, LINE, "y[i] += j\\ny[j] += 2", "ok");
    expect(LARGE, LINE, "y[i] max= j\\ny[j] max= 2", "ok");
    expect(LARGE, LINE, "y[i] max= j\\ny[j] min= 2", "refused formula[1]: " FOUND);
    expect(LARGE, LINE, "y[i] += j\\ny[j] = 2", "refused formula[1]: " FOUND);
}

Test(formula_clash, in_place) {
#define Z ", 'z': {'dtype': 'f32', 'shape': [65536, 48]}"
    expect(LARGE, PLANE, "y[i, j] = y[i, j] / sum_over(y[i, j], j) - max_over(y[i, j], j)", "ok");
    expect(LARGE, PLANE Z, "y[i, j] = 0\\nz[i, 0] = sum_over(y[i, j], j)", "ok");
    expect(LARGE, PLANE, "y[i, 2 * j] = y[i, 2 * j + 1]\\ny[i, 2 * j + 1] = y[i, 2 * j]", "ok");
    expect(SMALL, PLANE, "y[i, j] += y[i, j]", "refused formula[0]: " FOUND);
    expect(SMALL, PLANE, "y[i, j] = y[j, i]", "refused formula[0]: " FOUND);
    expect(SMALL, PLANE, "y[i, j] = sum_over(max_over(y[i, j], i), j)", "refused formula[0]: " FOUND);
    expect(SMALL, LINE Z, "y[i] = 0\\nz[i, j] = y[i]", "refused formula[0]: " FOUND);
    expect(SMALL, LINE Z, "y[i] = 0\\nif y[i]: z[i, j] = 1", "refused formula[0]: " FOUND);
    expect(SMALL, LINE Z, "y[i] = 0\\nz[i32(y[i]), j] = 1", "refused formula[0]: " FOUND);
    // A read that no valid store needs is not made.
    expect(SMALL, Y("[8]"), "y[j + 4] = y[j]", "ok");
    expect(SMALL, Y("[8]"), "y[j + 3] = y[j]", "refused formula[0]: " FOUND);
}

Test(formula_clash, tables_are_the_callers_concern) {
    const char *one = PLANE TABLE("t", "i64"), *two = PLANE TABLE("t", "i64") TABLE("u", "i32");
    expect(LARGE, one, "y[t[i], j] = y[t[i], j] * 2", "ok");
    expect(LARGE, one, "y[t[i] + j, 0] = 1", "ok");
    expect(LARGE, one, "y[segment(t, i), j] = 1", "ok");
    expect(LARGE, one, "y[t[i], j] = 1\\ny[t[i], 48 + j] = 2", "ok");
    expect(LARGE, two, "y[t[i], j] = 1\\ny[u[i], j] = 2", "ok");
    expect(LARGE, LINE TABLE("u", "i32"), "y[u[i] * 96 + j] = y[u[i] * 96 + 48 + j]", "ok");
    // What would repeat with any table is not.
    expect(LARGE, one, "y[t[i], 0] = j", "refused formula[0]: " DOUBTED);
    expect(LARGE, one, "y[t[i], j] = 1\\ny[t[i], 47 + j] = 2", "refused formula[1]: " DOUBTED);
    // Nor is reading what another point writes.
    expect(LARGE, two, "y[t[i], j] = y[u[i], j]", "refused formula[0]: " DOUBTED);
    expect(LARGE ASSUMED, two, "y[t[i], j] = y[u[i], j]", "ok");
    expect(LARGE, one, "t[i] = 0\\ny[i, 0] = segment(t, i)", "refused formula[0]: " DOUBTED);
}

Test(formula_clash, conditions_count_only_when_assumed) {
    const char *swap = "if i < j: y[i, j] = y[j, i]\\nif i < j: y[j, i] = y[i, j]";
    expect(SMALL, PLANE, swap, "refused formula[1]: " FOUND);
    expect(SMALL ASSUMED, PLANE, swap, "ok");
    expect(SMALL ASSUMED, PLANE, "if i < j: y[i, j] = y[j, i]\\ny[9, j // 2] = 0",
           "refused formula[1]: " FOUND);
}

Test(formula_clash, an_if_may_not_pick_among_points_that_share_a_subscript_and_read_it) {
#define BOTH LINE ", 'z': {'dtype': 'f32', 'shape': [65536, 48]}"
#define REFUSED "refused formula[0]: " DOUBTED ", even with"
    expect(SMALL ASSUMED, BOTH, "if i % 2: y[i // 2] = 1\\nz[i, 0] = y[i // 2]", REFUSED);
    expect(LARGE ASSUMED, BOTH, "if j == 0: y[i + j] = 1\\nz[i, j] = y[i + j]", REFUSED);
    expect(LARGE ASSUMED, LINE, "if y[i // 2] == i: y[i // 2] = i + 1", REFUSED);
    expect(SMALL ASSUMED, LINE, "if i % 2: y[i // 2] = sum_over(y[i // 2], i)", REFUSED);
    expect(LARGE ASSUMED, LINE, "if i % 2: y[i // 2] = y[i // 2] + 1", "ok");
    expect(LARGE ASSUMED, BOTH, "if j == 1: y[i] = 1\\nz[i, j] = y[i]", "ok");
    expect(SMALL ASSUMED, BOTH, "if j == 1: y[5 * i % 7] = 1\\nz[i, j] = y[5 * i % 7]", "ok");
    const char *rows = "if j > 1: y[S * i + j] = 1\\nz[i, j] = y[S * i + j]";
    expect_at(VARYING ASSUMED, BOTH, rows, "{'A': 3, 'B': 5, 'S': 5}", "ok");
    expect_at(VARYING ASSUMED, BOTH, rows, "{'A': 3, 'B': 5, 'S': 4}",
              "at launch formula[0]: " DOUBTED ", even with");
}

Test(formula_clash, records_are_judged_in_bits) {
#define BLOCKS(offset)                                                                                  \
    "'d': {'dtype': 'f16', 'buffer': 'b', 'shape': [65536], 'strides': [13]}, 'q': {'dtype': 'uint4', " \
    "'buffer': 'b', 'shape': [65536, 48], 'strides': [52, 1], 'offset': " offset "}"
    const char *formula = "d[i] = 1\\nq[i, j] = 2";
    expect(LARGE, BLOCKS("4"), formula, "ok");
    expect(LARGE, BLOCKS("3"), formula, "refused formula[1]: " FOUND ": f16 element 0 of the buffer \"b\"");
    expect(LARGE, BLOCKS("5"), formula, "refused formula[1]: " FOUND ": f16 element 13 of the buffer \"b\"");
    expect(LARGE, BLOCKS("5"), "d[i] = q[i, 47]", "refused formula[0]: " FOUND);
    expect(SMALL, LINE ", 'n': {'dtype': 'i32', 'buffer': 'y', 'shape': [6]}", "y[i] += 1\\nn[i] += 1",
           "refused formula[1]: " FOUND);
}

Test(formula_clash, parts_lie_apart) {
    const char *parts = "'y': {'dtype': 'f32', 'shape': [65536], 'parts': 96}";
    expect(LARGE, parts, "y[j, i] = 1", "ok");
    expect(LARGE, parts, "y[2 * j, i] = y[2 * j + 1, 65535 - i]", "ok");
    expect(SMALL, parts, "y[j * j, i] = 1", "ok");
    expect(SMALL, parts, "y[j + 1, i] = y[j, i]", "refused formula[0]: " FOUND ": element 0 of part 1 of");
}

Test(formula_clash, the_error_says_what_to_do) {
    expect_verdict("{'moves': [{" SMALL ", 'views': {" LINE "}, 'formula': ['v = j', 'y[i] = v']}]}", NULL,
                   "refused moves[0].formula[1]: " FOUND
                   ": element 0 of the buffer \"y\" is written by moves[0].formula[1] at [i = 0, j = 0] and "
                   "again by moves[0].formula[1] at [i = 0, j = 1]; the store depends on the axis j, which "
                   "its subscripts lack: reduce over it");
}
