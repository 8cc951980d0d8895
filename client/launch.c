// The launch path: checks, and one call to the runtime. Everything it needs is on the stack or in the kernel.
#include "client/kernel.h"
#include "client/status.h"
#include "client/tiers/tiers.h"

#include <stdalign.h>
#include <string.h>

// A buffer with parts is their addresses, which are only ever read.
static bool check_overlaps(const weft_layout *layout, const weft_buffer *buffers, const int64_t *bytes,
                           Error *error) {
    int count = layout->request.buffer_count;
    for (int out = 0; out < count; out++) {
        if (!layout->buffers[out].written || layout->buffers[out].has_parts || bytes[out] == 0)
            continue;
        for (int in = 0; in < count; in++) {
            uintptr_t written = (uintptr_t)buffers[out].data, read = (uintptr_t)buffers[in].data;
            if (in != out && (layout->buffers[in].read || layout->buffers[in].has_parts) && bytes[in] > 0 &&
                (read - written < (uint64_t)bytes[out] || written - read < (uint64_t)bytes[in]))
                return fail(error, ERROR_INVALID_ARGUMENT, layout->buffers[out].name,
                            "the buffer overlaps `%s`, which is read; if no element is both written and "
                            "read, " OVERLAP_WAIVER,
                            layout->buffers[in].name);
        }
    }
    return true;
}

static bool launch_blocks(const Instance *instance, const weft_layout *layout, const weft_buffer *buffers,
                          const weft_value *values, void *stream, uint32_t flags, unsigned *blocks,
                          Error *error) {
    const Code *code = instance->code;
    const Launch *launch = &code->launch;
    int count = launch->buffer_count + launch->scalar_count;
    alignas(max_align_t) char arguments[MAX_ARGUMENT_BYTES];
    int64_t bytes[MAX_BUFFERS];
    Binding binding = code->fixed;
    memcpy(arguments, binding.arguments, (size_t)code->offsets[count]);
    if (launch->program->variable_count > 0) {
        binding = (Binding){.bytes = bytes, .arguments = arguments};
        if (!code_bind(code, values, &binding, error))
            return false;
    }
    *blocks = binding.grid;
    if (binding.grid == 0)
        return true;
    for (int i = 0; i < launch->buffer_count; i++) {
        if (!layout_check_buffer(&layout->buffers[i], &buffers[i], binding.bytes[i], error))
            return false;
        memcpy(arguments + code->offsets[i], &buffers[i].data, sizeof(void *));
    }
    if (!(flags & WEFT_ALLOW_OVERLAP) && !check_overlaps(layout, buffers, binding.bytes, error))
        return false;
    Dispatch dispatch = {binding.grid, (unsigned)launch->block, stream, arguments, count, code->offsets};
    return instance->device.runtime->launch(&instance->module, &dispatch, error);
}

bool instance_launch(const Instance *instance, const weft_layout *layout, const weft_buffer *buffers,
                     const weft_value *values, void *stream, uint32_t flags, Error *error) {
    Tiers *tiers = instance->tiers;
    const Tier *tier = tiers ? tiers_find(tiers, buffers, values) : NULL;
    Sighting launch = {layout, buffers, values, .is_served = tier};
    bool ok =
        tier && launch_blocks(tier->instance, layout, buffers, values, stream, flags, &launch.blocks, error);
    // A tier would word a refusal by its own declarations, which the caller never saw.
    if (!tier || (!ok && error->code == ERROR_INVALID_REQUEST))
        ok = launch_blocks(instance, layout, buffers, values, stream, flags, &launch.blocks, error);
    if (ok && tiers && launch.blocks && !(tier && tier->scope.is_exact))
        tiers_notice(tiers, &launch);
    return ok;
}

// The instance in the current context if that will do, else the first that is on the device.
static const Instance *find_instance(const weft_kernel *kernel, int device, uintptr_t current) {
    bool any_device = device == WEFT_CURRENT_DEVICE;
    const Instance *elsewhere = any_device && !current ? kernel->first : NULL;
    for (const Instance *instance = kernel->first; instance; instance = instance->next) {
        bool on_device = instance->device.number == device;
        if (instance->context.id == current && (any_device || on_device))
            return instance;
        if (on_device && !elsewhere)
            elsewhere = instance;
    }
    return elsewhere;
}

static bool refuse_device(const Runtime *runtime, int device, Error *error) {
    if (device == WEFT_CURRENT_DEVICE && !runtime->current_device(&device, error))
        return false;
    return fail(error, ERROR_INVALID_ARGUMENT, NULL,
                "the kernel is not loaded on device %d%s; call weft_kernel_load() first", device,
                runtime == &CUDA_RUNTIME ? ", or not in this context" : "");
}

bool kernel_check_buffers(const weft_kernel *kernel, const weft_buffer *buffers, size_t count, Error *error) {
    int expected = kernel->layout->request.buffer_count;
    if (count != (size_t)expected)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL, "%zu buffers were given, but the request has %d",
                    count, expected);
    return expected == 0 || status_require(buffers, "buffers", error);
}

static bool check_call(const weft_kernel *kernel, const weft_buffer *buffers, size_t buffer_count,
                       const weft_value *values, size_t value_count, uint32_t flags, Error *error) {
    if (flags & ~(uint32_t)WEFT_ALLOW_OVERLAP)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL,
                    "a flag is set that libweft " WEFT_RELEASE " does not know");
    return kernel_check_buffers(kernel, buffers, buffer_count, error) &&
           layout_check_values(kernel->layout, values, value_count, error);
}

static bool launch_on(const weft_kernel *kernel, int device, const weft_buffer *buffers,
                      const weft_value *values, void *stream, uint32_t flags, Error *error) {
    const Runtime *runtime = kernel->first->device.runtime;
    uintptr_t current = runtime->current();
    const Instance *instance = find_instance(kernel, device, current);
    if (!instance)
        return refuse_device(runtime, device, error);
    if (instance->context.id != current && !runtime->make_current(instance->context.id, error))
        return false;
    bool ok = instance_launch(instance, kernel->layout, buffers, values, stream, flags, error);
    runtime_leave(runtime, &instance->context, current);
    return ok;
}

weft_status weft_launch_on(const weft_kernel *kernel, int device, const weft_buffer *buffers,
                           size_t buffer_count, const weft_value *values, size_t value_count, void *stream,
                           uint32_t flags, weft_error *error) {
    Error inner;
    bool ok = status_require(kernel, "kernel", &inner) &&
              check_call(kernel, buffers, buffer_count, values, value_count, flags, &inner) &&
              launch_on(kernel, device, buffers, values, stream, flags, &inner);
    return ok ? WEFT_OK : status_export(&inner, error);
}

weft_status weft_launch(const weft_kernel *kernel, const weft_buffer *buffers, size_t buffer_count,
                        const weft_value *values, size_t value_count, void *stream, uint32_t flags,
                        weft_error *error) {
    return weft_launch_on(kernel, WEFT_CURRENT_DEVICE, buffers, buffer_count, values, value_count, stream,
                          flags, error);
}
