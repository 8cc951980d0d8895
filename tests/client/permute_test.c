// weft_compile_permute(), against loops over the modes.
#include "tests/client/fixture.h"

#include <complex.h>
#include <math.h>
#include <string.h>

TestSuite(permute, FIXTURE);

static weft_kernel *compile(const weft_tensor *a, const weft_tensor *b, uint32_t flags) {
    weft_options options = fixture_on_host();
    weft_kernel *kernel;
    weft_error error;
    ASSERT_OK(weft_compile_permute(a, b, flags, &options, &kernel, &error), error);
    return kernel;
}

Test(permute, copies_bits_in_either_order) {
    uint16_t a[4][5][6], b[6][4][5];
    for (int i = 0; i < 120; i++)
        ((uint16_t *)a)[i] = (uint16_t)(0x7C01 + i); // NaNs, each with its payload
    const weft_tensor sources[] = {{"f16", 3, (int64_t[]){4, 5, 6}, NULL, (int32_t[]){'h', 'w', 'c'}},
                                   {"f16", 3, (int64_t[]){6, 5, 4}, NULL, NULL}};
    const weft_tensor results[] = {{.modes = (int32_t[]){'c', 'h', 'w'}}, {.modes = (int32_t[]){1, 2, 0}}};
    for (int order = 0; order < 2; order++) {
        weft_error error;
        weft_kernel *kernel =
            compile(&sources[order], &results[order], order ? WEFT_COLUMN_MAJOR : WEFT_ROW_MAJOR);
        memset(b, 0, sizeof b);
        ASSERT_OK(weft_permute(kernel, 1, a, 0, b, NULL, &error), error);
        for (int i = 0; i < 120; i++)
            cr_assert_eq(b[i % 6][i / 30][i / 6 % 5], a[i / 30][i / 6 % 5][i % 6]);
        weft_kernel_free(kernel);
    }
}

Test(permute, scales_accumulates_and_ignores_b_at_a_beta_of_0) {
    float a[7][9];
    double b[9][2]
            [8]; // each row has one element more than the tensor, and A is repeated along the middle mode
    for (int i = 0; i < 63; i++)
        a[i / 9][i % 9] = (float)i;
    for (int i = 0; i < 144; i++)
        b[i / 16][i / 8 % 2][i % 8] = NAN;
    weft_kernel *kernel = compile(
        &(weft_tensor){"f32", 2, (int64_t[]){7, 9}, NULL, (int32_t[]){'i', 'j'}},
        &(weft_tensor){"f64", 3, (int64_t[]){9, 2, 7}, (int64_t[]){16, 8, 1}, (int32_t[]){'j', 'r', 'i'}},
        WEFT_ROW_MAJOR | WEFT_WITH_BETA);
    weft_error error;
    ASSERT_OK(weft_permute(kernel, 3, a, 0, b, NULL, &error), error);
    ASSERT_OK(weft_permute(kernel, 0.5, a, -2, b, NULL, &error), error);
    for (int i = 0; i < 144; i++) {
        double got = b[i / 16][i / 8 % 2][i % 8];
        cr_assert(i % 8 == 7 ? isnan(got) : got == -5.5 * a[i % 8][i / 16], "element %d is %g", i, got);
    }
    weft_kernel_free(kernel);
}

Test(permute, conjugates_and_takes_complex_factors) {
    double complex a[5][8], b[8][5];
    for (int i = 0; i < 40; i++) {
        a[i / 8][i % 8] = i + (7 - i) * I;
        b[i / 5][i % 5] = NAN;
    }
    weft_kernel *kernel =
        compile(&(weft_tensor){"c128", 2, (int64_t[]){5, 8}, NULL, NULL},
                &(weft_tensor){.modes = (int32_t[]){1, 0}}, WEFT_ROW_MAJOR | WEFT_WITH_BETA | WEFT_CONJUGATE);
    weft_error error;
    ASSERT_OK(weft_permute(kernel, 2, a, 0, b, NULL, &error), error);
    ASSERT_OK(weft_permute_complex(kernel, (double[]){1, -3}, a, (double[]){0, 1}, b, NULL, &error), error);
    for (int i = 0; i < 40; i++)
        cr_assert(b[i % 8][i / 8] == (1 - 3 * I + 2 * I) * conj(a[i / 8][i % 8]), "element %d", i);
    weft_kernel_free(kernel);
}

