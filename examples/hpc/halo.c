// A halo exchange of several fields with all 26 neighbours of a periodic 3D grid. One launch packs every
// face, edge and corner of every field, and one unpacks them. The fields are separate allocations, so they
// are parts.
//
//     mpicc halo.c $(pkg-config --cflags --libs weft) -o halo && mpirun -n 4 ./halo
#include "common.h"

#include <mpi.h>

enum { FIELDS = 3, HALO = 2, NZ = 6, NY = 9, NX = 12, DIRECTIONS = 27, CENTRE = 13 };
enum { CELLS = (NZ + 2 * HALO) * (NY + 2 * HALO) * (NX + 2 * HALO) };
static const int INTERIOR[3] = {NZ, NY, NX};

// -1, 0 or 1. The opposite of direction d is 26 - d.
static int side_of(int direction, int axis) {
    return direction / (axis == 0 ? 9 : axis == 1 ? 3 : 1) % 3 - 1;
}

static int width_of(int direction, int axis) {
    return side_of(direction, axis) ? HALO : INTERIOR[axis];
}

static int message_length(int direction) {
    return direction == CENTRE
               ? 0
               : FIELDS * width_of(direction, 0) * width_of(direction, 1) * width_of(direction, 2);
}

// Between the fields, at the interior's edge or in the halo beyond it, and one direction's message.
static void add_move(weft_node *move, int direction, int offset, bool packs) {
    static const char *const AXES[] = {"z", "y", "x"};
    weft_node *axes = weft_child(move, "axes");
    weft_node *fields = weft_formula_view(move, "fields", "f64"),
              *message = weft_formula_view(move, "message", "f64");
    weft_set_int(axes, "f", FIELDS);
    weft_set_int(fields, "parts", FIELDS);
    weft_set_int(message, "offset", offset);
    weft_append_int(message, "shape", FIELDS);
    for (int axis = 0; axis < 3; axis++) {
        int side = side_of(direction, axis), width = width_of(direction, axis);
        int begin = (side > 0 ? INTERIOR[axis] : HALO) + (packs ? 0 : side * HALO);
        weft_set_int(axes, AXES[axis], width);
        weft_append_int(message, "shape", width);
        weft_append_int(fields, "shape", INTERIOR[axis] + 2 * HALO);
        weft_node *slice = weft_transform(fields, "slice");
        weft_set_int(slice, "dim", 1 + axis);
        weft_set_int(slice, "begin", begin);
        weft_set_int(slice, "end", begin + width);
    }
    weft_formula_statement(move, packs ? "message[f, z, y, x] = fields[f, z, y, x]"
                                       : "fields[f, z, y, x] = message[f, z, y, x]");
}

static weft_kernel *compile_all_directions(const int *offsets, bool packs) {
    weft_request *request = weft_request_new();
    for (int direction = 0; direction < DIRECTIONS; direction++)
        if (direction != CENTRE)
            add_move(weft_append_child(weft_request_root(request), "moves"), direction, offsets[direction],
                     packs);
    return compile_built(request);
}

typedef struct {
    MPI_Comm communicator;
    int shape[3], place[3];
} Grid;

static void exchange(const Grid *grid, const int *offsets, const double *sent, double *received) {
    MPI_Request requests[2 * DIRECTIONS];
    int count = 0;
    for (int direction = 0; direction < DIRECTIONS; direction++) {
        if (direction == CENTRE)
            continue;
        int place[3], neighbour, length = message_length(direction);
        for (int axis = 0; axis < 3; axis++)
            place[axis] = grid->place[axis] + side_of(direction, axis);
        MPI_Cart_rank(grid->communicator, place, &neighbour);
        MPI_Irecv(received + offsets[direction], length, MPI_DOUBLE, neighbour, DIRECTIONS - 1 - direction,
                  grid->communicator, &requests[count++]);
        MPI_Isend(sent + offsets[direction], length, MPI_DOUBLE, neighbour, direction, grid->communicator,
                  &requests[count++]);
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

// A number for each field and point of the whole grid. `*is_interior` says whether this rank owns the cell.
static double value_at(const Grid *grid, int field, int cell, bool *is_interior) {
    double value = field;
    *is_interior = true;
    for (int axis = 2; axis >= 0; axis--) {
        int local = cell % (INTERIOR[axis] + 2 * HALO) - HALO, whole = grid->shape[axis] * INTERIOR[axis];
        cell /= INTERIOR[axis] + 2 * HALO;
        *is_interior = *is_interior && local >= 0 && local < INTERIOR[axis];
        value = value * whole + (grid->place[axis] * INTERIOR[axis] + local + whole) % whole;
    }
    return value;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    Grid grid = {0};
    int ranks, rank, offsets[DIRECTIONS + 1] = {0}, wrong = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, 3, grid.shape);
    MPI_Cart_create(MPI_COMM_WORLD, 3, grid.shape, (int[]){1, 1, 1}, 0, &grid.communicator);
    MPI_Comm_rank(grid.communicator, &rank);
    MPI_Cart_coords(grid.communicator, rank, 3, grid.place);
    for (int direction = 0; direction < DIRECTIONS; direction++)
        offsets[direction + 1] = offsets[direction] + message_length(direction);
    weft_kernel *pack = compile_all_directions(offsets, true),
                *unpack = compile_all_directions(offsets, false);

    size_t message_bytes = (size_t)offsets[DIRECTIONS] * sizeof(double);
    weft_buffer sent = new_array(message_bytes), received = new_array(message_bytes);
    weft_buffer addresses = new_array(FIELDS * sizeof(double *));
    double **fields = addresses.data;
    bool is_interior;
    for (int field = 0; field < FIELDS; field++) {
        fields[field] = new_array(CELLS * sizeof(double)).data;
        for (int cell = 0; cell < CELLS; cell++) {
            double value = value_at(&grid, field, cell, &is_interior);
            fields[field][cell] = is_interior ? value : -1;
        }
    }

    run(pack, (weft_buffer[]){addresses, sent}, NULL);
    exchange(&grid, offsets, sent.data, received.data);
    run(unpack, (weft_buffer[]){addresses, received}, NULL);

    for (int field = 0; field < FIELDS; field++) {
        for (int cell = 0; cell < CELLS; cell++)
            wrong += fields[field][cell] != value_at(&grid, field, cell, &is_interior);
        free_array((weft_buffer){fields[field], 0});
    }
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, grid.communicator);
    if (rank == 0)
        printf("%d ranks: %d of %d cells are wrong\n", ranks, wrong, ranks * FIELDS * CELLS);
    free_array(sent);
    free_array(received);
    free_array(addresses);
    weft_kernel_free(pack);
    weft_kernel_free(unpack);
    MPI_Finalize();
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
