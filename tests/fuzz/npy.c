// Any bytes as a .npy file. What is accepted must unpack, and must read back the same once it is written
// again.
#include "client/cli/npy.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static void rewrite(const Npy *npy, Dtype dtype) {
    char *file = malloc(NPY_MAX_HEADER + npy->data_bytes), *elements = malloc(npy->data_bytes + 1);
    INSIST(file && elements, "out of memory");
    size_t header = npy_format_header(dtype, npy->shape, npy->rank, false, file);
    npy_unpack(npy, file + header);
    Npy again;
    Error error;
    INSIST(npy_parse(file, header + npy->data_bytes, &again, &error), error.message);
    INSIST(again.rank == npy->rank && again.data_bytes == npy->data_bytes, "the shape changed");
    npy_unpack(&again, elements);
    INSIST(memcmp(elements, file + header, npy->data_bytes) == 0, "the elements changed");
    free(elements);
    free(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Npy npy;
    Error error;
    if (!npy_parse(data, size, &npy, &error))
        return 0;
    INSIST(npy.data_bytes <= size - (size_t)((const uint8_t *)npy.data - data), "the data is past the end");
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (npy_holds(&npy, (Dtype)dtype, &error))
            rewrite(&npy, (Dtype)dtype);
    return 0;
}
