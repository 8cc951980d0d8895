// `weft source --index-function`. device/index.hip tells the reader what the functions take and return.
#include "jit/emit/index_function.h"

#include "jit/emit/print.h"
#include "jit/nest/lower.h"
#include "protocol/request/graph.h"

extern const char DEVICE_INDEX[];

static void print_function(Printer *printer, const View *view, const char *name) {
    ExprPool *pool = printer->pool;
    const Request *request = printer->request;
    Access access = lower_view(pool, view);
    bool reads[MAX_BUFFERS] = {0};
    for (int i = 0; i < view->transform_count; i++)
        if (view->chain[i].op == OP_GATHER)
            reads[view->chain[i].gather.table] = true;

    Text parameters = {.arena = pool->arena};
    for (int dim = 0; dim < view->shape.rank; dim++)
        text_printf(&parameters, "long long i%d, ", dim);
    for (int i = 0; i < pool->program->variable_count; i++)
        if (!pool->program->variables[i].is_float)
            text_printf(&parameters, "long long v%d, ", i);
    for (int i = 0; i < request->buffer_count; i++)
        if (reads[i])
            text_printf(&parameters, "const %s *%s, ",
                        request->buffers[i].dtype == DTYPE_I32 ? "int" : "long long",
                        print_buffer(printer, i));
    text_printf(&parameters, "long long *offset");

    print_line(printer, "%s", "");
    print_open(printer, "WEFT_INDEX_FUNCTION int %s(%s)", name, parameters.data);
    print_expect(printer, access.offset);
    print_expect(printer, access.valid);
    print_line(printer, "*offset = %s;", print_expr(printer, access.offset));
    print_line(printer, "return %s;", print_expr(printer, access.valid));
    print_close(printer);
}

const char *index_functions(Arena *arena, Request *request) {

    ExprPool pool;
    expr_pool_init(&pool, arena, request->program);
    Text text = {.arena = arena};
    Printer printer = {.pool = &pool, .request = request, .style = STYLE_FUNCTION, .out = &text};
    text_printf(&text, "%s", DEVICE_INDEX);
    for (int i = 0; i < request->move_count; i++)
        for (int k = 0; k < request->moves[i].graph->view_count; k++) {
            const GraphView *view = &request->moves[i].graph->views[k];
            const char *prefix = request->move_count > 1 ? arena_printf(arena, "move%d_", i) : "";
            // The names of a formula's views are the user's, and no such name reaches source.
            const char *role = request->moves[i].is_formula ? arena_printf(arena, "view%d", k) : view->name;
            print_function(&printer, &view->view, arena_printf(arena, "weft_%s%s_index", prefix, role));
        }
    return text.data;
}
