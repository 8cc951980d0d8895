// The launch description: all that is needed to launch a code object, as a program over the variables.
// The kernel's parameters are the buffers' pointers, in order, and then the scalars, each at its natural
// alignment. The grid has one dimension, and there is no dynamic shared memory.
//
// As JSON, every description has
//   "version": 1, "entry": "...", "block": 256, "argument_bytes": 20, "arguments": [
//     {"name": "src", "kind": "buffer", "dtype": "f16", "offset": 0, "size": 8,
//      "read": true, "written": false, "table": false}, ...,
//     {"name": "scalar0", "kind": "scalar", "dtype": "u32", "offset": 16, "size": 4}],    ("u32" or "i64")
//   "variables": [{"name": "T", "type": "int", "min": 0, "max": 64, "multiple": 1}, {"name", "type":
//   "float"}]
// Without variables it also has the fields of a binding, which is what launch_bind() gives with them:
//   "grid": 12, "buffer_bytes": [96, 96], "scalars": [7], "scalars_hex": "07000000"
// The parameter block is the pointers followed by the bytes of "scalars_hex", which includes any padding and
// loses no precision in JavaScript. With variables it has instead
//   "program": {"steps": [["var", 0], ["const", 8], ["mul", 0, 1], ...],
//               "guards": [{"holds": 5, "path": "...", "message": "...", "details": [2]}],
//               "grid": 7, "buffer_bytes": [2, 2], "scalars": [0]}
// where operands, "holds", "details" and the last three are indices of steps, which instr.h defines.
//
// A buffer's argument may also say "record": true, and then its "dtype" is the widest, or "parts": true, and
// then it is an array of addresses. If any has parts, "part_bytes" stands beside "buffer_bytes": what each
// part must hold, or null for a buffer that has none.
#ifndef WEFT_PROTOCOL_LAUNCH_LAUNCH_H
#define WEFT_PROTOCOL_LAUNCH_LAUNCH_H

#include "protocol/request/request.h"

#include <jansson.h>

// MAX_LAUNCH_INSTRS lets a client keep the program's results on its stack.
enum { LAUNCH_VERSION = 1, MAX_ARGUMENT_BYTES = 4096, MAX_LAUNCH_INSTRS = 8192 };

typedef struct {
    Value value;
    int size; // 4 or 8 bytes: the low ones of the value
} Scalar;

typedef struct {
    const char *entry;
    Program *program;
    int buffer_count, scalar_count;
    const Buffer *buffers;
    const Scalar *scalars;
    int block;
    Value grid; // 0 when there is nothing to do, and then nothing is launched
} Launch;

// The byte offset of a parameter, counting buffers first; one past the last gives the size of them all.
int launch_argument_offset(const Launch *launch, int argument);
int launch_argument_bytes(const Launch *launch);

// Whether it is within the limits on arguments and steps; the second refuses the request if not. They run
// inside arena_run().
bool launch_fits(Arena *arena, const Launch *launch);
void launch_require_fit(Arena *arena, const Launch *launch);

// One line of JSON, as in docs/protocol.md. Instructions that nothing uses are left out.
bool launch_to_json(Arena *arena, const Launch *launch, const char **json, Error *error);

// Checks everything, so that the result is safe to run. It lives in `arena` and does not refer to `json`.
bool launch_from_json(Arena *arena, const json_t *json, Launch *launch, Error *error);

// Writes the scalars to their places in the parameter block `arguments`, given the results of program_run().
void launch_pack_scalars(const Launch *launch, const int64_t *results, void *arguments);

// Checks `values`, a JSON object (or NULL) of numbers or of strings that spell them, and gives the binding
// as one JSON object on one line.
bool launch_bind(Arena *arena, const Launch *launch, const json_t *values, const char **json, Error *error);

#endif
