// AMD GPUs, through HIP's module API, for ROCm 5, 6 and 7 from one build. A module belongs to the device that
// was current when it was loaded, and HIP aborts if its functions are looked up under another.
#include "client/runtime/driver.h"
#include "client/runtime/runtime.h"
#include "client/toolchain.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

// From hip_runtime_api.h.
enum { OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_DEVICE = 101 };
enum { CAPTURE_MODE_RELAXED = 2 };
enum { CAPTURE_RELAXED = 2 };
enum { PARAM_BUFFER_POINTER = 1, PARAM_BUFFER_SIZE = 2, PARAM_END = 3 };

// hipDeviceProp_t starts with char name[256], and has char gcnArchName[256] at these offsets. ROCm 6 changed
// the layout (from 792 bytes to 1472) and gave the new one a function of its own, which ROCm 7 keeps.
enum { ARCH_OFFSET_ROCM5 = 396, ARCH_OFFSET_R0600 = 1160, PROPERTIES_ROOM = 4096 };

typedef struct {
    void *library;
    int arch_offset;
    int release; // as 1000 * major + minor
    int (*properties)(void *properties, int device);
    const char *(*error_name)(int status);
    int (*last_error)(void);
    int (*version)(int *version);
    int (*device_count)(int *count);
    int (*get_device)(int *device);
    int (*set_device)(int device);
    int (*module_load)(void **module, const void *image);
    int (*module_function)(void **function, void *module, const char *name);
    int (*module_unload)(void *module);
    int (*exchange_capture_mode)(int *mode); // NULL in a release too old to need it
    int (*is_capturing)(void *stream, int *status);
    int (*launch)(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                  unsigned block_y, unsigned block_z, unsigned shared, void *stream, void **parameters,
                  void **extra);
} Hip;

static const Symbol SYMBOLS[] = {
    {"hipGetErrorName", offsetof(Hip, error_name)},
    {"hipGetLastError", offsetof(Hip, last_error)},
    {"hipRuntimeGetVersion", offsetof(Hip, version)},
    {"hipGetDeviceCount", offsetof(Hip, device_count)},
    {"hipGetDevice", offsetof(Hip, get_device)},
    {"hipSetDevice", offsetof(Hip, set_device)},
    {"hipModuleLoadData", offsetof(Hip, module_load)},
    {"hipModuleGetFunction", offsetof(Hip, module_function)},
    {"hipModuleUnload", offsetof(Hip, module_unload)},
    {"hipStreamIsCapturing", offsetof(Hip, is_capturing)},
    {"hipModuleLaunchKernel", offsetof(Hip, launch)},
    {NULL, 0},
};

static const Symbol OPTIONAL[] = {
    {"hipThreadExchangeStreamCaptureMode", offsetof(Hip, exchange_capture_mode)},
    {NULL, 0},
};

static _Atomic(const void *) shared_hip;

static const Hip *hip(void) {
    return atomic_load_explicit(&shared_hip, memory_order_acquire);
}

static bool check_with(const Hip *api, int status, const char *call, Error *error) {
    if (status == 0)
        return true;
    api->last_error(); // or the program's next check would take our failure for its own
    bool absent = status == NO_DEVICE || status == INVALID_DEVICE;
    ErrorCode code = absent ? ERROR_NO_DEVICE : status == OUT_OF_MEMORY ? ERROR_OUT_OF_MEMORY : ERROR_DEVICE;
    char why[256] = "";
    if (status == NO_DEVICE)
        driver_explain_amd(why, sizeof why);
    return fail(error, code, NULL, "%s: %s (%d)%s%s", call, api->error_name(status), status,
                *why ? ": HIP finds no AMD GPU; " : "", why);
}

static bool hip_check(int status, const char *call, Error *error) {
    return status == 0 || check_with(hip(), status, call, error);
}

static bool hip_is_loaded(void) {
    return runtime_find_loaded("libamdhip64", NULL, 0);
}

// With a NULL `root`, wherever the dynamic linker looks.
static void *open_under(const char *root) {
    static const char *const SUFFIXES[] = {".7", ".6", ".5", ""};
    void *library = NULL;
    for (size_t i = 0; !library && i < sizeof SUFFIXES / sizeof *SUFFIXES; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%slibamdhip64.so%s", root ? root : "", root ? "/lib/" : "",
                 SUFFIXES[i]);
        library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
    return library;
}

// The program's own copy comes first: PyTorch ships one, and its streams mean nothing to another.
static void *open_library(void) {
    char loaded[PATH_MAX];
    if (runtime_find_loaded("libamdhip64", loaded, sizeof loaded))
        return dlopen(loaded, RTLD_NOW | RTLD_NOLOAD);
    const char *root = secure_getenv("ROCM_PATH");
    void *library = toolchain_packaged_runtime(loaded) ? dlopen(loaded, RTLD_NOW | RTLD_LOCAL) : NULL;
    library = library || !root || !*root ? library : open_under(root);
    library = library ? library : open_under("/opt/rocm");
    return library ? library : open_under(NULL);
}

static bool resolve_properties(Hip *api, Error *error) {
    static const Symbol R0600[] = {{"hipGetDevicePropertiesR0600", offsetof(Hip, properties)}, {NULL, 0}};
    static const Symbol ROCM5[] = {{"hipGetDeviceProperties", offsetof(Hip, properties)}, {NULL, 0}};
    bool is_new = runtime_resolve(api->library, R0600, api, error);
    api->arch_offset = is_new ? ARCH_OFFSET_R0600 : ARCH_OFFSET_ROCM5;
    return is_new || runtime_resolve(api->library, ROCM5, api, error);
}

