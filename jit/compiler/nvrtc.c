// NVIDIA cubins through NVRTC. A cubin loads without the driver's own compiler, which PTX would need.
#include "jit/compiler/identity.h"
#include "jit/compiler/rtc.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const RtcSearch SEARCH = {
    .title = "NVRTC",
    .prefix = "nvrtc",
    .output = "CUBIN",
    .variable = "WEFT_NVRTC",
    .roots = {"$CUDA_HOME", "$CUDA_PATH", "/usr/local/cuda"},
    .vendor = VENDOR_NVIDIA,
    .remedy = "Install the CUDA toolkit, or in Python nvidia-cuda-nvrtc (nvidia-cuda-nvrtc-cu12 for CUDA 12)",
};

static const struct {
    const char *option;
    int since; // 1000 * major + minor
} OPTIONS[] = {
    {"--std=c++17", 0},
    {"--fmad=false", 0},
    {"--disable-warnings", 0},
    {"--builtin-move-forward=false", 0},
    {"--builtin-initializer-list=false", 0},
    {"--minimal", 12004},  // leaves out the declarations of textures and the device runtime
    {"--no-cache", 12009}, // NVRTC's own cache lives in the driver, which it would start
    // A quarter quicker, and the kernels are as fast. The higher levels no longer unroll loops.
    {"--Ofast-compile=min", 12009},
};
enum { OPTION_COUNT = sizeof OPTIONS / sizeof *OPTIONS };

// Compiling it also pays for all that NVRTC loads on first use, before any request waits.
static const char PROBE[] = "extern \"C\" __global__ void probe(int *p) { p[threadIdx.x] = 1; }\n";

typedef struct {
    Compiler base;
    Rtc rtc;
    char architecture[64];
    const char *options[OPTION_COUNT + 2];
} Nvrtc;

static bool run(Nvrtc *nv, const char *processor, const char *source, CodeObject *code, Error *error) {
    snprintf(nv->architecture, sizeof nv->architecture, "--gpu-architecture=%s", processor);
    return rtc_compile(&nv->rtc, source, nv->options, NULL, code, error);
}

// NVRTC asks the loader for it by name, and in a wheel that is on no path.
static bool preload_builtins(const Rtc *rtc, int major, int minor, Error *error) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*slibnvrtc-builtins.so.%d.%d", (int)(basename(rtc->path) - rtc->path),
             rtc->path, major, minor);
    return access(path, F_OK) != 0 || dlopen(path, RTLD_LAZY | RTLD_LOCAL) ||
           fail(error, ERROR_NO_COMPILER, NULL, "NVRTC needs %s, which cannot be loaded: %s", path,
                dlerror());
}

static bool open_nvrtc(Compiler *compiler, Error *error) {
    Nvrtc *nv = (Nvrtc *)compiler;
    int (*get_version)(int *major, int *minor), major = 0, minor = 0;
    if (!rtc_load(&nv->rtc, &SEARCH, error))
        return false;
    if (!rtc_symbol(nv->rtc.library, "nvrtcVersion", &get_version) || get_version(&major, &minor) != 0)
        return fail(error, ERROR_NO_COMPILER, NULL, "%s does not tell its version", nv->rtc.path);
    snprintf(compiler->info.name, sizeof compiler->info.name, "NVRTC %d.%d (%.340s)", major, minor,
             nv->rtc.path);
    compiler->info.oldest_runtime = 1000 * major; // a cubin loads on any driver of its major version
    if (!preload_builtins(&nv->rtc, major, minor, error))
        return false;

    int count = 0;
    nv->options[count++] = nv->architecture;
    for (int i = 0; i < OPTION_COUNT; i++)
        if (1000 * major + minor >= OPTIONS[i].since)
            nv->options[count++] = OPTIONS[i].option;

    CodeObject probe;
    Identity identity;
    if (!identity_begin(&identity, error) || !run(nv, "sm_80", PROBE, &probe, error))
        return false;
    identity_add_libraries(&identity,
                           (const char *const[]){basename(nv->rtc.path), "libnvrtc-builtins", NULL});
    identity_add_options(&identity, nv->options);
    identity_add_environment(&identity, (const char *const[]){"NVRTC_APPEND_FLAGS", "NV_NVVM_VERSION", NULL});
    identity_add(&identity, "probe", probe.bytes, probe.size);
    identity_end(&identity, &compiler->info);
    free(probe.bytes);
    return true;
}

static bool compile_nvrtc(Compiler *compiler, const Target *target, const char *source, CodeObject *code,
                          Error *error) {
    if (run((Nvrtc *)compiler, target->processor, source, code, error))
        return true;
    if (strstr(error->message, "--gpu-architecture"))
        fail(error, ERROR_UNKNOWN_TARGET, "target",
             "unknown target %s: the installed CUDA, %s, does not know it. Set WEFT_NVRTC to a library that "
             "does",
             target->id, compiler->info.name);
    return false;
}

const Backend NVRTC_BACKEND = {sizeof(Nvrtc), open_nvrtc, compile_nvrtc, NULL};
