// The .npy reader and writer, on bytes in memory.
#include "client/cli/npy.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// In memory of exactly the file's size, so that a sanitizer sees a read past its end.
static char *file_of(const char *header, const char *data, size_t data_size, size_t *size) {
    size_t length = strlen(header);
    *size = 10 + length + data_size;
    char *file = malloc(*size);
    cr_assert(file);
    memcpy(file, (char[]){'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, (char)length, 0}, 10);
    memcpy(mempcpy(file + 10, header, length), data, data_size);
    return file;
}

Test(npy, unpacks_other_orders_to_row_major_and_little_endian) {
    static const struct {
        const char *header, *data, *expected;
    } CASES[] = {
        {"{'descr': '<u2', 'fortran_order': False, 'shape': (2, 3), }  \n", "aAbBcCdDeEfF", "aAbBcCdDeEfF"},
        {"{'descr': '<u2', 'fortran_order': True, 'shape': (2, 3), }", "aAbBcCdDeEfF", "aAcCeEbBdDfF"},
        {"{\"shape\":(3L,),\"fortran_order\":False,\"descr\":\">f4\"}", "abcdefghijkl", "dcbahgfelkji"},
        {"{'descr': '>c8', 'fortran_order': False, 'shape': ()}", "abcdefgh", "dcbahgfe"},
        {"{'descr': '|b1', 'fortran_order': True, 'shape': (4611686018427387904, 8, 0)}", "", ""},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        size_t size;
        char *file = file_of(CASES[i].header, CASES[i].data, strlen(CASES[i].data), &size), elements[16] = "";
        Npy npy;
        Error error;
        cr_assert(npy_parse(file, size, &npy, &error), "%s: %s", CASES[i].header, error.message);
        npy_unpack(&npy, elements);
        cr_assert_str_eq(elements, CASES[i].expected);
        for (size_t cut = 0; cut < size; cut++)
            cr_assert_not(npy_parse(file, cut, &npy, &error), "%s, cut at %zu", CASES[i].header, cut);
        free(file);
    }
}

Test(npy, names_what_is_wrong) {
    static const char *const CASES[][2] = {
        {"{'descr': '|O', 'fortran_order': False, 'shape': (1,)}", "'descr'"},
        {"{'descr': [('x', '<f4')], 'fortran_order': False, 'shape': (1,)}", "'descr'"},
        {"{'descr': '<f4', 'fortran_order': 0, 'shape': (1,)}", "'fortran_order'"},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}", "'shape'"},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (99999999999999999999,)}", "'shape'"},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (4294967296, 4294967296)}", "too large"},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (2,)}", "promises 8 bytes of data, but 4"},
        {"{'descr': '<f4', 'descr': '<f4'}", "repeated"},
        {"{'descr': '<f4', 'shape': (1,)}", "not a dictionary"},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        size_t size;
        char *file = file_of(CASES[i][0], "abcd", 4, &size);
        Npy npy;
        Error error;
        cr_assert_not(npy_parse(file, size, &npy, &error), "%s", CASES[i][0]);
        cr_assert(strstr(error.message, CASES[i][1]), "%s: %s", CASES[i][0], error.message);
        free(file);
    }
}

Test(npy, reads_back_its_own_header_for_every_type) {
    int64_t shape[NPY_MAX_RANK] = {0};
    for (int dim = 1; dim < NPY_MAX_RANK; dim++)
        shape[dim] = INT64_MAX;
    for (Dtype dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        char header[NPY_MAX_HEADER];
        size_t size = npy_format_header(dtype, shape, NPY_MAX_RANK, false, header);
        Npy npy;
        Error error;
        cr_assert(size % 64 == 0 && npy_parse(header, size, &npy, &error) && npy_holds(&npy, dtype, &error));
        cr_assert_arr_eq(npy.shape, shape, sizeof shape);
        cr_assert_eq(npy_holds(&npy, DTYPE_BF16, &error), dtype == DTYPE_BF16 || dtype == DTYPE_U16);
    }
}
