// The builder calls: a thin layer over a JSON tree. It knows no field of a request, so the parser stays the
// only judge of one. The first failure sticks, so that callers check once.
#include "client/status.h"
#include "protocol/base/json_text.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct weft_node {
    weft_request *request;
    json_t *object; // a reference of its own, so that the node outlives being replaced in the tree
    weft_node *next;
};

struct weft_request {
    weft_node *nodes, *root;
    char *text;
    Error error;
};

static void note_failure(weft_request *request, ErrorCode code, const char *field, const char *message) {
    if (!request->error.code)
        fail(&request->error, code, field, "%s", message);
}

static void note_no_memory(weft_request *request) {
    note_failure(request, ERROR_OUT_OF_MEMORY, NULL, "out of memory");
}

static weft_node *node_for(weft_request *request, json_t *object) {
    weft_node *node = object ? malloc(sizeof *node) : NULL;
    if (!node) {
        note_no_memory(request);
        return NULL;
    }
    *node = (weft_node){request, json_incref(object), request->nodes};
    return request->nodes = node;
}

static bool is_usable(weft_node *node, const char *field) {
    if (node && !field)
        note_failure(node->request, ERROR_INVALID_ARGUMENT, NULL, "a field's name is NULL");
    return node && field && !node->request->error.code;
}

// Like append(), it takes over `value`, which is NULL if memory ran out. Text that is not UTF-8 is let in, to
// be refused when the request is written out.
static bool set(weft_node *node, const char *field, json_t *value) {
    if (!is_usable(node, field)) {
        json_decref(value);
        return false;
    }
    if (json_object_set_new_nocheck(node->object, field, value) == 0)
        return true;
    note_no_memory(node->request);
    return false;
}

// The object or list in `field`, made if need be.
static json_t *container(weft_node *node, const char *field, json_type type) {
    if (!is_usable(node, field))
        return NULL;
    json_t *found = json_object_get(node->object, field);
    if (!found) {
        found = type == JSON_OBJECT ? json_object() : json_array();
        return set(node, field, found) ? found : NULL;
    }
    if (json_typeof(found) == type)
        return found;
    note_failure(node->request, ERROR_INVALID_ARGUMENT, field,
                 type == JSON_OBJECT ? "was set to something other than an object"
                                     : "was set to something other than a list");
    return NULL;
}

static bool append(weft_node *node, const char *field, json_t *value) {
    json_t *list = container(node, field, JSON_ARRAY);
    if (!list) {
        json_decref(value);
        return false;
    }
    if (json_array_append_new(list, value) == 0)
        return true;
    note_no_memory(node->request);
    return false;
}

static json_t *string_for(weft_node *node, const char *field, const char *value) {
    if (node && !value)
        note_failure(node->request, ERROR_INVALID_ARGUMENT, field, "its text is NULL");
    return value ? json_string_nocheck(value) : NULL;
}

weft_request *weft_request_new(void) {
    weft_request *request = calloc(1, sizeof *request);
    if (!request)
        return NULL;
    json_t *object = json_object();
    request->root = node_for(request, object);
    json_decref(object);
    if (request->root)
        return request;
    free(request);
    return NULL;
}

void weft_request_free(weft_request *request) {
    if (!request)
        return;
    for (weft_node *node = request->nodes, *next; node; node = next) {
        next = node->next;
        json_decref(node->object);
        free(node);
    }
    free(request->text);
    free(request);
}

weft_node *weft_request_root(weft_request *request) {
    return request ? request->root : NULL;
}

weft_node *weft_child(weft_node *node, const char *field) {
    json_t *object = container(node, field, JSON_OBJECT);
    return object ? node_for(node->request, object) : NULL;
}

weft_node *weft_append_child(weft_node *node, const char *field) {
    json_t *object = json_object();
    return append(node, field, object) ? node_for(node->request, object) : NULL;
}

weft_node *weft_transform(weft_node *view, const char *op) {
    weft_node *transform = weft_append_child(view, "chain");
    weft_set_string(transform, "op", op);
    return transform;
}

weft_node *weft_formula_view(weft_node *move, const char *name, const char *dtype) {
    weft_node *view = weft_child(weft_child(move, "views"), name);
    weft_set_string(view, "dtype", dtype);
    return view;
}

void weft_formula_statement(weft_node *move, const char *text) {
    weft_append_string(move, "formula", text);
}

void weft_set_int(weft_node *node, const char *field, int64_t value) {
    set(node, field, json_integer(value));
}

void weft_set_float(weft_node *node, const char *field, double value) {
    if (isfinite(value))
        set(node, field, json_real(value));
    else
        weft_set_string(node, field, isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
}

void weft_set_bool(weft_node *node, const char *field, bool value) {
    set(node, field, json_boolean(value));
}

void weft_set_string(weft_node *node, const char *field, const char *value) {
    set(node, field, string_for(node, field, value));
}

void weft_set_ints(weft_node *node, const char *field, const int64_t *values, size_t count) {
    if (node && count && !values)
        note_failure(node->request, ERROR_INVALID_ARGUMENT, field, "its values are NULL");
    else if (set(node, field, json_array()))
        for (size_t i = 0; i < count; i++)
            weft_append_int(node, field, values[i]);
}

void weft_append_int(weft_node *node, const char *field, int64_t value) {
    append(node, field, json_integer(value));
}

void weft_append_string(weft_node *node, const char *field, const char *value) {
    append(node, field, string_for(node, field, value));
}

static bool write_out(weft_request *request, Error *error) {
    if (request->error.code) {
        *error = request->error;
        return false;
    }
    free(request->text);
    request->text = json_text_write(request->root->object, 0);
    if (request->text)
        return true;
    return errno == ENOMEM
               ? status_no_memory(error)
               : fail(error, ERROR_INVALID_ARGUMENT, NULL, "the request holds text that is not UTF-8");
}

weft_status weft_request_json(weft_request *request, const char **json, weft_error *error) {
    Error inner;
    if (!status_require(json, "json", &inner))
        return status_export(&inner, error);
    *json = NULL;
    if (request ? !write_out(request, &inner) : !status_no_memory(&inner))
        return status_export(&inner, error);
    *json = request->text;
    return WEFT_OK;
}
