// Moves run concurrently, so each written view must be one-to-one and must miss every other use of its
// buffer. Each such question goes first to a proof from the views' structure (clash_region.c), whose answer
// is yes, a condition on the variables that becomes a guard, or "cannot tell". What is left is settled by
// visiting the indices (clash_search.c), if there are few enough and no variable or table is in the way.
#include "jit/clash/clash.h"

#include "jit/clash/search.h"

enum { EFFORT_PER_REQUEST = 1 << 22 };

typedef struct {
    Arena *arena;
    Request *request;
    Prover prover;
    Access *accesses;
    int count;
    const Access *unsettled[2]; // the first pair that needs the search
} Check;

static void add_access(Check *check, const Move *move, const View *view, bool is_table) {
    if (check->request->buffers[view->buffer].written)
        *ARENA_PUSH(check->arena, check->accesses, check->count) =
            (Access){{.view = view}, move, .writes = view == &move->dst, .is_table = is_table};
}

// A table is read as a packed view of its entries.
static const View *table_view(const Check *check, const View *user, const Transform *gather) {
    const Value *length = &gather->upper.lengths[gather->upper_dims[0]];
    Value one = program_const(check->request->program, 1);
    View view = {
        .path = arena_printf(check->arena, "the table of %s.chain[%d]", user->path, gather->position),
        .buffer = gather->gather.table,
        .memory = {1, length},
        .strides = arena_copy(check->arena, &one, 1, sizeof one),
        .offset = program_const(check->request->program, 0),
        .extent = *length,
        .shape = {1, length},
    };
    return arena_copy(check->arena, &view, 1, sizeof view);
}

static void add_view(Check *check, const Move *move, const View *view) {
    add_access(check, move, view, false);
    for (int k = 0; k < view->transform_count; k++) {
        const Transform *t = &view->chain[k];
        if (t->op == OP_GATHER && check->request->buffers[t->gather.table].written)
            add_access(check, move, table_view(check, view, t), true);
    }
}

// `writer` writes; `other` may be the same access.
static const char *doubt(const Check *check, const Access *writer, const Access *other) {
    const char *fault = writer == other
                            ? "twice"
                            : arena_printf(check->arena, "here and %s by %s", other->writes ? "also" : "read",
                                           other->region.view->path);
    return arena_printf(
        check->arena, "a clash could not be ruled out: an element of the buffer \"%.64s\" may be written %s",
        check->request->buffers[writer->region.view->buffer].name, fault);
}

static bool can_search(const Check *check, const Access *access) {
    return !access->is_table && region_is_fixed(check->request->program, &access->region);
}

static Value has_no_indices(Program *program, const Move *move) {
    return value_at_most(program, value_product(program, move->dst.shape.lengths, move->dst.shape.rank), 0);
}

static void settle(Check *check, Access *writer, Access *other) {
    Program *program = check->request->program;
    Value safe = writer == other
                     ? region_is_one_to_one(&check->prover, &writer->region)
                     : region_misses(&check->prover, &writer->region, &other->region, other->writes);
    if (other->is_table)
        safe = value_or(program, safe, has_no_indices(program, other->move));
    if (value_always(program, safe))
        return;
    if (!can_search(check, writer) || !can_search(check, other)) {
        const char *message = doubt(check, writer, other);
        if (!program_is_const(program, safe, NULL))
            message = arena_printf(check->arena, "with these values of the variables, %s", message);
        program_require(program, safe, writer->region.view->path, message, NULL);
        return;
    }
    writer->suspect = other->suspect = true;
    if (!check->unsettled[0]) {
        check->unsettled[0] = writer;
        check->unsettled[1] = other;
    }
}

void clash_check(Arena *arena, Request *request) {
    Check check = {arena, request, .prover = {request->program, EFFORT_PER_REQUEST}};
    for (const Move *move = request->moves; move < request->moves + request->move_count; move++) {
        if (!move->is_fill)
            add_view(&check, move, &move->src);
        if (move->scale_kind == SCALE_VIEW)
            add_view(&check, move, &move->scale);
        add_view(&check, move, &move->dst);
    }
    for (int i = 0; i < check.count; i++)
        for (int j = 0; j < check.count && check.accesses[i].writes; j++)
            if ((j <= i || !check.accesses[j].writes) &&
                clash_is_possible(&check.accesses[i], &check.accesses[j]))
                settle(&check, &check.accesses[i], &check.accesses[j]);
    if (check.unsettled[0] && !clash_search(arena, request, check.accesses, check.count))
        arena_fail(
            arena, ERROR_INVALID_REQUEST, check.unsettled[0]->region.view->path,
            "%s; past 2^20 indices, use one-to-one transforms over nested strides, and disjoint slices of "
            "one layout",
            doubt(&check, check.unsettled[0], check.unsettled[1]));
}
