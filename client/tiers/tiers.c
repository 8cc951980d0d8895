#include "client/tiers/tiers.h"

#include "client/status.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static bool is_switched_off(void) {
    const char *setting = getenv("WEFT_TIERS");
    return setting && strcmp(setting, "0") == 0;
}

bool tiers_attach(const weft_kernel *kernel, Instance *general, Error *error) {
    if (general->tiers)
        return true;
    Tiers *tiers = calloc(1, sizeof *tiers), *none = NULL;
    if (!tiers)
        return status_no_memory(error);
    tiers->kernel = kernel;
    tiers->general = general;
    tiers->is_automatic = kernel->options.flags & WEFT_TIERS && !is_switched_off();
    bool ok = !tiers->is_automatic || background_enrol(tiers, error);
    if (!ok || !atomic_compare_exchange_strong(&general->tiers, &none, tiers))
        tiers_free(tiers);
    return ok;
}

void tiers_free(Tiers *tiers) {
    if (!tiers)
        return;
    if (tiers->is_automatic)
        background_withdraw(tiers);
    for (int i = 0; i < MOST_TIERS && tiers->list[i]; i++) {
        Tier *tier = tiers->list[i];
        instance_free(tier->instance);
        free(tier);
    }
    free(tiers);
}

// Hulls only grow, so the first that holds is the narrowest.
const Tier *tiers_find(const Tiers *tiers, const weft_buffer *buffers, const weft_value *values) {
    const Tier *hull = NULL;
    for (int i = 0; i < MOST_TIERS; i++) {
        const Tier *tier = tiers->list[i];
        if (!tier)
            break;
        if ((hull && !tier->scope.is_exact) ||
            !scope_holds(&tier->scope, tiers->kernel->layout, buffers, values))
            continue;
        if (tier->scope.is_exact)
            return tier;
        hull = tier;
    }
    return hull;
}

// Most kernels have fixed sizes and aligned pointers, and then nothing can be gained.
static bool is_served_exactly(const Sighting *launch) {
    const weft_layout *layout = launch->layout;
    for (int i = 0; i < layout->request.program->variable_count; i++)
        if (!layout->variables[i].is_float && layout->variables[i].min < layout->variables[i].max)
            return false;
    for (int i = 0; i < layout->request.buffer_count; i++)
        if (scope_skew(layout, launch->buffers, i) != layout->request.buffers[i].skew)
            return false;
    return true;
}

void tiers_notice(Tiers *tiers, const Sighting *launch) {
    Scope hot;
    WishState none = WISH_NONE;
    if (!tiers->is_automatic || tiers->list[MOST_TIERS - 1] || is_served_exactly(launch) ||
        tiers->wish_state != WISH_NONE || !heat_add(&tiers->heat, launch, &hot) ||
        !atomic_compare_exchange_strong(&tiers->wish_state, &none, WISH_BEING_WRITTEN))
        return;
    heat_cool(&tiers->heat, launch, &hot);
    tiers->wish = hot;
    tiers->wish_state = WISH_MADE;
    background_wake();
}

static bool refuse_more(Error *error) {
    return fail(error, ERROR_INVALID_ARGUMENT, NULL,
                "the kernel has %d tiers on this device, which is the limit", MOST_TIERS);
}

bool tiers_fetch(const Tiers *tiers, const Scope *scope, WireCancelled *cancelled, Code **code,
                 Error *error) {
    const weft_kernel *kernel = tiers->kernel;
    *code = NULL;
    for (int i = 0; i < MOST_TIERS && tiers->list[i]; i++) {
        const Tier *tier = tiers->list[i];
        if (scope_equals(&tier->scope, scope, kernel->layout))
            return true;
    }
    if (!scope_narrows(scope, kernel->layout))
        return true;
    if (tiers->list[MOST_TIERS - 1])
        return refuse_more(error);
    weft_options options = kernel->options;
    options.plan = NULL; // it names a plan for the general request
    options.cancelled = cancelled;
    char *json;
    bool ok = scope_request(scope, kernel->layout, kernel->json, &json, error) &&
              code_fetch(&options, &tiers->general->device, json, kernel->layout, code, error);
    free(json);
    return ok;
}

// In the general instance's context, which need not be the device's usual one.
static bool load_beside(const Instance *general, Code *code, Instance **instance, Error *error) {
    const Runtime *runtime = general->device.runtime;
    uintptr_t previous;
    if (!runtime_enter(runtime, &general->context, &previous, error))
        return false;
    bool ok = instance_create(&general->device, code, instance, error);
    runtime_leave(runtime, &general->context, previous);
    return ok;
}

bool tiers_load(Tiers *tiers, const Scope *scope, Code *code, Error *error) {
    Tier *tier = malloc(sizeof *tier);
    if (tier ? !load_beside(tiers->general, code, &tier->instance, error) : !status_no_memory(error)) {
        code_free(code);
        free(tier);
        return false;
    }
    tier->scope = *scope;
    tier->instance->owns_code = true;
    bool is_there = false; // another thread may have made the same meanwhile
    for (int i = 0; i < MOST_TIERS && !is_there; i++) {
        Tier *other = NULL;
        if (atomic_compare_exchange_strong(&tiers->list[i], &other, tier))
            return true;
        is_there = scope_equals(&other->scope, scope, tiers->kernel->layout);
    }
    instance_free(tier->instance);
    free(tier);
    return is_there || refuse_more(error);
}

static bool check_values(const Instance *general, const weft_value *values, Error *error) {
    _Alignas(max_align_t) char arguments[MAX_ARGUMENT_BYTES];
    int64_t bytes[MAX_BUFFERS];
    return code_bind(general->code, values, &(Binding){.bytes = bytes, .arguments = arguments}, error);
}

static bool specialize(const weft_kernel *kernel, Instance *general, const Scope *scope, Error *error) {
    Code *code;
    return tiers_attach(kernel, general, error) &&
           tiers_fetch(general->tiers, scope, kernel->options.cancelled, &code, error) &&
           (!code || tiers_load(general->tiers, scope, code, error));
}

weft_status weft_kernel_specialize(weft_kernel *kernel, const weft_buffer *buffers, size_t buffer_count,
                                   const weft_value *values, size_t value_count, weft_error *error) {
    Error inner;
    bool ok = status_require(kernel, "kernel", &inner) &&
              (buffer_count == 0 || kernel_check_buffers(kernel, buffers, buffer_count, &inner)) &&
              layout_check_values(kernel->layout, values, value_count, &inner) &&
              check_values(kernel->first, values, &inner);
    Scope scope;
    if (ok)
        scope_of_launch(kernel->layout, buffer_count ? buffers : NULL, values, &scope);
    for (Instance *instance = ok ? kernel->first : NULL; ok && instance; instance = instance->next)
        ok = specialize(kernel, instance, &scope, &inner);
    if (!ok)
        return status_export(&inner, error);
    weft_kernel *twin = kernel->permute.without_beta; // whose variables are the first of this one's
    return twin ? weft_kernel_specialize(twin, buffers, buffer_count, values,
                                         (size_t)weft_variable_count(twin->layout), error)
                : WEFT_OK;
}

int weft_kernel_tier_count(const weft_kernel *kernel) {
    int count = kernel ? weft_kernel_tier_count(kernel->permute.without_beta) : 0;
    for (const Instance *instance = kernel ? kernel->first : NULL; instance; instance = instance->next) {
        const Tiers *tiers = instance->tiers;
        for (int i = 0; tiers && i < MOST_TIERS; i++)
            count += tiers->list[i] != NULL;
    }
    return count;
}
