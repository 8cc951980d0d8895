// Any bytes as a request file, whose entries are then read both as requests and as launch descriptions.
#include "protocol/launch/launch.h"
#include "protocol/program/run.h"
#include "protocol/request/file.h"
#include "protocol/request/graph.h"
#include "protocol/request/locate.h"
#include "protocol/request/parse.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static void check_refusal(const Error *error, ErrorCode wanted) {
    INSIST(error->code == wanted && error->message[0], error->message);
    for (const char *at = error->path; *at; at++)
        INSIST((unsigned char)*at >= ' ', error->path);
    for (const char *at = error->message; *at; at++)
        INSIST((unsigned char)*at >= ' ', error->message);
}

// Runs the program with every variable at one end of its range, or as near to 2 as it can be.
static bool run(const Program *program, int trial, int64_t *results) {
    int64_t values[MAX_VARIABLES];
    for (int i = 0; i < program->variable_count; i++) {
        const Variable *variable = &program->variables[i];
        values[i] = trial == 0 || (trial == 2 && variable->min > 2) ? variable->min
                    : trial == 1 || variable->max < 2               ? variable->max
                                                                    : 2;
    }
    Error error;
    return program_run(program, values, results, &error);
}

// The first, middle and last indices must stay within what the request says that the buffer must hold.
static void check_view(const Request *request, const View *view, const int64_t *results) {
    const Buffer *buffer = &request->buffers[view->buffer];
    __int128 bits = (__int128)8 * results[view->has_parts ? buffer->part_bytes : buffer->bytes];
    for (int halves = 0; halves <= 2; halves++) {
        int64_t index[MAX_RANK], part, offset;
        for (int dim = 0; dim < view->shape.rank; dim++)
            index[dim] = (results[view->shape.lengths[dim]] - 1) * halves / 2;
        if (!view_locate_part(request, view, results, NULL, index, &part, &offset))
            continue;
        INSIST(offset >= 0 && ((__int128)offset + 1) * DTYPES[view->dtype].bits <= bits, view->path);
        INSIST(!view->has_parts || (part >= 0 && part < results[buffer->bytes] / ADDRESS_BYTES), view->path);
    }
}

static void check_bounds(const Request *request) {
    int64_t *results = malloc((size_t)request->program->instr_count * sizeof *results);
    INSIST(results, "out of memory");
    for (int trial = 0; trial < 3; trial++)
        for (int i = run(request->program, trial, results) ? 0 : MAX_MOVES; i < request->move_count; i++)
            for (int view = 0; view < request->moves[i].graph->view_count; view++)
                check_view(request, &request->moves[i].graph->views[view].view, results);
    free(results);
}

// A canonical text that lost or joined a token would still parse, but to other nodes.
static void check_same_graphs(const Request *a, const Request *b) {
    for (int move = 0; move < a->move_count; move++) {
        const Graph *x = a->moves[move].graph, *y = b->moves[move].graph;
        INSIST(x->node_count == y->node_count && x->store_count == y->store_count, a->moves[move].path);
        for (int i = 0; i < x->node_count; i++)
            INSIST(x->nodes[i]->op == y->nodes[i]->op && x->nodes[i]->axes == y->nodes[i]->axes &&
                       (x->nodes[i]->op == NODE_LAUNCH || x->nodes[i]->number == y->nodes[i]->number),
                   a->moves[move].path);
    }
}

static void try_request(Arena *arena, const json_t *json) {
    Request request;
    Error error;
    if (!request_from_json(arena, json, &request, &error)) {
        check_refusal(&error, ERROR_INVALID_REQUEST);
        return;
    }
    check_bounds(&request);
    const char *once, *twice;
    json_t *canonical;
    INSIST(request_canonical(arena, json, &once, &error), error.message);
    INSIST(request_load_json(once, strlen(once), &canonical, &error), once);
    INSIST(request_canonical(arena, canonical, &twice, &error), error.message);
    INSIST(strcmp(once, twice) == 0, twice);
    Request again;
    INSIST(request_from_json(arena, canonical, &again, &error), error.message);
    check_same_graphs(&request, &again);
    json_decref(canonical);
}

static void try_launch(Arena *arena, const json_t *json) {
    static int64_t results[MAX_LAUNCH_INSTRS];
    static char arguments[MAX_ARGUMENT_BYTES];
    Launch launch;
    Error error;
    const char *text;
    if (!launch_from_json(arena, json, &launch, &error)) {
        check_refusal(&error, ERROR_PROTOCOL);
        return;
    }
    for (int trial = 0; trial < 3; trial++)
        if (run(launch.program, trial, results))
            launch_pack_scalars(&launch, results, arguments);
    INSIST(launch_to_json(arena, &launch, &text, &error), error.message);
    launch_bind(arena, &launch, json_object_get(json, "values"), &text, &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Error error;
    json_t *json;
    if (!request_load_json((const char *)data, size, &json, &error))
        check_refusal(&error, ERROR_INVALID_REQUEST);
    json_decref(json);
    RequestFile file;
    if (!request_file_open_bytes("input", data, size, &file, &error))
        return 0;
    for (RequestEntry entry; request_file_next(&file, &entry); json_decref(entry.json)) {
        Arena arena = {0};
        if (entry.json) {
            try_request(&arena, entry.json);
            try_launch(&arena, entry.json);
        } else {
            check_refusal(&entry.error, ERROR_INVALID_REQUEST);
        }
        arena_free(&arena);
    }
    request_file_close(&file);
    return 0;
}
