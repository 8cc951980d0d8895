// Packs and unpacks an MPI_Type_indexed, whose blocks have any lengths and lie in any order. The blocks are
// in tables, so two kernels serve every such type. MPI's own packing checks them.
//
//     mpicc indexed.c $(pkg-config --cflags --libs weft) -o indexed && ./indexed
#include "common.h"

#include <mpi.h>
#include <string.h>

// Element i of the message is in block b, which starts at starts[b] there and at displacements[b] in the
// array.
// clang-format off
#define INDEXED(statement) JSON({                                                                              \
    "vars": {"blocks": {"max": 16777216}, "count": {"max": 1073741824}, "extent": {"max": 1073741824}},        \
    "axes": {"i": "count"},                                                                                    \
    "views": {"array": {"dtype": "f64", "shape": ["extent"]},                                                  \
              "displacements": {"dtype": "i32", "shape": ["blocks"]},                                          \
              "message": {"dtype": "f64", "shape": ["count"]},                                                 \
              "starts": {"dtype": "i32", "shape": ["blocks"]}},                                                \
    "formula": ["b = segment(starts, i)", "place = displacements[b] + i - starts[b]", statement]})
// clang-format on

enum { SLOT = 9 };

// Blocks of 0 to 8 elements, each in a slot of its own.
static int check_type(const weft_kernel *pack, const weft_kernel *unpack, int blocks) {
    int extent = blocks * SLOT, count = 0, position = 0;
    size_t table_bytes = (size_t)blocks * sizeof(int), array_bytes = (size_t)extent * sizeof(double);
    weft_buffer lengths = new_array(table_bytes), displacements = new_array(table_bytes),
                starts = new_array(table_bytes);
    for (int b = 0; b < blocks; b++) {
        ((int *)starts.data)[b] = count;
        ((int *)displacements.data)[b] = (blocks - 1 - b) * SLOT + b % 2;
        ((int *)lengths.data)[b] = b * 5 % SLOT;
        count += b * 5 % SLOT;
    }
    MPI_Datatype type;
    MPI_Type_indexed(blocks, lengths.data, displacements.data, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);

    weft_buffer array = new_array(array_bytes), message = new_array((size_t)count * sizeof(double));
    weft_buffer wanted = new_array(array_bytes);
    const weft_buffer buffers[] = {array, displacements, message, starts}; // in the order of the views' names
    const weft_value values[] = {{blocks}, {count}, {extent}};
    for (int i = 0; i < extent; i++)
        ((double *)array.data)[i] = i + 0.5;
    run(pack, buffers, values);
    MPI_Pack(array.data, 1, type, wanted.data, (int)array_bytes, &position, MPI_COMM_SELF);
    int faults = (size_t)position != message.bytes || memcmp(message.data, wanted.data, message.bytes) != 0;

    memset(array.data, 0, array_bytes);
    memset(wanted.data, 0, array_bytes);
    run(unpack, buffers, values);
    MPI_Unpack(message.data, position, &(int){0}, wanted.data, 1, type, MPI_COMM_SELF);
    faults += memcmp(array.data, wanted.data, array_bytes) != 0;

    printf("%d blocks of %d elements in all: %s\n", blocks, count, faults ? "wrong" : "as MPI has them");
    MPI_Type_free(&type);
    const weft_buffer all[] = {lengths, displacements, starts, array, message, wanted};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        free_array(all[i]);
    return faults;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    weft_kernel *pack = compile(INDEXED("message[i] = array[place]"));
    weft_kernel *unpack = compile(INDEXED("array[place] = message[i]"));
    int faults = check_type(pack, unpack, 7);
    faults += check_type(pack, unpack, 1000);
    weft_kernel_free(pack);
    weft_kernel_free(unpack);
    MPI_Finalize();
    return faults ? EXIT_FAILURE : EXIT_SUCCESS;
}
