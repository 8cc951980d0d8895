#include "client/layout.h"

#include "client/status.h"
#include "protocol/program/run.h"
#include "protocol/request/facts.h"
#include "protocol/request/graph.h"
#include "protocol/request/locate.h"
#include "protocol/request/parse.h"
#include "protocol/request/traits.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static_assert((int)WEFT_MAX_RANK == (int)MAX_RANK, "weft.h repeats the limit");
static_assert((int)WEFT_PART_ALIGNMENT == (int)PART_ALIGNMENT, "weft.h repeats the alignment");

static void list_view(weft_layout *layout, const View *view) {
    Program *program = layout->request.program;
    layout->views[layout->view_count] = view;
    layout->view_infos[layout->view_count++] = (weft_view_info){
        view->path,
        view->buffer,
        view->shape.rank,
        DTYPES[view->dtype].name,
        view_is_linear(program, view),
        view_is_valid_everywhere(program, view),
        view_has_variables(program, view),
        view->memory.rank - view->has_parts > 1 && !view->has_strides && !view->states_order};
}

// A program sorts its variables by name, but callers count them as they declared them.
static void describe_variables(weft_layout *layout, json_t *declarations) {
    const Program *program = layout->request.program;
    layout->variables = ARENA_NEW(&layout->arena, weft_variable_info, program->variable_count);
    layout->sorted = ARENA_NEW(&layout->arena, int, program->variable_count);
    int count = 0;
    for (void *at = json_object_iter(declarations); at; at = json_object_iter_next(declarations, at))
        for (int i = 0; i < program->variable_count; i++) {
            const Variable *variable = &program->variables[i];
            if (strcmp(variable->name, json_object_iter_key(at)) != 0)
                continue;
            layout->sorted[count] = i;
            layout->variables[count++] = (weft_variable_info){variable->name, variable->min, variable->max,
                                                              variable->multiple, variable->is_float};
        }
}

typedef struct {
    weft_layout *layout;
    json_t *json;
} Parse;

static void describe_parts(void *context) {
    const Parse *parse = context;
    weft_layout *layout = parse->layout;
    const Request *request = &layout->request;
    layout->buffers = ARENA_NEW(&layout->arena, weft_buffer_info, request->buffer_count);
    for (int i = 0; i < request->buffer_count; i++) {
        const Buffer *buffer = &request->buffers[i];
        const DtypeInfo *type = &DTYPES[buffer->dtype];
        layout->buffers[i] = (weft_buffer_info){
            buffer->name,    type->name,       type->size, buffer_alignment(buffer), buffer->read,
            buffer->written, buffer->is_table, type->bits, buffer->is_record,        buffer->has_parts};
    }
    describe_variables(layout, json_object_get(parse->json, "vars"));
    int count = 0;
    for (int i = 0; i < request->move_count; i++)
        count += request->moves[i].graph->view_count;
    layout->views = ARENA_NEW(&layout->arena, const View *, count);
    layout->view_infos = ARENA_NEW(&layout->arena, weft_view_info, count);
    for (const Move *move = request->moves; move < request->moves + request->move_count; move++)
        for (int i = 0; i < move->graph->view_count; i++)
            list_view(layout, &move->graph->views[i].view);
}

bool layout_parse(const char *json, weft_layout **result, Error *error) {
    *result = NULL;
    if (!status_require(json, "json", error))
        return false;
    weft_layout *layout = calloc(1, sizeof *layout);
    if (!layout)
        return status_no_memory(error);
    Parse parse = {.layout = layout};
    bool ok = request_load_json(json, strlen(json), &parse.json, error) &&
              request_from_json(&layout->arena, parse.json, &layout->request, error) &&
              arena_run(&layout->arena, describe_parts, &parse, error);
    json_decref(parse.json);
    if (ok)
        *result = layout;
    else
        weft_layout_free(layout);
    return ok;
}

weft_status weft_layout_parse(const char *json, weft_layout **layout, weft_error *error) {
    Error inner;
    bool ok = status_require(layout, "layout", &inner) && layout_parse(json, layout, &inner);
    return ok ? WEFT_OK : status_export(&inner, error);
}

void weft_layout_free(weft_layout *layout) {
    if (layout)
        arena_free(&layout->arena);
    free(layout);
}

