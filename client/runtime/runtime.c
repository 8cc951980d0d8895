// Choosing a runtime and a device, and what the runtimes share.
#include "client/runtime/runtime.h"

#include "client/weft.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const Runtime *runtime_named(const char *name) {
    if (strcmp(name, HIP_RUNTIME.name) == 0)
        return &HIP_RUNTIME;
    return strcmp(name, CUDA_RUNTIME.name) == 0 ? &CUDA_RUNTIME : NULL;
}

bool runtime_chooses_target(const char *target) {
    return !target || runtime_named(target);
}

static atomic_bool hip_is_idle;

bool runtime_hip_is_idle(void) {
    return hip_is_idle;
}

static bool open_runtime(const Runtime *runtime, Error *error) {
    static atomic_bool tried_hip;
    bool is_ours = runtime == &HIP_RUNTIME && !atomic_exchange(&tried_hip, true) && !runtime->is_loaded();
    bool opened = runtime->open(error);
    if (is_ours)
        hip_is_idle = !opened && runtime->is_loaded();
    return opened;
}

// A runtime that the program already uses comes first. Only the absence of GPUs leads to `host`: were a
// broken driver to do so, the CPU would be handed device pointers.
static bool open_default(const Runtime **runtime, Error *error) {
    bool cuda_first = CUDA_RUNTIME.is_loaded() && !HIP_RUNTIME.is_loaded();
    const Runtime *order[] = {cuda_first ? &CUDA_RUNTIME : &HIP_RUNTIME,
                              cuda_first ? &HIP_RUNTIME : &CUDA_RUNTIME};
    bool broken = false;
    for (int i = 0; i < 2; i++) {
        Error why;
        *runtime = order[i];
        if (open_runtime(order[i], &why))
            return true;
        if (why.code != ERROR_NO_DEVICE) {
            *error = why;
            broken = true;
        }
    }
    *runtime = &HOST_RUNTIME;
    return !broken;
}

static bool open_for(const char *text, const Runtime **runtime, Error *error) {
    if (!text)
        return open_default(runtime, error);
    *runtime = runtime_named(text);
    if (!*runtime) {
        Target target;
        if (!target_parse(text, &target, error))
            return false;
        *runtime = target.vendor == VENDOR_AMD      ? &HIP_RUNTIME
                   : target.vendor == VENDOR_NVIDIA ? &CUDA_RUNTIME
                                                    : &HOST_RUNTIME;
    }
    return open_runtime(*runtime, error);
}

bool runtime_find_device(const char *target, int number, Device *device, Error *error) {
    const Runtime *runtime;
    if (!open_for(target, &runtime, error))
        return false;
    if (number == WEFT_CURRENT_DEVICE && !runtime->current_device(&number, error))
        return false;
    return runtime->describe(number, device, error);
}

bool runtime_enter(const Runtime *runtime, const Context *context, uintptr_t *previous, Error *error) {
    *previous = runtime->current();
    return *previous == context->id || runtime->make_current(context->id, error);
}

void runtime_leave(const Runtime *runtime, const Context *context, uintptr_t previous) {
    Error ignored; // it was current a moment ago
    if (previous != context->id)
        runtime->make_current(previous, &ignored);
}

bool runtime_resolve(void *library, const Symbol *symbols, void *functions, Error *error) {
    for (const Symbol *symbol = symbols; symbol->name; symbol++) {
        void *address = dlsym(library, symbol->name);
        if (!address)
            return fail(error, ERROR_DEVICE, NULL, "the GPU runtime is too old: it has no %s", symbol->name);
        memcpy((char *)functions + symbol->offset, &address, sizeof address);
    }
    return true;
}

bool runtime_publish(_Atomic(const void *) *shared, const void *functions, size_t size, Error *error) {
    void *copy = malloc(size);
    if (!copy)
        return fail(error, ERROR_OUT_OF_MEMORY, NULL, "out of memory");
    const void *none = NULL;
    if (!atomic_compare_exchange_strong(shared, &none, memcpy(copy, functions, size)))
        free(copy);
    return true;
}

typedef struct {
    const char *prefix;
    char *path;
    size_t size;
} Search;

static int match_library(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size;
    const Search *search = context;
    const char *slash = strrchr(library->dlpi_name, '/');
    if (strncmp(slash ? slash + 1 : library->dlpi_name, search->prefix, strlen(search->prefix)) != 0)
        return 0;
    snprintf(search->path, search->size, "%s", library->dlpi_name);
    return 1;
}

bool runtime_find_loaded(const char *prefix, char *path, size_t size) {
    return dl_iterate_phdr(match_library, &(Search){prefix, path, size});
}