Test(permute, transposes_in_place_and_checks_each_launch) {
    static float a[70][70], other[70][70];
    for (int i = 0; i < 4900; i++)
        a[i / 70][i % 70] = (float)i;
    weft_kernel *kernel = compile(&(weft_tensor){"f32", 2, (int64_t[]){70, 70}, NULL, NULL},
                                  &(weft_tensor){.modes = (int32_t[]){1, 0}},
                                  WEFT_COLUMN_MAJOR | WEFT_WITH_ALPHA | WEFT_IN_PLACE);
    weft_error error;
    fixture_assert_error(weft_permute(kernel, 1, a, 0, other, NULL, &error), &error, WEFT_INVALID_ARGUMENT,
                         "", "different pointers");
    fixture_assert_error(weft_permute(kernel, 1, a, 1, a, NULL, &error), &error, WEFT_INVALID_ARGUMENT, "",
                         "without WEFT_WITH_BETA");
    fixture_assert_error(weft_permute_complex(kernel, (double[]){1, 1}, a, (double[]){0, 0}, a, NULL, &error),
                         &error, WEFT_INVALID_ARGUMENT, "", "must be real");
    ASSERT_OK(weft_permute(kernel, -1, a, 0, a, NULL, &error), error);
    for (int i = 0; i < 4900; i++)
        cr_assert_eq(a[i % 70][i / 70], (float)-i);
    weft_kernel_free(kernel);

    kernel = fixture_compile(TRANSPOSE);
    fixture_assert_error(weft_permute(kernel, 1, a, 0, other, NULL, &error), &error, WEFT_INVALID_ARGUMENT,
                         "", "not from weft_compile_permute");
    weft_kernel_free(kernel);
}

Test(permute, takes_a_hermitian_part_in_place) {
    enum { N = 45 };
    static float complex a[N][2][N], before[N][2][N];
    for (int i = 0; i < N * 2 * N; i++)
        ((float complex *)a)[i] = (float)i + (float)(i % 17) * I;
    memcpy(before, a, sizeof a);
    weft_kernel *kernel = compile(&(weft_tensor){"c64", 3, (int64_t[]){N, 2, N}, NULL, NULL},
                                  &(weft_tensor){.modes = (int32_t[]){2, 1, 0}},
                                  WEFT_ROW_MAJOR | WEFT_WITH_BETA | WEFT_CONJUGATE | WEFT_IN_PLACE);
    weft_error error;
    ASSERT_OK(weft_permute(kernel, 2, a, 0, a, NULL, &error), error);
    ASSERT_OK(weft_permute(kernel, 1, a, 3, a, NULL, &error), error);
    for (int i = 0; i < N; i++)
        for (int k = 0; k < 2; k++)
            for (int j = 0; j < N; j++)
                cr_assert(a[i][k][j] == 2 * before[i][k][j] + 6 * conjf(before[j][k][i]), "at %d, %d, %d", i,
                          k, j);
    weft_kernel_free(kernel);
}

Test(permute, takes_ranks_0_and_1_and_empty_tensors) {
    float a[] = {3, 4}, b[] = {1, 1};
    weft_error error;
    for (int rank = 0; rank < 2; rank++) {
        weft_kernel *kernel = compile(&(weft_tensor){"f32", rank, (int64_t[]){2}, NULL, NULL},
                                      &(weft_tensor){0}, WEFT_WITH_BETA);
        ASSERT_OK(weft_permute(kernel, 2, a, 1, b, NULL, &error), error);
        weft_kernel_free(kernel);
    }
    cr_assert(b[0] == 13 && b[1] == 9);
    for (int64_t length = 0; length < 2; length++) {
        weft_kernel *kernel = compile(&(weft_tensor){"f32", 2, (int64_t[]){length, length}, NULL, NULL},
                                      &(weft_tensor){.modes = (int32_t[]){1, 0}},
                                      WEFT_ROW_MAJOR | WEFT_WITH_ALPHA | WEFT_IN_PLACE);
        ASSERT_OK(weft_permute(kernel, 2, a, 0, a, NULL, &error), error);
        weft_kernel_free(kernel);
    }
    cr_assert(a[0] == 6 && a[1] == 4);
}

