// Making, loading and freeing kernels: everything that may block or allocate, so that launch.c need not.
#include "client/kernel.h"

#include "client/status.h"
#include "client/tiers/tiers.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static bool load_module(Instance *instance, Error *error) {
    const Runtime *runtime = instance->device.runtime;
    const Code *code = instance->code;
    uintptr_t previous;
    if (!runtime_enter(runtime, &instance->context, &previous, error))
        return false;
    bool ok = runtime->load(code->image, code->size, code->launch.entry, &instance->module, error);
    runtime_leave(runtime, &instance->context, previous);
    return ok || fail(error, error->code, NULL, "code for %s does not load on device %d: %s",
                      instance->device.target.id, instance->device.number, error->message);
}

bool instance_create(const Device *device, Code *code, Instance **result, Error *error) {
    *result = NULL;
    Instance *instance = malloc(sizeof *instance);
    if (!instance)
        return status_no_memory(error);
    *instance = (Instance){.device = *device, .code = code};
    if (device->runtime->acquire(device->number, &instance->context, error)) {
        if (load_module(instance, error)) {
            *result = instance;
            return true;
        }
        device->runtime->release(&instance->context);
    }
    free(instance);
    return false;
}

void instance_free(Instance *instance) {
    if (!instance)
        return;
    tiers_free(instance->tiers);
    const Runtime *runtime = instance->device.runtime;
    uintptr_t previous;
    Error ignored; // the runtime may have shut down already, and taken the module with it
    if (runtime_enter(runtime, &instance->context, &previous, &ignored)) {
        runtime->unload(&instance->module);
        runtime_leave(runtime, &instance->context, previous);
    }
    runtime->release(&instance->context);
    if (instance->owns_code)
        code_free(instance->code);
    free(instance);
}

bool instance_fetch(const weft_options *options, const Device *device, const char *json,
                    const weft_layout *layout, Instance **instance, Error *error) {
    Code *code;
    *instance = NULL;
    if (!code_fetch(options, device, json, layout, &code, error))
        return false;
    if (instance_create(device, code, instance, error))
        (*instance)->owns_code = true;
    else
        code_free(code);
    return *instance;
}

static void keep_texts(void *context) {
    weft_kernel *kernel = context;
    weft_options *options = &kernel->options;
    const char **texts[] = {&kernel->json,    &options->target, &options->plan,    &options->plan_for,
                            &options->socket, &options->daemon, &options->packages};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        if (*texts[i])
            *texts[i] = arena_copy(&kernel->arena, *texts[i], strlen(*texts[i]) + 1, 1);
}

static bool compile(const char *json, const weft_options *options, weft_kernel *kernel, Error *error) {
    Device device;
    kernel->json = json;
    if (!service_options(options, &kernel->options, error) || !layout_parse(json, &kernel->layout, error) ||
        !arena_run(&kernel->arena, keep_texts, kernel, error) ||
        !service_choose_device(&kernel->options, true, &device, error) ||
        !instance_fetch(&kernel->options, &device, json, kernel->layout, &kernel->first, error))
        return false;
    const Code *code = kernel->first->code;
    kernel->info = (weft_kernel_info){kernel->first->device.target.id, code->key, code->plan, device.number,
                                      code->cached};
    return !(kernel->options.flags & WEFT_TIERS) || tiers_attach(kernel, kernel->first, error);
}

weft_status weft_compile(const char *json, const weft_options *options, weft_kernel **kernel,
                         weft_error *error) {
    Error inner;
    if (!status_require(kernel, "kernel", &inner))
        return status_export(&inner, error);
    *kernel = calloc(1, sizeof **kernel);
    if (*kernel ? compile(json, options, *kernel, &inner) : status_no_memory(&inner))
        return WEFT_OK;
    weft_kernel_free(*kernel);
    *kernel = NULL;
    return status_export(&inner, error);
}

weft_status weft_compile_request(weft_request *request, const weft_options *options, weft_kernel **kernel,
                                 weft_error *error) {
    const char *json;
    if (kernel)
        *kernel = NULL;
    weft_status status = weft_request_json(request, &json, error);
    return status ? status : weft_compile(json, options, kernel, error);
}

static bool is_loaded_in(const weft_kernel *kernel, const Context *context) {
    for (const Instance *instance = kernel->first; instance; instance = instance->next)
        if (instance->context.id == context->id)
            return true;
    return false;
}

// Code that is loaded on a device just like this one, if there is any.
static Code *code_for_twin(const weft_kernel *kernel, const Device *device) {
    for (const Instance *instance = kernel->first; instance; instance = instance->next)
        if (strcmp(instance->device.target.id, device->target.id) == 0 &&
            strcmp(instance->device.model, device->model) == 0)
            return instance->code;
    return NULL;
}

// Two threads that load one device at once both add an instance, which is harmless.
static bool add_instance(weft_kernel *kernel, const Device *device, Error *error) {
    Instance *instance;
    Code *shared = code_for_twin(kernel, device);
    if (shared ? !instance_create(device, shared, &instance, error)
               : !instance_fetch(&kernel->options, device, kernel->json, kernel->layout, &instance, error))
        return false;
    if (kernel->options.flags & WEFT_TIERS && !tiers_attach(kernel, instance, error)) {
        instance_free(instance);
        return false;
    }
    for (Instance *last = kernel->first, *next = NULL;
         !atomic_compare_exchange_strong(&last->next, &next, instance); next = NULL)
        last = next;
    return true;
}

static bool load(weft_kernel *kernel, int number, Error *error) {
    const Runtime *runtime = kernel->first->device.runtime;
    Device device;
    Context context;
    if (!runtime_find_device(runtime->name, number, &device, error) ||
        !runtime->acquire(device.number, &context, error))
        return false;
    bool ok = is_loaded_in(kernel, &context) || add_instance(kernel, &device, error);
    runtime->release(&context);
    return ok && (!kernel->permute.without_beta || load(kernel->permute.without_beta, number, error));
}

weft_status weft_kernel_load(weft_kernel *kernel, int device, weft_error *error) {
    Error inner;
    bool ok = status_require(kernel, "kernel", &inner) && load(kernel, device, &inner);
    return ok ? WEFT_OK : status_export(&inner, error);
}

// Last first, so that shared code outlives the modules that were loaded from it.
static void free_instances(Instance *instance) {
    if (instance)
        free_instances(instance->next);
    instance_free(instance);
}

void weft_kernel_free(weft_kernel *kernel) {
    if (!kernel)
        return;
    weft_kernel_free(kernel->permute.without_beta);
    free_instances(kernel->first);
    weft_layout_free(kernel->layout);
    arena_free(&kernel->arena);
    free(kernel);
}

const weft_layout *weft_kernel_layout(const weft_kernel *kernel) {
    return kernel ? kernel->layout : NULL;
}

const weft_kernel_info *weft_kernel_about(const weft_kernel *kernel) {
    return kernel ? &kernel->info : NULL;
}
