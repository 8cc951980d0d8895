#include "client/tiers/scope.h"

#include "client/status.h"
#include "protocol/base/integers.h"
#include "protocol/base/json_text.h"
#include "protocol/request/parse.h"

#include <string.h>

void scope_of_launch(const weft_layout *layout, const weft_buffer *buffers, const weft_value *values,
                     Scope *scope) {
    *scope = (Scope){.is_exact = true};
    for (int i = 0; i < layout->request.program->variable_count; i++)
        if (!layout->variables[i].is_float)
            scope->values[i] = (Interval){values[i].i, values[i].i, 1};
    for (int i = 0; buffers && i < layout->request.buffer_count; i++)
        scope->skews[i] = (uint8_t)scope_skew(layout, buffers, i);
}

bool scope_holds(const Scope *scope, const weft_layout *layout, const weft_buffer *buffers,
                 const weft_value *values) {
    for (int i = 0; i < layout->request.program->variable_count; i++) {
        const Interval *interval = &scope->values[i];
        int64_t value = values[i].i;
        if (!layout->variables[i].is_float &&
            (value < interval->low || value > interval->high || value & (interval->multiple - 1)))
            return false;
    }
    for (int i = 0; scope->is_exact && i < layout->request.buffer_count; i++)
        if (scope->skews[i] != scope_skew(layout, buffers, i))
            return false;
    return true;
}

bool scope_equals(const Scope *a, const Scope *b, const weft_layout *layout) {
    size_t variables = (size_t)layout->request.program->variable_count;
    return a->is_exact == b->is_exact && memcmp(a->values, b->values, variables * sizeof *a->values) == 0 &&
           memcmp(a->skews, b->skews, (size_t)layout->request.buffer_count) == 0;
}

bool scope_narrows(const Scope *scope, const weft_layout *layout) {
    for (int i = 0; i < layout->request.program->variable_count; i++) {
        const weft_variable_info *declared = &layout->variables[i];
        const Interval *interval = &scope->values[i];
        if (!declared->is_float && (interval->low > declared->min || interval->high < declared->max ||
                                    declared->multiple % interval->multiple))
            return true;
    }
    for (int i = 0; scope->is_exact && i < layout->request.buffer_count; i++)
        if (scope->skews[i] != layout->request.buffers[i].skew)
            return true;
    return false;
}

static json_t *declaration(const Interval *interval, const Variable *declared) {
    int64_t multiple = saturating_product(declared->multiple,
                                          interval->multiple / gcd(interval->multiple, declared->multiple));
    bool keeps_typical = declared->has_typical && interval->low < interval->high &&
                         declared->typical >= interval->low && declared->typical <= interval->high;
    return json_pack(keeps_typical ? "{sI sI sI sI}" : "{sI sI sI}", "min", (json_int_t)interval->low, "max",
                     (json_int_t)interval->high, "multiple", (json_int_t)multiple, "typical",
                     (json_int_t)declared->typical);
}

static bool narrow(const Scope *scope, const weft_layout *layout, json_t *request) {
    const Program *program = layout->request.program;
    for (int i = 0; i < program->variable_count; i++) {
        const Variable *declared = &program->variables[layout->sorted[i]];
        if (!declared->is_float && json_object_set_new(json_object_get(request, "vars"), declared->name,
                                                       declaration(&scope->values[i], declared)))
            return false;
    }
    if (!scope->is_exact)
        return true;
    json_t *skews = json_object();
    if (json_object_set_new(request, "skew", skews))
        return false;
    for (int i = 0; i < layout->request.buffer_count; i++)
        if (scope->skews[i] &&
            json_object_set_new(skews, layout->buffers[i].name, json_integer(scope->skews[i])))
            return false;
    return true;
}

bool scope_request(const Scope *scope, const weft_layout *layout, const char *json, char **narrowed,
                   Error *error) {
    json_t *request;
    *narrowed = NULL;
    if (!request_load_json(json, strlen(json), &request, error))
        return false;
    if (narrow(scope, layout, request))
        *narrowed = json_text_write(request, 0);
    json_decref(request);
    return *narrowed || status_no_memory(error);
}
