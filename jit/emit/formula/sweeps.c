// Each sweep has a range of the blocks. Within it a block takes the case that the launch program has picked,
// if the pointers allow, and else the spare spread, whose tiles the same blocks share out.
#include "jit/emit/formula/sweeps.h"

#include "jit/emit/entry.h"
#include "jit/emit/formula/thread.h"
#include "protocol/base/integers.h"

typedef struct {
    const FormulaPlan *plan;
    EntryPoint entry;
    Library library;
    Needs needs;
} SweepKernel;

static void emit_tile(SweepKernel *kernel, const Spread *spread, const char *tile, bool repeats) {
    Printer *printer = kernel->entry.printer;
    Expr *tiles = spread_tiles(spread);
    if (tiles->high > 1)
        print_line(printer, "const %s tile = %s;",
                   print_type(expr_index(printer->pool, INDEX_TILE, tiles->high)), tile);
    emit_spread(printer, &kernel->library, kernel->plan->chip, spread,
                repeats || entry_strides(&kernel->entry), &kernel->needs);
}

static const char *alignment_test(const SweepKernel *kernel) {
    const Printer *printer = kernel->entry.printer;
    Text test = {.arena = printer->pool->arena};
    for (int i = 0; i < printer->request->buffer_count; i++)
        if (kernel->needs.alignments[i])
            text_printf(&test, "%s(u64)%s %% %d == 0", test.size ? " && " : "", print_buffer(printer, i),
                        kernel->needs.alignments[i]);
    return test.data;
}

// The grid is that of the case that is picked.
static Expr *blocks_of(const FormulaPlan *plan, const SweepPlan *sweep) {
    ExprPool *pool = plan->pool;
    if (!sweep->cases->when)
        return spread_tiles(&sweep->cases->chosen.spread);
    int64_t most = chip_most_blocks(plan->chip, plan->threads) / (2L * plan->count);
    Expr *blocks = expr_min(pool, spread_tiles(&sweep->spare.spread), expr_const(pool, most));
    for (const SweepCase *each = sweep->cases; each < sweep->cases + sweep->case_count; each++)
        blocks = expr_select(pool, each->when, spread_tiles(&each->chosen.spread), blocks);
    return blocks;
}

static void emit_spare(SweepKernel *kernel, const SweepPlan *sweep, const char *first_tile) {
    Printer *printer = kernel->entry.printer;
    Expr *tiles = spread_tiles(&sweep->spare.spread), *blocks = blocks_of(kernel->plan, sweep);
    const char *end = print_expr(printer, tiles), *step = print_expr(printer, blocks);
    Needs aligned = kernel->needs;
    print_line(printer, "// %s", spread_text(&sweep->spare.spread));
    print_line(printer, "#pragma unroll 1");
    print_open(printer, "for (%s next = %s; next < %s; next += %s)",
               print_type(expr_add(printer->pool, tiles, blocks)), first_tile, end, step);
    emit_tile(kernel, &sweep->spare.spread, "next", true);
    print_close(printer);
    kernel->needs.widest_load = aligned.widest_load;
    kernel->needs.widest_store = aligned.widest_store;
}

// What the pointers must be is known only once the code is printed, so that is printed aside. Leaves its
// brace open, and gives whether it has a condition.
static bool emit_case(SweepKernel *kernel, const SweepCase *each, const char *tile, bool is_first) {
    Printer *printer = kernel->entry.printer;
    Text *out = printer->out, code = {.arena = out->arena};
    kernel->needs.alignments = ARENA_NEW(out->arena, int, printer->request->buffer_count);
    printer->out = &code;
    if (is_first)
        print_open(printer, "%s", "");
    else
        print_else(printer, NULL);
    size_t brace = code.size - sizeof "{";
    print_line(printer, "// %s", spread_text(&each->chosen.spread));
    emit_tile(kernel, &each->chosen.spread, tile, false);
    printer->out = out;
    const char *test = alignment_test(kernel);
    if (each->when) // as a number, it comes from the host whole
        test = arena_printf(out->arena, "%s%s%s",
                            print_bits(printer, expr_to_value(printer->pool, each->when), 4),
                            test ? " && " : "", test ? test : "");
    text_printf(out, "%*s%s%s%s", 4 * (printer->depth - 1), "", is_first ? "" : "} else ",
                test ? arena_printf(out->arena, "if (%s) ", test) : "", code.data + brace);
    return test;
}

