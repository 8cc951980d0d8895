// The kernel around the phases. Each move has a range of the blocks. Within it a block takes the aligned
// route if the pointers allow, and else the spare one, whose tiles the same blocks share out.
#include "jit/emit/kernel.h"

#include "jit/emit/pair.h"
#include "jit/emit/phase.h"
#include "jit/emit/prelude.h"
#include "jit/schedule/pairs.h"
#include "protocol/base/integers.h"

extern const char DEVICE_ACCESS[], DEVICE_EDGES[];

// The registers that the compiler may use leave room for this many threads on a compute unit.
enum { LEAST_RESIDENT_THREADS = 1024 };

typedef struct {
    const KernelPlan *plan;
    ExprPool *pool;
    Printer *printer;
    Expr *blocks;
    int64_t most_blocks; // in one launch
    bool strides;        // there can be more than that, and then a launch has just so many
    bool needs_edges;
    int shared_bytes;
    int halves; // of a block, each with a tile of its own: 2 for a transpose in place, else 1
} Kernel;

// What blocks share out: tiles, or pairs of them.
static Expr *turns_of(const Route *route) {
    return route->goal.nest->is_mirrored ? pairs_count(&route->plan) : route->tiles;
}

// A spare route with a few more tiles gets blocks for them, which stay idle otherwise. One with many more
// loops.
static bool spare_repeats(const MovePlan *move) {
    return move->spare.cost.geometry.tiles > move->aligned.cost.geometry.tiles * SPARE_TILE_ALLOWANCE;
}

static Expr *blocks_of(ExprPool *pool, const MovePlan *move) {
    Expr *tiles = turns_of(move->aligned.route);
    return move->spare.route && !spare_repeats(move) ? expr_max(pool, tiles, turns_of(move->spare.route))
                                                     : tiles;
}

static void emit_route(Kernel *kernel, const Route *route, const char *tile, bool repeats) {
    Printer *printer = kernel->printer;
    if (kernel->halves > 1)
        tile = emit_pair_tile(printer, route, tile);
    print_index(printer, expr_index(kernel->pool, INDEX_TILE, route->tiles->high), tile);
    if (route->plan.staged) {
        const char *type = emit_element_type(goal_element_size(&route->goal, DST));
        const char *shared = kernel->halves == 1 ? "shared"
                                                 : arena_printf(kernel->pool->arena, "(shared + side * %d)",
                                                                kernel->shared_bytes / 2);
        print_line(printer, "%s *const staged = (%s *)%s;", type, type, shared);
    }
    for (int i = 0; i < route->phase_count; i++) {
        kernel->needs_edges |= emit_phase(printer, route, &route->phases[i]);
        if (route->phases[i].writes_shared && !route->phases[i + 1].writes_shared)
            print_line(printer, "barrier();");
    }
    if (route->plan.staged && repeats)
        print_line(printer, "barrier(); // before the next tile replaces this one");
    print_settle(printer, INDEX_TILE);
}

static const char *alignment_test(const Kernel *kernel, const Route *route) {
    Text test = {.arena = kernel->pool->arena};
    FOR_EACH_OPERAND (operand, route->goal.nest) {
        const View *view = route->goal.nest->operands[operand].view;
        if (route_alignment(route, operand))
            text_printf(&test, "%s(u64)%s %% %d == 0", test.size ? " && " : "",
                        print_buffer(kernel->printer, view->buffer), route_alignment(route, operand));
    }
    return test.data;
}