int weft_buffer_count(const weft_layout *layout) {
    return layout ? layout->request.buffer_count : 0;
}

int weft_variable_count(const weft_layout *layout) {
    return layout ? layout->request.program->variable_count : 0;
}

int weft_view_count(const weft_layout *layout) {
    return layout ? layout->view_count : 0;
}

const weft_buffer_info *weft_buffer_at(const weft_layout *layout, int buffer) {
    return buffer >= 0 && buffer < weft_buffer_count(layout) ? &layout->buffers[buffer] : NULL;
}

const weft_variable_info *weft_variable_at(const weft_layout *layout, int variable) {
    return variable >= 0 && variable < weft_variable_count(layout) ? &layout->variables[variable] : NULL;
}

const weft_view_info *weft_view_at(const weft_layout *layout, int view) {
    return view >= 0 && view < weft_view_count(layout) ? &layout->view_infos[view] : NULL;
}

int weft_buffer_find(const weft_layout *layout, const char *name) {
    for (int i = 0; name && i < weft_buffer_count(layout); i++)
        if (strcmp(layout->buffers[i].name, name) == 0)
            return i;
    return -1;
}

int weft_variable_find(const weft_layout *layout, const char *name) {
    for (int i = 0; name && i < weft_variable_count(layout); i++)
        if (strcmp(layout->variables[i].name, name) == 0)
            return i;
    return -1;
}

int weft_view_find(const weft_layout *layout, const char *path) {
    for (int i = 0; path && i < weft_view_count(layout); i++)
        if (strcmp(layout->view_infos[i].path, path) == 0)
            return i;
    return -1;
}

bool layout_check_values(const weft_layout *layout, const weft_value *values, size_t count, Error *error) {
    int expected = layout->request.program->variable_count;
    if (count != (size_t)expected)
        return fail(error, ERROR_INVALID_ARGUMENT, "vars", "%zu values were given for %d variables", count,
                    expected);
    return count == 0 || status_require(values, "values", error);
}

bool layout_check_buffer(const weft_buffer_info *info, const weft_buffer *given, int64_t bytes,
                         Error *error) {
    if (bytes == 0)
        return true;
    if (!given->data)
        return fail(error, ERROR_INVALID_ARGUMENT, info->name, "the buffer's pointer is NULL");
    if ((uintptr_t)given->data & (uintptr_t)(info->alignment - 1))
        return fail(error, ERROR_INVALID_ARGUMENT, info->name, "%p is not aligned to %d bytes, as %s must be",
                    given->data, info->alignment, info->has_parts ? "an array of addresses" : info->dtype);
    if (given->bytes < (uint64_t)bytes)
        return fail(error, ERROR_INVALID_ARGUMENT, info->name, "the buffer has %zu bytes, but needs %" PRId64,
                    given->bytes, bytes);
    return true;
}

bool layout_evaluate(const weft_layout *layout, const weft_value *values, size_t count, int64_t **results,
                     Error *error) {
    const Program *program = layout->request.program;
    *results = NULL;
    if (!layout_check_values(layout, values, count, error))
        return false;
    int64_t bits[MAX_VARIABLES];
    for (size_t i = 0; i < count; i++)
        bits[layout->sorted[i]] = values[i].i;
    *results = malloc(((size_t)program->instr_count + 1) * sizeof **results);
    if (!*results)
        return status_no_memory(error);
    if (program_run(program, bits, *results, error))
        return true;
    free(*results);
    *results = NULL;
    return false;
}

static bool check_number(const char *kind, int number, int count, Error *error) {
    if (number >= 0 && number < count)
        return true;
    fail(error, ERROR_INVALID_ARGUMENT, NULL, "there is no %s %d: the request has %d", kind, number, count);
    return false;
}

weft_status weft_buffer_bytes(const weft_layout *layout, int buffer, const weft_value *values,
                              size_t value_count, size_t *bytes, weft_error *error) {
    Error inner;
    int64_t *results;
    if (!status_require(layout, "layout", &inner) || !status_require(bytes, "bytes", &inner) ||
        !check_number("buffer", buffer, layout->request.buffer_count, &inner) ||
        !layout_evaluate(layout, values, value_count, &results, &inner))
        return status_export(&inner, error);
    *bytes = (size_t)results[layout->request.buffers[buffer].bytes];
    free(results);
    return WEFT_OK;
}

