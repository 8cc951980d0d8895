// NVIDIA GPUs, through the driver API. The CUDA runtime and the frameworks built on it work in each device's
// primary context, so that is where modules go, unless the calling thread has another context current.
#include "client/runtime/runtime.h"

#include "protocol/launch/launch.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>

// From cuda.h.
enum { OUT_OF_MEMORY = 2, STUB_LIBRARY = 34, NO_DEVICE = 100, INVALID_DEVICE = 101 };
enum { CAPTURE_MODE_RELAXED = 2 };
enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };

typedef struct {
    void *library;
    int (*error_name)(int status, const char **name);
    int (*error_text)(int status, const char **text);
    int (*init)(unsigned flags);
    int (*version)(int *version);
    int (*device_count)(int *count);
    int (*device_get)(int *device, int ordinal);
    int (*device_name)(char *name, int size, int device);
    int (*device_attribute)(int *value, int attribute, int device);
    int (*primary_retain)(void **context, int device);
    int (*primary_release)(int device);
    int (*get_current)(void **context);
    int (*set_current)(void *context);
    int (*context_device)(int *device);
    int (*module_load)(void **module, const void *image);
    int (*module_function)(void **function, void *module, const char *name);
    int (*module_unload)(void *module);
    int (*launch)(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                  unsigned block_y, unsigned block_z, unsigned shared, void *stream, void **parameters,
                  void **extra);
} Driver;

static const Symbol SYMBOLS[] = {
    {"cuGetErrorName", offsetof(Driver, error_name)},
    {"cuGetErrorString", offsetof(Driver, error_text)},
    {"cuInit", offsetof(Driver, init)},
    {"cuDriverGetVersion", offsetof(Driver, version)},
    {"cuDeviceGetCount", offsetof(Driver, device_count)},
    {"cuDeviceGet", offsetof(Driver, device_get)},
    {"cuDeviceGetName", offsetof(Driver, device_name)},
    {"cuDeviceGetAttribute", offsetof(Driver, device_attribute)},
    {"cuDevicePrimaryCtxRetain", offsetof(Driver, primary_retain)},
    {"cuDevicePrimaryCtxRelease_v2", offsetof(Driver, primary_release)},
    {"cuCtxGetCurrent", offsetof(Driver, get_current)},
    {"cuCtxSetCurrent", offsetof(Driver, set_current)},
    {"cuCtxGetDevice", offsetof(Driver, context_device)},
    {"cuModuleLoadData", offsetof(Driver, module_load)},
    {"cuModuleGetFunction", offsetof(Driver, module_function)},
    {"cuModuleUnload", offsetof(Driver, module_unload)},
    {"cuLaunchKernel", offsetof(Driver, launch)},
    {NULL, 0},
};

static _Atomic(const void *) shared_driver;

static const Driver *driver(void) {
    return atomic_load_explicit(&shared_driver, memory_order_acquire);
}

static bool check_with(const Driver *cuda, int status, const char *call, Error *error) {
    if (status == 0)
        return true;
    const char *name = NULL, *text = NULL;
    cuda->error_name(status, &name);
    cuda->error_text(status, &text);
    bool absent = status == NO_DEVICE || status == INVALID_DEVICE || status == STUB_LIBRARY;
    ErrorCode code = absent ? ERROR_NO_DEVICE : status == OUT_OF_MEMORY ? ERROR_OUT_OF_MEMORY : ERROR_DEVICE;
    return fail(error, code, NULL, "%s: %s (%s, %d)", call, text ? text : "failed", name ? name : "CUresult",
                status);
}

static bool cuda_check(int status, const char *call, Error *error) {
    return status == 0 || check_with(driver(), status, call, error);
}

static bool cuda_is_loaded(void) {
    return runtime_find_loaded("libcuda.so", NULL, 0);
}

static bool cuda_open(Error *error) {
    if (driver())
        return true;
    Driver cuda = {.library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)};
    if (!cuda.library)
        return fail(error, ERROR_NO_DEVICE, NULL, "no NVIDIA driver: %s", dlerror());
    return runtime_resolve(cuda.library, SYMBOLS, &cuda, error) &&
           check_with(&cuda, cuda.init(0), "cuInit", error) &&
           runtime_publish(&shared_driver, &cuda, sizeof cuda, error);
}

static uintptr_t cuda_current(void) {
    void *context = NULL;
    driver()->get_current(&context);
    return (uintptr_t)context;
}