static void emit_spare_route(Kernel *kernel, const MovePlan *move, const char *first_tile) {
    Printer *printer = kernel->printer;
    const Route *route = move->spare.route;
    print_line(printer, "// %s", plan_text(&route->plan));
    FOR_EACH_OPERAND (operand, route->goal.nest) {
        const View *view = route->goal.nest->operands[operand].view;
        Expr *skew = goal_skew(&route->goal, operand);
        if (view && !expr_is(skew, 0)) {
            print_index(printer, skew,
                        arena_printf(kernel->pool->arena, "skew<%d>(%s)", (int)skew->high + 1,
                                     print_buffer(printer, view->buffer)));
            kernel->needs_edges = true;
        }
    }
    Expr *blocks = blocks_of(kernel->pool, move);
    const char *tiles = print_expr(printer, turns_of(route));
    bool repeats = spare_repeats(move);
    if (repeats) {
        print_line(printer, "#pragma unroll 1");
        print_open(printer, "for (%s turn = %s; turn < %s; turn += %s)",
                   print_type(expr_add(kernel->pool, route->tiles, blocks)), first_tile, tiles,
                   print_expr(printer, blocks));
    } else {
        print_open(printer, "if (%s < %s)", first_tile, tiles);
    }
    emit_route(kernel, route, repeats ? "turn" : first_tile, repeats || kernel->strides);
    print_close(printer);
    print_settle(printer, INDEX_DST_SKEW);
    print_settle(printer, INDEX_SRC_SKEW);
}

static void emit_move(Kernel *kernel, const MovePlan *move, Expr *first_block) {
    Printer *printer = kernel->printer;
    const Route *route = move->aligned.route;
    const char *tile = expr_is(first_block, 0) ? "block"
                                               : arena_printf(kernel->pool->arena, "block - %s",
                                                              print_operand(printer, first_block));
    if (move->spare.route)
        print_open(printer, "if (%s)", alignment_test(kernel, route));
    bool has_idle_blocks = blocks_of(kernel->pool, move) != turns_of(route);
    if (has_idle_blocks)
        print_open(printer, "if (%s < %s)", tile, print_expr(printer, turns_of(route)));
    print_line(printer, "// %s", plan_text(&route->plan));
    emit_route(kernel, route, tile, kernel->strides);
    if (has_idle_blocks)
        print_close(printer);
    if (move->spare.route) {
        print_else(printer, NULL);
        emit_spare_route(kernel, move, tile);
        print_close(printer);
    }
}

static void emit_moves(Kernel *kernel) {
    Printer *printer = kernel->printer;
    const KernelPlan *plan = kernel->plan;
    Expr *first = expr_const(kernel->pool, 0);
    for (int i = 0; i < plan->count; i++) {
        Expr *end = expr_add(kernel->pool, first, blocks_of(kernel->pool, &plan->moves[i]));
        const char *condition =
            i + 1 < plan->count ? arena_printf(kernel->pool->arena, "block < %s", print_expr(printer, end))
                                : NULL;
        if (i > 0)
            print_else(printer, condition);
        else if (condition)
            print_open(printer, "if (%s)", condition);
        emit_move(kernel, &plan->moves[i], first);
        first = end;
    }
    if (plan->count > 1)
        print_close(printer);
}

static void emit_body(Kernel *kernel) {
    Printer *printer = kernel->printer;
    if (kernel->shared_bytes)
        print_line(printer, "WEFT_SHARED(shared, %d);", kernel->shared_bytes);
    if (kernel->halves > 1)
        emit_pair_threads(printer, kernel->plan->threads);
    else
        print_line(printer, "const i32 thread = thread_index();");
    if (kernel->strides)
        print_open(printer, "for (%s block = block_index(); block < %s; block += %lld)",
                   print_type(expr_times(kernel->pool, kernel->blocks, 2)),
                   print_expr(printer, kernel->blocks), (long long)kernel->most_blocks);
    else
        print_line(printer, "const i32 block = block_index();");
    emit_moves(kernel);
    if (kernel->strides)
        print_close(printer);
}

