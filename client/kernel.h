// A kernel is a request and a list of instances: its code, loaded in one context each. The list only grows,
// and by an atomic step, so that a launch takes no lock.
#ifndef WEFT_CLIENT_KERNEL_H
#define WEFT_CLIENT_KERNEL_H

#include "client/code.h"

typedef struct Tiers Tiers;

typedef struct Instance {
    _Atomic(struct Instance *) next;
    Device device;
    Context context;
    Module module;
    Code *code;
    bool owns_code;         // devices of one model share the first's
    _Atomic(Tiers *) tiers; // or NULL
} Instance;

// What weft_permute() needs to know of a kernel from weft_compile_permute().
typedef struct {
    bool is_set, is_complex;
    uint32_t flags;
    weft_kernel *without_beta; // a second kernel, which does not read B; or NULL
} Permute;

struct weft_kernel {
    weft_layout *layout;
    Instance *first;
    weft_kernel_info info;
    Permute permute;
    // What is needed to ask again for another device.
    Arena arena;
    const char *json;
    weft_options options;
};

// Loads `code`, which must outlive the instance.
bool instance_create(const Device *device, Code *code, Instance **instance, Error *error);

// Gets the code from the daemon and loads it.
bool instance_fetch(const weft_options *options, const Device *device, const char *json,
                    const weft_layout *layout, Instance **instance, Error *error);
void instance_free(Instance *instance);

// Checks the values and the buffers, and launches in the current context, which must be the instance's.
bool instance_launch(const Instance *instance, const weft_layout *layout, const weft_buffer *buffers,
                     const weft_value *values, void *stream, uint32_t flags, Error *error);

// Whether there is a buffer for each of the request's.
bool kernel_check_buffers(const weft_kernel *kernel, const weft_buffer *buffers, size_t count, Error *error);

#endif
