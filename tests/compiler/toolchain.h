// The real compilers, for tests. Criterion gives each test a process, so each may load its own.
#ifndef WEFT_TESTS_COMPILER_TOOLCHAIN_H
#define WEFT_TESTS_COMPILER_TOOLCHAIN_H

#include "jit/compiler/compiler.h"
#include "protocol/wire/host_module.h"

// TOOLCHAIN_ROCM is whichever weft finds by itself: on Debian 12, ROCm 5.2.
typedef enum { TOOLCHAIN_HOST, TOOLCHAIN_ROCM, TOOLCHAIN_ROCM6, TOOLCHAIN_ROCM7, TOOLCHAIN_NVRTC } Toolchain;

typedef struct {
    void *bytes;
    size_t size;
} CodeObject;

// Skips the test, and says why, if ROCm 6, 7 or NVRTC is not there. In a sanitized build, so are host
// kernels.
Compiler *toolchain_open(Toolchain toolchain);

Target toolchain_target(const char *id);

// Fails the test if the source does not compile. The caller frees the bytes.
CodeObject toolchain_compile(Compiler *compiler, const char *id, const char *source);

// Compiles for `host` and loads the result for the rest of the test.
HostModuleLaunch *toolchain_load(Compiler *compiler, const char *source);

// A path to the bytes that child processes can open too. Closing the returned descriptor ends it.
int toolchain_file(CodeObject code, char path[static 64]);

#endif
