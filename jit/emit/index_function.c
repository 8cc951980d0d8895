// `weft source --index-function`. device/index.hip tells the reader what the functions take and return.
#include "jit/emit/index_function.h"

#include "jit/emit/coordinate.h"
#include "protocol/request/graph.h"

extern const char DEVICE_INDEX[], DEVICE_COORDINATE[];

static Parameters parameters_of(const Printer *printer, const View *view) {
    const Request *request = printer->request;
    Parameters list = {0};
    for (int i = 0; i < request->program->variable_count; i++)
        if (!request->program->variables[i].is_float) {
            list.types[list.count] = "long long ";
            list.names[list.count++] = arena_printf(printer->pool->arena, "v%d", i);
        }
    list.first_table = list.count;
    bool reads[MAX_BUFFERS] = {0};
    for (int i = 0; i < view->transform_count; i++)
        if (view->chain[i].op == OP_GATHER)
            reads[view->chain[i].gather.table] = true;
    for (int i = 0; i < request->buffer_count; i++)
        if (reads[i]) {
            list.types[list.count] =
                request->buffers[i].dtype == DTYPE_I32 ? "const int *" : "const long long *";
            list.names[list.count++] = print_buffer(printer, i);
        }
    return list;
}

static void print_functions(Printer *printer, const View *view, const char *stem) {
    Access access = lower_view(printer->pool, view);
    Parameters parameters = parameters_of(printer, view);
    Text list = {.arena = printer->pool->arena};
    for (int dim = 0; dim < view->shape.rank; dim++)
        text_printf(&list, "long long i%d, ", dim);
    for (int i = 0; i < parameters.count; i++)
        text_printf(&list, "%s%s, ", parameters.types[i], parameters.names[i]);
    text_printf(&list, "long long *offset");

    print_line(printer, "%s", "");
    print_open(printer, "WEFT_INDEX_FUNCTION int %s_index(%s)", stem, list.data);
    emit_waiver(printer, &parameters, view->shape.rank);
    print_expect(printer, access.offset);
    print_expect(printer, access.valid);
    print_line(printer, "*offset = %s;", print_expr(printer, access.offset));
    print_line(printer, "return %s;", print_expr(printer, access.valid));
    print_close(printer);
    emit_coordinate(printer, stem, view, access, &parameters);
}

const char *index_functions(Arena *arena, Request *request) {
    ExprPool pool;
    expr_pool_init(&pool, arena, request->program);
    Text text = {.arena = arena};
    Printer printer = {.pool = &pool, .request = request, .style = STYLE_FUNCTION, .out = &text};
    text_printf(&text, "%s%s", DEVICE_INDEX, DEVICE_COORDINATE);
    for (int i = 0; i < request->move_count; i++)
        for (int k = 0; k < request->moves[i].graph->view_count; k++) {
            const GraphView *view = &request->moves[i].graph->views[k];
            const char *prefix = request->move_count > 1 ? arena_printf(arena, "move%d_", i) : "";
            // The names of a formula's views are the user's, and no such name reaches source.
            const char *role = request->moves[i].is_formula ? arena_printf(arena, "view%d", k) : view->name;
            print_functions(&printer, &view->view, arena_printf(arena, "weft_%s%s", prefix, role));
        }
    return text.data;
}