Test(permute, goes_between_two_blocks_of_a_matrix_only_if_told_that_they_interleave) {
    int32_t matrix[2][4] = {{1, 2}, {3, 4}};
    const weft_tensor a = {"i32", 2, (int64_t[]){2, 2}, (int64_t[]){4, 1}, NULL},
                      b = {.strides = a.strides, .modes = (int32_t[]){1, 0}};
    weft_error error;
    weft_kernel *careful = compile(&a, &b, 0), *told = compile(&a, &b, WEFT_INTERLEAVED);
    fixture_assert_error(weft_permute(careful, 1, matrix, 0, &matrix[0][2], NULL, &error), &error,
                         WEFT_INVALID_ARGUMENT, "B", "waived by compiling with WEFT_INTERLEAVED");
    ASSERT_OK(weft_permute(told, 1, matrix, 0, &matrix[0][2], NULL, &error), error);
    cr_assert_arr_eq(matrix, ((int32_t[]){1, 2, 1, 3, 3, 4, 2, 4}), sizeof matrix);
    weft_kernel_free(careful);
    weft_kernel_free(told);
}

Test(permute, names_what_is_wrong_with_the_tensors) {
    const int64_t extents[] = {2, 3}, huge[] = {INT64_MAX, 2};
    const int32_t swapped[] = {1, 0};
    const weft_tensor a = {"f32", 2, extents, NULL, NULL}, b = {.modes = swapped};
    const struct {
        weft_tensor a, b;
        uint32_t flags;
        const char *path, *words;
    } CASES[] = {
        {a, b, 0, "A", "must say WEFT_ROW_MAJOR"},
        {a, b, WEFT_ROW_MAJOR | WEFT_COLUMN_MAJOR, "", "both set"},
        {a, b, WEFT_ROW_MAJOR | WEFT_CACHE_ONLY, "", "not one of a permutation's"},
        {a, b, WEFT_ROW_MAJOR | WEFT_IN_PLACE, "B", "two modes of equal extent"},
        {{"f32", 2, (int64_t[]){4, 4}, (int64_t[]){3, 1}, NULL},
         {.strides = (int64_t[]){3, 1}, .modes = swapped},
         WEFT_IN_PLACE | WEFT_WITH_BETA,
         "B",
         "must nest"},
        {a, {.modes = (int32_t[]){1, 1}}, WEFT_ROW_MAJOR, "B", "the mode 1 twice"},
        {a, {.modes = (int32_t[]){1, 'k'}}, WEFT_ROW_MAJOR, "B", "A lacks its mode 'k'"},
        {a, {.rank = 1}, WEFT_ROW_MAJOR, "B", "lacks A's mode 1"},
        {a, {.extents = extents, .modes = swapped}, WEFT_ROW_MAJOR, "B", "mode 1 is 2, but A's is 3"},
        {a, {.strides = (int64_t[]){1, -3}}, WEFT_ROW_MAJOR, "B", "negative"},
        {a, {.dtype = "i32"}, WEFT_ROW_MAJOR | WEFT_WITH_ALPHA, "B", "real or complex types, not i32"},
        {{"c64", 2, extents, NULL, NULL}, {.dtype = "f32"}, WEFT_ROW_MAJOR, "B", "cannot hold A's complex"},
        {{"u64", 2, extents, NULL, NULL}, {.dtype = "c128"}, WEFT_ROW_MAJOR, "B", "u64 cannot be converted"},
        {{"f33", 2, extents, NULL, NULL}, b, WEFT_ROW_MAJOR, "A", "f33"},
        {{"f32", 65, extents, NULL, NULL}, b, WEFT_ROW_MAJOR, "A", "rank is 65"},
        {{"f32", 2, NULL, NULL, NULL}, b, WEFT_ROW_MAJOR, "A", "`extents` is NULL"},
        {{"f32", 2, huge, NULL, NULL}, b, WEFT_ROW_MAJOR, "A", "past the limit"},
    };
    weft_options options = fixture_on_host();
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        weft_kernel *kernel;
        weft_error error;
        fixture_assert_error(
            weft_compile_permute(&CASES[i].a, &CASES[i].b, CASES[i].flags, &options, &kernel, &error), &error,
            WEFT_INVALID_ARGUMENT, CASES[i].path, CASES[i].words);
        cr_assert_null(kernel);
    }
}