static void emit_signature(const Kernel *kernel, Text *out) {
    const Printer *printer = kernel->printer;
    const Request *request = kernel->plan->request;
    int threads = kernel->plan->threads * kernel->halves,
        most_blocks = kernel->plan->chip->shared_per_unit / (kernel->shared_bytes + 1);
    text_printf(out, "\nWEFT_KERNEL(%d, %d) weft_move(", threads,
                (int)min64(LEAST_RESIDENT_THREADS / threads, most_blocks));
    for (int i = 0; i < request->buffer_count; i++) {
        const Buffer *buffer = &request->buffers[i];
        const char *type = emit_element_type(DTYPES[buffer->dtype].size);
        text_printf(out, "%s%s%s *%s%s",
                    i == 0  ? ""
                    : i % 3 ? ", "
                            : ",\n        ",
                    buffer->written ? "" : "const ", type,
                    buffer->read && buffer->written ? "" : "__restrict__ ", print_buffer(printer, i));
    }
    for (int i = 0; i < printer->scalar_count; i++)
        text_printf(out, "%si%d s%d", i % 10 ? ", " : ",\n        ", 8 * printer->scalars[i].size, i);
    text_printf(out, ") {\n");
}

// 0 if no move has anything to write. Then nothing is launched, and pointers may be null.
static Expr *has_work(const KernelPlan *plan) {
    ExprPool *pool = plan->pool;
    Expr *any = expr_const(pool, 0), *one = expr_const(pool, 1);
    for (const MovePlan *move = plan->moves; move < plan->moves + plan->count; move++) {
        const Nest *nest = move->goal.nest;
        Expr *size = expr_min(pool, nest_run_length(nest, DST, nest->rank),
                              expr_from_value(pool, nest->operands[DST].view->extent));
        any = expr_max(pool, any, expr_min(pool, size, one));
    }
    return any;
}

JitKernel emit_kernel(const KernelPlan *plan) {
    ExprPool *pool = plan->pool;
    Request *request = plan->request;
    Text body = {.arena = pool->arena}, source = {.arena = pool->arena};
    Printer *printer = ARENA_NEW(pool->arena, Printer, 1);
    *printer = (Printer){.pool = pool,
                         .request = request,
                         .style = STYLE_KERNEL,
                         .out = &body,
                         .depth = 1,
                         .scopes = {0, 1},
                         .scope_count = 1};
    Kernel kernel = {.plan = plan, .pool = pool, .printer = printer, .blocks = expr_const(pool, 0)};
    JitKernel result = {.plan = plan->text};
    for (const MovePlan *move = plan->moves; move < plan->moves + plan->count; move++) {
        const Route *route = move->aligned.route;
        kernel.blocks = expr_add(pool, kernel.blocks, blocks_of(pool, move));
        kernel.shared_bytes =
            (int)max64(kernel.shared_bytes,
                       max64(route->shared_bytes, move->spare.route ? move->spare.route->shared_bytes : 0));
        result.widest_load = (int)max64(result.widest_load, route_widest(route, SRC));
        result.widest_store = (int)max64(result.widest_store, route_widest(route, DST));
    }
    kernel.halves = plan->count && plan->moves->goal.nest->is_mirrored ? 2 : 1;
    if (kernel.halves > 1)
        kernel.shared_bytes = 2 * (int)round_up(kernel.shared_bytes, VECTOR_BYTES);
    int threads = plan->threads * kernel.halves;
    kernel.most_blocks = min64(plan->chip->max_threads / threads, INT32_MAX);
    kernel.strides = kernel.blocks->high > kernel.most_blocks;
    emit_body(&kernel);
    ARENA_ASSERT(pool->arena, printer->depth == 1);

    emit_prelude(&source, request);
    text_printf(&source, "\n%s%s%s", DEVICE_ACCESS, kernel.needs_edges ? "\n" : "",
                kernel.needs_edges ? DEVICE_EDGES : "");
    emit_signature(&kernel, &source);
    text_printf(&source, "%s}\n", body.data);
    result.source = source.data;
    result.shared_bytes = kernel.shared_bytes;
    result.launch =
        (Launch){.entry = "weft_move",
                 .program = request->program,
                 .buffer_count = request->buffer_count,
                 .buffers = request->buffers,
                 .scalar_count = printer->scalar_count,
                 .scalars = printer->scalars,
                 .block = threads,
                 .grid = expr_to_value(pool, expr_min(pool, kernel.blocks,
                                                      expr_times(pool, has_work(plan), kernel.most_blocks)))};
    return result;
}
