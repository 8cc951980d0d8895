#include "tests/compiler/toolchain.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Criterion keeps its own note of a skip to itself unless it is verbose.
static void skip(const char *why) {
    fprintf(stderr, "[SKIP] %s::%s: %s\n", criterion_current_test->category, criterion_current_test->name,
            why);
    cr_skip_test("%s", why);
}

static void choose_rocm6(void) {
    const char *prefix = getenv("WEFT_TEST_ROCM6");
    if (!prefix || !*prefix)
        skip("needs ROCm 6: set WEFT_TEST_ROCM6 to its prefix");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/lib/libhiprtc.so.6", prefix);
    setenv("WEFT_HIPRTC", path, 1);
}

// Debian's can be loaded only by the copies of the test programs in build/rocm7.
static void choose_rocm7(void) {
    static const char LIBRARY[] = "libhiprtc.so.7";
    if (!dlopen(LIBRARY, RTLD_LAZY))
        skip(ROCM7_ABSENCE[0] ? ROCM7_ABSENCE : "only the copy of this program in rocm7/ can load ROCm 7");
    setenv("WEFT_HIPRTC", LIBRARY, 1);
}

Compiler *toolchain_open(Toolchain toolchain) {
    static const Vendor VENDORS[] = {VENDOR_HOST, VENDOR_AMD, VENDOR_AMD, VENDOR_AMD, VENDOR_NVIDIA};
    if (toolchain == TOOLCHAIN_ROCM6)
        choose_rocm6();
    if (toolchain == TOOLCHAIN_ROCM7)
        choose_rocm7();
#ifdef __SANITIZE_ADDRESS__
    setenv("WEFT_HOST_FLAGS", "-O0 -fsanitize=address,undefined -fno-sanitize-recover=all", 0);
#endif
    Compiler *compiler = NULL;
    Error error;
    bool opened = compiler_open(VENDORS[toolchain], &compiler, &error);
    if (!opened && toolchain == TOOLCHAIN_NVRTC && strstr(error.message, "is not installed"))
        skip(error.message);
    cr_assert(opened, "%s", error.message);
    return compiler;
}

Target toolchain_target(const char *id) {
    Target target;
    Error error;
    cr_assert(target_parse(id, &target, &error), "%s", error.message);
    return target;
}

CodeObject toolchain_compile(Compiler *compiler, const char *id, const char *source) {
    Target target = toolchain_target(id);
    CodeObject code = {0};
    Error error;
    cr_assert(compiler_compile(compiler, &target, source, &code.bytes, &code.size, &error), "%s: %s", id,
              error.message);
    return code;
}

int toolchain_file(CodeObject code, char path[static 64]) {
    int fd = memfd_create("code", 0);
    cr_assert(fd >= 0 && write(fd, code.bytes, code.size) == (ssize_t)code.size);
    snprintf(path, 64, "/proc/self/fd/%d", fd);
    return fd;
}

HostModuleLaunch *toolchain_load(Compiler *compiler, const char *source) {
    char path[64];
    CodeObject code = toolchain_compile(compiler, "host", source);
    toolchain_file(code, path); // left open, or the loader would take the next library for this one
    free(code.bytes);
    void *library = dlopen(path, RTLD_NOW);
    cr_assert_not_null(library, "%s", dlerror());
    HostModuleLaunch *launch = (HostModuleLaunch *)dlsym(library, HOST_MODULE_ENTRY);
    cr_assert_not_null(launch);
    return launch;
}
