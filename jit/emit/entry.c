#include "jit/emit/entry.h"

#include "protocol/base/integers.h"

Printer *entry_printer(ExprPool *pool, const Request *request, Text *body) {
    Printer *printer = ARENA_NEW(pool->arena, Printer, 1);
    *printer = (Printer){.pool = pool,
                         .request = request,
                         .style = STYLE_KERNEL,
                         .out = body,
                         .depth = 1,
                         .scopes = {0, 1},
                         .scope_count = 1};
    return printer;
}

static int64_t most_blocks(const EntryPoint *entry) {
    return min64(entry->chip->max_threads / entry->threads, INT32_MAX);
}

bool entry_strides(const EntryPoint *entry) {
    return entry->blocks->high > most_blocks(entry);
}

void entry_begin_blocks(const EntryPoint *entry) {
    Printer *printer = entry->printer;
    if (entry_strides(entry))
        print_open(printer, "for (%s block = block_index(); block < %s; block += %lld)",
                   print_type(expr_times(printer->pool, entry->blocks, 2)),
                   print_expr(printer, entry->blocks), (long long)most_blocks(entry));
    else
        print_line(printer, "const i32 block = block_index();");
}

void entry_end_blocks(const EntryPoint *entry) {
    if (entry_strides(entry))
        print_close(entry->printer);
    ARENA_ASSERT(entry->printer->pool->arena, entry->printer->depth == 1);
}

// The parameters once more, in their order, so that the struct lies as they do.
static void declare_arguments(const Printer *printer, Text *out) {
    text_printf(out, "    struct Arguments { const void *buffers[%d];", printer->request->buffer_count);
    for (int i = 0; i < printer->scalar_count; i++)
        text_printf(out, "%si%d s%d;", i % 10 ? " " : "\n        ", 8 * printer->scalars[i].size, i);
    text_printf(out, " };\n    WEFT_ARGUMENTS(");
    for (int i = 0; i < printer->scalar_count; i++)
        text_printf(out, "%ss%d", i == 0 ? "" : i % 20 ? ", " : ",\n        ", i);
    text_printf(out, ");\n");
}

void entry_signature(const EntryPoint *entry, int resident, Text *out) {
    const Printer *printer = entry->printer;
    const Request *request = printer->request;
    text_printf(out, "WEFT_KERNEL(%d, %d) weft_move(", entry->threads, resident);
    for (int i = 0; i < request->buffer_count; i++) {
        const Buffer *buffer = &request->buffers[i];
        const char *separator = i % 3 ? ", " : ",\n        ";
        bool is_written = buffer->written && !buffer->has_parts;
        text_printf(out, "%s%su%d *%s%s", i ? separator : "", is_written ? "" : "const ",
                    8 * (buffer->has_parts ? ADDRESS_BYTES : DTYPES[buffer->dtype].size),
                    buffer->read && is_written ? "" : "__restrict__ ", print_buffer(printer, i));
    }
    for (int i = 0; i < printer->scalar_count; i++)
        text_printf(out, "%si%d s%d", i % 10 ? ", " : ",\n        ", 8 * printer->scalars[i].size, i);
    text_printf(out, ") {\n");
    if (printer->has_reread)
        declare_arguments(printer, out);
}

Launch entry_launch(const EntryPoint *entry) {
    const Printer *printer = entry->printer;
    const Request *request = printer->request;
    ExprPool *pool = printer->pool;
    Expr *grid = expr_min(pool, entry->blocks, expr_times(pool, entry->has_work, most_blocks(entry)));
    return (Launch){.entry = "weft_move",
                    .program = request->program,
                    .buffer_count = request->buffer_count,
                    .buffers = request->buffers,
                    .scalar_count = printer->scalar_count,
                    .scalars = printer->scalars,
                    .block = entry->threads,
                    .grid = expr_to_value(pool, grid)};
}
