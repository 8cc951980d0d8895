// `weft source --index-function`. device/index.hip tells the reader what the functions take and return.
#include "jit/emit/explain.h"

#include "jit/emit/print.h"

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
    static const char *const ROLES[] = {"src", "scale", "dst"};
    ExprPool pool;
    expr_pool_init(&pool, arena, request->program);
    Text text = {.arena = arena};
    Printer printer = {.pool = &pool, .request = request, .style = STYLE_FUNCTION, .out = &text};
    text_printf(&text, "%s", DEVICE_INDEX);
    for (int i = 0; i < request->move_count; i++)
        for (Side side = 0; side < SIDE_COUNT; side++) {
            const View *view = move_view(&request->moves[i], side);
            const char *prefix = request->move_count > 1 ? arena_printf(arena, "move%d_", i) : "";
            if (view)
                print_function(&printer, view, arena_printf(arena, "weft_%s%s_index", prefix, ROLES[side]));
        }
    return text.data;
}
