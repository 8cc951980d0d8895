#include "jit/compiler/compiler.h"

#include "jit/compiler/backend.h"
#include "protocol/wire/toolchain.h"

#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

// Keeps a relative path in a variable pointing where it did before the process moves.
static bool anchor(const char *name) {
    const char *path = compiler_setting(name);
    char here[PATH_MAX], whole[2 * PATH_MAX];
    if (!path || !toolchain_is_relative(path) || !getcwd(here, sizeof here))
        return true;
    snprintf(whole, sizeof whole, "%s/%s", here, path);
    return setenv(name, whole, 1) == 0;
}

bool compiler_isolate(const char *folder, Error *error) {
    static const char *const FOLDERS[] = {"TMPDIR", "TMP", "TEMP", "TEMPDIR", "HOME", "XDG_CACHE_HOME"};
    // These would let a stray header in, or make a compiler leave files behind.
    static const char *const UNWANTED[] = {"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH",
                                           "DEPENDENCIES_OUTPUT", "AMD_COMGR_SAVE_TEMPS"};
    char here[PATH_MAX];
    bool ok = true;
    for (const Setting *setting = TOOLCHAIN_SETTINGS; setting->name; setting++)
        ok = ok && (setting->kind > SETTING_PLACE || anchor(setting->name));
    ok = ok && chdir(folder) == 0 && access(".", W_OK) == 0 && getcwd(here, sizeof here);
    for (size_t i = 0; i < COUNT(FOLDERS); i++)
        ok = ok && setenv(FOLDERS[i], here, 1) == 0;
    for (size_t i = 0; i < COUNT(UNWANTED); i++)
        ok = ok && unsetenv(UNWANTED[i]) == 0;
    // A compile frees most of what it allocates. Keeping that saves the next one over a thousand page faults.
    mallopt(M_TRIM_THRESHOLD, 32 << 20);
    mallopt(M_MMAP_THRESHOLD, 8 << 20);
    // weft's cache is the only one.
    ok = ok && setenv("AMD_COMGR_CACHE", "0", 1) == 0 && setenv("CUDA_CACHE_DISABLE", "1", 1) == 0 &&
         setenv("CCACHE_DISABLE", "1", 1) == 0;
    return ok || fail(error, ERROR_IO, NULL, "cannot compile in %s: %s", folder, strerror(errno));
}

bool compiler_open(Vendor vendor, Compiler **compiler, Error *error) {
    const Backend *backend = vendor == VENDOR_AMD      ? &HIPRTC_BACKEND
                             : vendor == VENDOR_NVIDIA ? &NVRTC_BACKEND
                                                       : &HOST_BACKEND;
    Compiler *opened = calloc(1, backend->size);
    if (!opened)
        return fail(error, ERROR_OUT_OF_MEMORY, NULL, "out of memory");
    opened->backend = backend;
    if (!backend->open(opened, error)) {
        if (error->code == ERROR_COMPILE_FAILED) // it cannot compile even a probe
            error->code = ERROR_NO_COMPILER;
        compiler_close(opened);
        return false;
    }
    *compiler = opened;
    return true;
}

const CompilerInfo *compiler_info(const Compiler *compiler) {
    return &compiler->info;
}

bool compiler_compile(Compiler *compiler, const Target *target, const char *source, void **code, size_t *size,
                      Error *error) {
    CodeObject result;
    if (!compiler->backend->compile(compiler, target, source, &result, error))
        return false;
    *code = result.bytes;
    *size = result.size;
    return true;
}

void compiler_close(Compiler *compiler) {
    if (compiler && compiler->backend->close)
        compiler->backend->close(compiler);
    free(compiler);
}
