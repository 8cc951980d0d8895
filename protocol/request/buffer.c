#include "protocol/request/buffer.h"

#include "protocol/base/spelling.h"

#include <string.h>

static Value bytes_of(Program *program, Value elements, Dtype dtype) {
    if (!dtype_is_packed(dtype))
        return value_times(program, elements, DTYPES[dtype].size);
    int in_a_byte = 8 / DTYPES[dtype].bits;
    return value_div(program, value_plus(program, elements, in_a_byte - 1),
                     program_const(program, in_a_byte));
}

// The buffer with the name of `first`, or else a copy of `first` that is added to the request.
static Buffer *find_or_add(Request *request, const Field *field, Buffer first) {
    for (int i = 0; i < request->buffer_count; i++)
        if (strcmp(request->buffers[i].name, first.name) == 0)
            return &request->buffers[i];
    if (request->buffer_count == MAX_BUFFERS)
        field_fail(field, "\"%s\" is past the limit of %d buffers", spelling_show(first.name).text,
                   MAX_BUFFERS);
    first.name = arena_copy(request->program->arena, first.name, strlen(first.name) + 1, 1);
    Buffer *buffer = ARENA_PUSH(request->program->arena, request->buffers, request->buffer_count);
    *buffer = first;
    return buffer;
}

static bool is_wider(Dtype a, Dtype b) {
    if (DTYPES[a].alignment != DTYPES[b].alignment)
        return DTYPES[a].alignment > DTYPES[b].alignment;
    return DTYPES[a].bits > DTYPES[b].bits;
}

static void agree_on_type(Buffer *buffer, const Field *field, Dtype dtype) {
    if (buffer->is_table && (buffer->dtype != dtype || buffer->is_record))
        field_fail(field, "is %s, but an earlier use of the buffer \"%s\" has %s%s, and a table is no record",
                   DTYPES[dtype].name, spelling_show(buffer->name).text,
                   buffer->is_record ? "several types" : "the type ",
                   buffer->is_record ? "" : DTYPES[buffer->dtype].name);
    buffer->is_record |= buffer->dtype != dtype;
    if (is_wider(dtype, buffer->dtype))
        buffer->dtype = dtype;
}

int buffer_for_view(Request *request, const Field *field, const char *name, const View *view) {
    Program *program = request->program;
    Field dtype = field_member(field, "dtype"), parts = field_member(field, "parts");
    Value bytes = bytes_of(program, view->extent, view->dtype);
    Buffer first = {name, view->dtype, .has_parts = view->has_parts, .bytes = bytes};
    if (view->has_parts) {
        first.parts = view->memory.lengths[0];
        first.part_bytes = bytes;
        first.bytes = value_times(program, first.parts, ADDRESS_BYTES);
    }
    Buffer *buffer = find_or_add(request, field, first);
    agree_on_type(buffer, &dtype, view->dtype);
    if (buffer->has_parts != view->has_parts)
        field_fail(&parts, "an earlier use of the buffer \"%s\" has %s, and all must agree",
                   spelling_show(name).text, buffer->has_parts ? "parts" : "no parts");
    if (view->has_parts) {
        field_require(
            &parts, value_eq(program, first.parts, buffer->parts), (Value[]){first.parts, buffer->parts},
            "is {}, but an earlier view of the buffer \"%s\" has {} parts", spelling_show(name).text);
        buffer->part_bytes = value_max(program, buffer->part_bytes, bytes);
    } else {
        buffer->bytes = value_max(program, buffer->bytes, bytes);
    }
    return (int)(buffer - request->buffers);
}

int buffer_for_table(Request *request, const Field *field, const char *name, Dtype dtype, Value length) {
    Value bytes = bytes_of(request->program, length, dtype);
    Buffer *buffer = find_or_add(request, field->parent, (Buffer){name, dtype, .bytes = bytes});
    if (buffer->has_parts)
        field_fail(field->parent, "the buffer \"%s\" has parts, so it cannot be a table",
                   spelling_show(name).text);
    buffer->read = buffer->is_table = true;
    agree_on_type(buffer, field, dtype);
    buffer->bytes = value_max(request->program, buffer->bytes, bytes);
    return (int)(buffer - request->buffers);
}