static void emit_sweep(SweepKernel *kernel, const SweepPlan *sweep, const char *tile) {
    Printer *printer = kernel->entry.printer;
    bool needs_spare = false;
    for (int i = 0; i < sweep->case_count; i++)
        needs_spare = emit_case(kernel, &sweep->cases[i], tile, i == 0);
    if (needs_spare) {
        print_else(printer, NULL);
        emit_spare(kernel, sweep, tile);
    }
    print_close(printer);
}

static void emit_ranges(SweepKernel *kernel) {
    const FormulaPlan *plan = kernel->plan;
    Printer *printer = kernel->entry.printer;
    Arena *arena = plan->pool->arena;
    Expr *first = expr_const(plan->pool, 0);
    for (int i = 0; i < plan->count; i++) {
        Expr *end = expr_add(plan->pool, first, blocks_of(plan, &plan->sweeps[i]));
        const char *condition =
            i + 1 < plan->count ? arena_printf(arena, "block < %s", print_expr(printer, end)) : NULL;
        if (i > 0)
            print_else(printer, condition);
        else if (condition)
            print_open(printer, "if (%s)", condition);
        emit_sweep(kernel, &plan->sweeps[i],
                   expr_is(first, 0) ? "block"
                                     : arena_printf(arena, "block - %s", print_operand(printer, first)));
        first = end;
    }
    if (plan->count > 1)
        print_close(printer);
}

// A reduction leaves its scratch busy, and another sweep's tile may lie in the same place.
static bool sweeps_share_memory(const SweepKernel *kernel) {
    const FormulaPlan *plan = kernel->plan;
    bool stages = false;
    for (const SweepPlan *sweep = plan->sweeps; sweep < plan->sweeps + plan->count; sweep++) {
        stages |= sweep->spare.spread.staged != 0;
        for (int i = 0; i < sweep->case_count; i++)
            stages |= sweep->cases[i].chosen.spread.staged != 0;
    }
    return stages && plan->count > 1 && entry_strides(&kernel->entry);
}

static int resident_blocks(const SweepKernel *kernel) {
    const FormulaPlan *plan = kernel->plan;
    int64_t blocks = plan->count ? plan->chip->shared_per_unit / (kernel->needs.shared_bytes + 1) : 1;
    for (const SweepPlan *sweep = plan->sweeps; sweep < plan->sweeps + plan->count; sweep++)
        for (int i = 0; i < sweep->case_count; i++)
            blocks = min64(blocks, model_least_resident(&sweep->cases[i].chosen.verdict, plan->threads));
    return (int)blocks;
}

JitKernel emit_sweeps(const FormulaPlan *plan) {
    ExprPool *pool = plan->pool;
    Text body = {.arena = pool->arena}, source = {.arena = pool->arena};
    SweepKernel kernel = {.plan = plan,
                          .entry = {entry_printer(pool, plan->request, &body), plan->chip, plan->threads,
                                    expr_const(pool, 0), expr_const(pool, 0)},
                          .library = {.arena = pool->arena}};
    EntryPoint *entry = &kernel.entry;
    for (int index = 0; index < plan->count; index++) {
        const SweepPlan *sweep = &plan->sweeps[index];
        entry->blocks = expr_add(pool, entry->blocks, blocks_of(plan, sweep));
        entry->has_work = expr_max(pool, entry->has_work, sweep_has_work(sweep->sweep));
    }
    print_line(entry->printer, "const i32 thread = thread_index();");
    entry_begin_blocks(entry);
    emit_ranges(&kernel);
    if (sweeps_share_memory(&kernel))
        print_line(entry->printer, "barrier(); // before the block goes on to another sweep");
    entry_end_blocks(entry);

    library_use(&kernel.library, PART_ACCESS);
    library_use(&kernel.library, PART_ARITHMETIC);
    library_emit(&kernel.library, &source);
    entry_signature(entry, resident_blocks(&kernel), &source);
    if (kernel.needs.shared_bytes)
        text_printf(&source, "    WEFT_SHARED(shared, %d);\n", kernel.needs.shared_bytes);
    text_printf(&source, "%s}\n", body.data);
    return (JitKernel){.source = source.data,
                       .plan = plan->text,
                       .launch = entry_launch(entry),
                       .widest_load = kernel.needs.widest_load,
                       .widest_store = kernel.needs.widest_store,
                       .shared_bytes = kernel.needs.shared_bytes};
}
