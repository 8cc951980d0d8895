// NumPy's .npy format: a magic string, a Python dictionary that describes the array, and its elements.
#ifndef WEFT_CLIENT_CLI_NPY_H
#define WEFT_CLIENT_CLI_NPY_H

#include "protocol/base/error.h"
#include "protocol/element/dtype.h"

#include <stddef.h>
#include <stdint.h>

enum { NPY_MAX_RANK = 64, NPY_MAX_HEADER = 2048 };

typedef struct {
    char kind; // NumPy's letter: b, i, u, f, c or V
    int element_bytes;
    bool big_endian, fortran_order;
    int rank;
    int64_t shape[NPY_MAX_RANK];
    const char *data; // within the bytes that were parsed
    size_t data_bytes;
} Npy;

// Takes a whole file, which may hold anything. It allocates nothing.
bool npy_parse(const void *bytes, size_t size, Npy *npy, Error *error);

// Whether the elements are of `dtype`. One that NumPy lacks (bf16, fp8) may be stored as its raw bits.
bool npy_holds(const Npy *npy, Dtype dtype, Error *error);

// Whether the elements can be the bytes of a packed type: any integers, into which it has been packed.
bool npy_holds_packed(const Npy *npy, Dtype dtype, Error *error);

// Writes data_bytes bytes: the elements, row-major and little-endian.
void npy_unpack(const Npy *npy, void *elements);

// Makes it the array with its dimensions reversed, which then unpacks in column-major order.
void npy_transpose(Npy *npy);

// What precedes the elements of an array. Returns its size.
size_t npy_format_header(Dtype dtype, const int64_t *shape, int rank, bool fortran_order,
                         char header[NPY_MAX_HEADER]);

#endif