static bool cuda_make_current(uintptr_t id, Error *error) {
    return cuda_check(driver()->set_current((void *)id), "cuCtxSetCurrent", error);
}

// A CUdevice is its ordinal, as the CUDA runtime also assumes. A thread with no context is on device 0.
static bool cuda_current_device(int *number, Error *error) {
    *number = 0;
    return !cuda_current() || cuda_check(driver()->context_device(number), "cuCtxGetDevice", error);
}

static bool cuda_describe(int number, Device *device, Error *error) {
    const Driver *cuda = driver();
    int count, handle, major, minor, version;
    *device = (Device){.runtime = &CUDA_RUNTIME, .number = number};
    if (!cuda_check(cuda->device_count(&count), "cuDeviceGetCount", error))
        return false;
    if (number < 0 || number >= count)
        return fail(error, ERROR_NO_DEVICE, NULL, "there is no device %d: CUDA sees %d", number, count);
    if (!cuda_check(cuda->device_get(&handle, number), "cuDeviceGet", error) ||
        !cuda_check(cuda->device_name(device->model, sizeof device->model - 1, handle), "cuDeviceGetName",
                    error) ||
        !cuda_check(cuda->device_attribute(&major, CAPABILITY_MAJOR, handle), "cuDeviceGetAttribute",
                    error) ||
        !cuda_check(cuda->device_attribute(&minor, CAPABILITY_MINOR, handle), "cuDeviceGetAttribute",
                    error) ||
        !cuda_check(cuda->version(&version), "cuDriverGetVersion", error))
        return false;
    device->version = version / 1000 * 1000 + version % 1000 / 10;
    char id[32];
    snprintf(id, sizeof id, "sm_%d%d", major, minor);
    return target_parse(id, &device->target, error);
}

static bool cuda_acquire(int device, Context *context, Error *error) {
    int current;
    if (!cuda_current_device(&current, error))
        return false;
    *context = (Context){.id = cuda_current(), .device = device};
    if (context->id && current == device)
        return true;
    void *primary;
    if (!cuda_check(driver()->primary_retain(&primary, device), "cuDevicePrimaryCtxRetain", error))
        return false;
    *context = (Context){(uintptr_t)primary, device, true};
    return true;
}

static void cuda_release(const Context *context) {
    if (context->retained)
        driver()->primary_release(context->device);
}

static void cuda_unload(const Module *module) {
    driver()->module_unload(module->handle);
}

// Under lazy loading it is cuModuleGetFunction that puts the code on the device, so no launch has to.
static bool cuda_load(const void *code, size_t size, const char *entry, Module *module, Error *error) {
    (void)size;
    if (!cuda_check(driver()->module_load(&module->handle, code), "cuModuleLoadData", error))
        return false;
    if (cuda_check(driver()->module_function(&module->function, module->handle, entry), "cuModuleGetFunction",
                   error))
        return true;
    cuda_unload(module);
    return false;
}

static bool cuda_launch(const Module *module, const Dispatch *dispatch, Error *error) {
    void *parameters[MAX_ARGUMENT_BYTES / sizeof(int32_t)];
    for (int i = 0; i < dispatch->count; i++)
        parameters[i] = dispatch->arguments + dispatch->offsets[i];
    return cuda_check(driver()->launch(module->function, dispatch->grid, 1, 1, dispatch->block, 1, 1, 0,
                                       dispatch->stream, parameters, NULL),
                      "cuLaunchKernel", error);
}

static void cuda_ignore_captures(void) {
    int mode = CAPTURE_MODE_RELAXED;
    int (*exchange)(int *mode) =
        (int (*)(int *))dlsym(driver()->library, "cuThreadExchangeStreamCaptureMode");
    if (exchange)
        exchange(&mode);
}

static void *cuda_library(void) {
    return driver()->library;
}

const Runtime CUDA_RUNTIME = {
    .name = "cuda",
    .is_loaded = cuda_is_loaded,
    .open = cuda_open,
    .current_device = cuda_current_device,
    .describe = cuda_describe,
    .acquire = cuda_acquire,
    .release = cuda_release,
    .current = cuda_current,
    .make_current = cuda_make_current,
    .load = cuda_load,
    .unload = cuda_unload,
    .launch = cuda_launch,
    .ignore_captures = cuda_ignore_captures,
    .library = cuda_library,
    .check = cuda_check,
};