weft_status weft_buffer_parts(const weft_layout *layout, int buffer, const weft_value *values,
                              size_t value_count, size_t *parts, size_t *part_bytes, weft_error *error) {
    Error inner;
    int64_t *results;
    if (!status_require(layout, "layout", &inner) || !status_require(parts, "parts", &inner) ||
        !status_require(part_bytes, "part_bytes", &inner) ||
        !check_number("buffer", buffer, layout->request.buffer_count, &inner))
        return status_export(&inner, error);
    const Buffer *about = &layout->request.buffers[buffer];
    if (!about->has_parts) {
        fail(&inner, ERROR_INVALID_ARGUMENT, about->name, "the buffer has no parts");
        return status_export(&inner, error);
    }
    if (!layout_evaluate(layout, values, value_count, &results, &inner))
        return status_export(&inner, error);
    *parts = (size_t)results[about->parts];
    *part_bytes = (size_t)results[about->part_bytes];
    free(results);
    return WEFT_OK;
}

// What the queries of a view start with. `row` is the caller's array with an entry for each dimension.
static bool check_view(const weft_layout *layout, int view, const int64_t *row, const char *name,
                       Error *error) {
    return status_require(layout, "layout", error) && check_number("view", view, layout->view_count, error) &&
           (layout->views[view]->shape.rank == 0 || status_require(row, name, error));
}

weft_status weft_view_shape(const weft_layout *layout, int view, const weft_value *values, size_t value_count,
                            int64_t *shape, weft_error *error) {
    Error inner;
    int64_t *results;
    if (!check_view(layout, view, shape, "shape", &inner) ||
        !layout_evaluate(layout, values, value_count, &results, &inner))
        return status_export(&inner, error);
    for (int dim = 0; dim < layout->views[view]->shape.rank; dim++)
        shape[dim] = results[layout->views[view]->shape.lengths[dim]];
    free(results);
    return WEFT_OK;
}

static bool locate(const weft_layout *layout, const View *view, const int64_t *results,
                   const weft_buffer *tables, const int64_t *index, int64_t *part, int64_t *element,
                   Error *error) {
    for (int dim = 0; dim < view->shape.rank; dim++)
        if (index[dim] < 0 || index[dim] >= results[view->shape.lengths[dim]])
            return fail(error, ERROR_INVALID_ARGUMENT, view->path,
                        "index %" PRId64 " is outside dimension %d, of length %" PRId64, index[dim], dim,
                        results[view->shape.lengths[dim]]);
    const void *pointers[MAX_BUFFERS] = {0};
    for (const Transform *step = view->chain; step < view->chain + view->transform_count; step++) {
        if (step->op != OP_GATHER)
            continue;
        int table = step->gather.table;
        if (!status_require(tables, "tables", error) ||
            !layout_check_buffer(&layout->buffers[table], &tables[table],
                                 results[layout->request.buffers[table].bytes], error))
            return false;
        pointers[table] = tables[table].data;
    }
    if (!view_locate_part(&layout->request, view, results, pointers, index, part, element))
        *part = *element = -1;
    return true;
}

weft_status weft_view_locate_part(const weft_layout *layout, int view, const weft_value *values,
                                  size_t value_count, const weft_buffer *tables, const int64_t *index,
                                  int64_t *part, int64_t *element, weft_error *error) {
    Error inner;
    int64_t *results = NULL;
    bool ok = check_view(layout, view, index, "index", &inner) && status_require(part, "part", &inner) &&
              status_require(element, "element", &inner) &&
              layout_evaluate(layout, values, value_count, &results, &inner) &&
              locate(layout, layout->views[view], results, tables, index, part, element, &inner);
    free(results);
    return ok ? WEFT_OK : status_export(&inner, error);
}

weft_status weft_view_locate(const weft_layout *layout, int view, const weft_value *values,
                             size_t value_count, const weft_buffer *tables, const int64_t *index,
                             int64_t *element, weft_error *error) {
    int64_t part;
    return weft_view_locate_part(layout, view, values, value_count, tables, index, &part, element, error);
}
