#include "jit/nest/mirror.h"

#include "protocol/request/graph.h"

static bool is_mirrored_in(const Nest *nest, int first, int second) {
    Expr *values[MAX_RANK];
    for (int k = 0; k < nest->rank; k++) {
        int other = k == first ? second : k;
        values[k] = expr_axis(nest->pool, k == second ? first : other, nest->axes[k].length);
    }
    return expr_substitute(nest->pool, nest->operands[DST].access.offset, values) ==
           nest->operands[SRC].access.offset;
}

static bool find_mirror(Nest *nest) {
    if (nest->is_empty || !expr_is(nest->operands[SRC].access.valid, 1) ||
        !expr_is(nest->operands[DST].access.valid, 1))
        return false;
    for (int first = 0; first < nest->rank; first++)
        for (int second = first + 1; second < nest->rank; second++)
            if (nest->axes[first].length == nest->axes[second].length &&
                is_mirrored_in(nest, first, second)) {
                nest->is_mirrored = true;
                nest->mirror[0] = first;
                nest->mirror[1] = second;
                return true;
            }
    return false;
}

Nest *mirror_nest(ExprPool *pool, const Request *request, bool rewrite) {
    const Move *move = request->moves;
    if (request->move_count > 1 || request->buffer_count > 1 || move->is_formula || move->is_fill ||
        move->add || move->scale_kind == SCALE_VIEW || move->src.dtype != move->dst.dtype ||
        dtype_is_packed(move->dst.dtype))
        return NULL;
    // The views' own axes decide. Rewriting may split the two or turn one round, and is then not used.
    Nest *plain = nest_build(pool, request, 0, false);
    if (!find_mirror(plain))
        return NULL;
    Nest *rewritten = rewrite ? nest_build(pool, request, 0, true) : plain;
    return find_mirror(rewritten) ? rewritten : plain;
}

Request mirror_writes(const Request *request) {
    Arena *arena = request->program->arena;
    Request writes = *request;
    writes.buffer_count = 2;
    writes.buffers = ARENA_NEW(arena, Buffer, 2);
    writes.buffers[0] = writes.buffers[1] = request->buffers[0];
    writes.buffers[1].written = false;
    writes.moves = arena_copy(arena, request->moves, 1, sizeof(Move));
    writes.moves->src.buffer = 1;
    writes.moves->graph = graph_of_move(request->program, writes.moves);
    return writes;
}