static bool hip_open(Error *error) {
    if (hip())
        return true;
    Hip api = {.library = open_library()};
    if (!api.library)
        return fail(
            error, ERROR_NO_DEVICE, NULL,
            "no HIP runtime: libamdhip64.so is not under $ROCM_PATH or /opt/rocm, nor on the library path");
    int count = 0, version = 0;
    if (!runtime_resolve(api.library, SYMBOLS, &api, error) || !resolve_properties(&api, error))
        return false;
    runtime_resolve(api.library, OPTIONAL, &api, &(Error){0});
    int status = api.device_count(&count);
    if (!check_with(&api, status || count ? status : NO_DEVICE, "hipGetDeviceCount", error) ||
        !check_with(&api, api.version(&version), "hipRuntimeGetVersion", error))
        return false;
    // HIP_VERSION is 10,000,000 * major + 100,000 * minor + patch.
    api.release = version / 10000000 * 1000 + version / 100000 % 100;
    return runtime_publish(&shared_hip, &api, sizeof api, error);
}

static bool hip_current_device(int *number, Error *error) {
    return hip_check(hip()->get_device(number), "hipGetDevice", error);
}

// The target is whatever the runtime reports, features and HSA_OVERRIDE_GFX_VERSION included.
static bool hip_describe(int number, Device *device, Error *error) {
    alignas(max_align_t) char properties[PROPERTIES_ROOM] = {0};
    int count;
    if (!hip_check(hip()->device_count(&count), "hipGetDeviceCount", error))
        return false;
    if (number < 0 || number >= count)
        return fail(error, ERROR_NO_DEVICE, NULL, "there is no device %d: HIP sees %d", number, count);
    if (!hip_check(hip()->properties(properties, number), "hipGetDeviceProperties", error))
        return false;
    *device = (Device){.runtime = &HIP_RUNTIME, .number = number, .version = hip()->release};
    snprintf(device->model, sizeof device->model, "%.255s", properties);
    return target_parse(properties + hip()->arch_offset, &device->target, error);
}

static bool hip_acquire(int device, Context *context, Error *error) {
    (void)error;
    *context = (Context){.id = (uintptr_t)device + 1, .device = device};
    return true;
}

static void hip_release(const Context *context) {
    (void)context;
}

static uintptr_t hip_current(void) {
    int device;
    return hip()->get_device(&device) == 0 ? (uintptr_t)device + 1 : 0;
}

static bool hip_make_current(uintptr_t id, Error *error) {
    return hip_check(hip()->set_device((int)id - 1), "hipSetDevice", error);
}

// While any thread captures a graph in global mode, HIP refuses to unload and spoils that capture, unless
// the calling thread's mode is relaxed.
static void hip_unload(const Module *module) {
    int mode = CAPTURE_RELAXED;
    bool is_relaxed = hip()->exchange_capture_mode && hip()->exchange_capture_mode(&mode) == 0;
    hip_check(hip()->module_unload(module->handle), "hipModuleUnload", &(Error){0});
    if (is_relaxed)
        hip()->exchange_capture_mode(&mode);
}

static bool hip_load(const void *code, size_t size, const char *entry, Module *module, Error *error) {
    (void)size;
    if (!hip_check(hip()->module_load(&module->handle, code), "hipModuleLoadData", error))
        return false;
    if (hip_check(hip()->module_function(&module->function, module->handle, entry), "hipModuleGetFunction",
                  error))
        return true;
    hip_unload(module);
    return false;
}

// Before ROCm 5.4, a module's kernel on a capturing stream runs at once and is missing from the graph.
static bool check_capture(void *stream, Error *error) {
    int capturing = 0;
    if (hip()->release >= 5004 || !stream || hip()->is_capturing(stream, &capturing) != 0 || !capturing)
        return true;
    return fail(error, ERROR_DEVICE, NULL,
                "HIP %d.%d cannot capture this launch in a graph; that needs ROCm 5.4", hip()->release / 1000,
                hip()->release % 1000);
}

// The packed block is the one way of passing arguments that every version documents. HIP insists on this
// order of the five entries.
static bool hip_launch(const Module *module, const Dispatch *dispatch, Error *error) {
    size_t size = (size_t)dispatch->offsets[dispatch->count];
    void *extra[] = {(void *)PARAM_BUFFER_POINTER, dispatch->arguments, (void *)PARAM_BUFFER_SIZE, &size,
                     (void *)PARAM_END};
    return check_capture(dispatch->stream, error) &&
           hip_check(hip()->launch(module->function, dispatch->grid, 1, 1, dispatch->block, 1, 1, 0,
                                   dispatch->stream, NULL, extra),
                     "hipModuleLaunchKernel", error);
}

static void hip_ignore_captures(void) {
    int mode = CAPTURE_MODE_RELAXED;
    int (*exchange)(int *mode) = (int (*)(int *))dlsym(hip()->library, "hipThreadExchangeStreamCaptureMode");
    if (exchange)
        exchange(&mode);
}

static void *hip_library(void) {
    return hip()->library;
}

const Runtime HIP_RUNTIME = {
    .name = "hip",
    .is_loaded = hip_is_loaded,
    .open = hip_open,
    .current_device = hip_current_device,
    .describe = hip_describe,
    .acquire = hip_acquire,
    .release = hip_release,
    .current = hip_current,
    .make_current = hip_make_current,
    .load = hip_load,
    .unload = hip_unload,
    .launch = hip_launch,
    .ignore_captures = hip_ignore_captures,
    .library = hip_library,
    .check = hip_check,
};
