// The transposes of a distributed 3D FFT, from x pencils to y pencils to z pencils, on a grid of ranks that
// divides no length evenly. All sizes are variables, so two kernels serve both steps on every rank, and the
// ranks of a node compile each once between them.
//
//     mpicc pencil.c $(pkg-config --cflags --libs weft) -o pencil && mpirun -n 4 ./pencil
#include "common.h"

#include <complex.h>
#include <mpi.h>

enum { NX = 37, NY = 23, NZ = 11 };

// clang-format off
// A pencil [c][b][A] becomes [A][c][b], in which each peer's share of A is one stretch.
static const char PACK[] = JSON({
    "vars": {"rows": {"max": 16777216}, "A": {"max": 65536}},
    "src": {"dtype": "c128", "shape": ["rows", "A"], "chain": [{"op": "permute", "order": [1, 0]}]}});

// Each of P peers has sent [rows][its share of B], and they go side by side. The first B % P shares are one longer.
static const char UNPACK[] = JSON({
    "vars": {"rows": {"max": 16777216}, "B": {"max": 65536}, "P": {"min": 1, "max": 65536}},
    "moves": [
        {"src": {"dtype": "c128", "shape": ["B % P", "rows", "B // P + 1"],
                 "chain": [{"op": "permute", "order": [1, 0, 2]}]},
         "dst": {"shape": ["rows", "B"],
                 "chain": [{"op": "slice", "dim": 1, "end": "B % P * (B // P + 1)"},
                           {"op": "unmerge", "dim": 1, "lengths": ["B % P", "B // P + 1"]}]}},
        {"src": {"dtype": "c128", "shape": ["P - B % P", "rows", "B // P"], "offset": "rows * (B % P) * (B // P + 1)",
                 "chain": [{"op": "permute", "order": [1, 0, 2]}]},
         "dst": {"shape": ["rows", "B"],
                 "chain": [{"op": "slice", "dim": 1, "begin": "B % P * (B // P + 1)"},
                           {"op": "unmerge", "dim": 1, "lengths": ["P - B % P", "B // P"]}]}}]});
// clang-format on

typedef struct {
    int first, count;
} Share;

static Share share_of(int length, int peers, int peer) {
    int longer = length % peers;
    return (Share){peer * (length / peers) + (peer < longer ? peer : longer),
                   length / peers + (peer < longer)};
}

static Share my_share(int length, MPI_Comm line) {
    int peers, me;
    MPI_Comm_size(line, &peers);
    MPI_Comm_rank(line, &me);
    return share_of(length, peers, me);
}

static weft_buffer new_pencil(int slow, int middle, int fast) {
    return new_array((size_t)slow * (size_t)middle * (size_t)fast * sizeof(double complex));
}

// From [c][my share of B][A] to [my share of A][c][B], among the ranks of `line`. It frees the first.
static weft_buffer transpose(weft_kernel *const kernels[2], weft_buffer pencil, int c, int B, int A,
                             MPI_Comm line) {
    int peers, a = my_share(A, line).count, b = my_share(B, line).count;
    MPI_Comm_size(line, &peers);
    int counts[2][peers], starts[2][peers];
    for (int peer = 0; peer < peers; peer++) {
        Share to = share_of(A, peers, peer), from = share_of(B, peers, peer);
        counts[0][peer] = to.count * c * b;
        starts[0][peer] = to.first * c * b;
        counts[1][peer] = a * c * from.count;
        starts[1][peer] = a * c * from.first;
    }
    weft_buffer sent = new_pencil(A, c, b), received = new_pencil(a, c, B), result = new_pencil(a, c, B);
    run(kernels[0], (weft_buffer[]){pencil, sent}, (weft_value[]){{(int64_t)c * b}, {A}});
    MPI_Alltoallv(sent.data, counts[0], starts[0], MPI_C_DOUBLE_COMPLEX, received.data, counts[1], starts[1],
                  MPI_C_DOUBLE_COMPLEX, line);
    run(kernels[1], (weft_buffer[]){received, result}, (weft_value[]){{(int64_t)a * c}, {B}, {peers}});
    free_array(pencil);
    free_array(sent);
    free_array(received);
    return result;
}

static double complex value_at(int x, int y, int z) {
    return x + 100 * y + z * I;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int ranks, rank, grid[2] = {0, 0};
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Dims_create(ranks, 2, grid);
    MPI_Comm row, column;
    MPI_Comm_split(MPI_COMM_WORLD, rank / grid[0], rank, &row);
    MPI_Comm_split(MPI_COMM_WORLD, rank % grid[0], rank, &column);
    weft_kernel *const kernels[] = {compile(PACK), compile(UNPACK)};

    Share y = my_share(NY, row), z = my_share(NZ, column), x = my_share(NX, row);
    weft_buffer pencil = new_pencil(z.count, y.count, NX);
    for (int i = 0; i < z.count * y.count * NX; i++)
        ((double complex *)pencil.data)[i] =
            value_at(i % NX, y.first + i / NX % y.count, z.first + i / NX / y.count);

    pencil = transpose(kernels, pencil, z.count, NY, NX, row);    // [x][z][NY]
    pencil = transpose(kernels, pencil, x.count, NZ, NY, column); // [y][x][NZ]

    y = my_share(NY, column);
    int tally[2] = {0, y.count * x.count * NZ};
    for (int i = 0; i < tally[1]; i++)
        tally[0] += ((double complex *)pencil.data)[i] !=
                    value_at(x.first + i / NZ % x.count, y.first + i / NZ / x.count, i % NZ);
    MPI_Allreduce(MPI_IN_PLACE, tally, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d ranks: %d of %d elements are wrong\n", ranks, tally[0], tally[1]);
    free_array(pencil);
    weft_kernel_free(kernels[0]);
    weft_kernel_free(kernels[1]);
    MPI_Finalize();
    return tally[0] ? EXIT_FAILURE : EXIT_SUCCESS;
}
