// What the three compilers behind compiler.h have in common.
#ifndef WEFT_JIT_COMPILER_BACKEND_H
#define WEFT_JIT_COMPILER_BACKEND_H

#include "jit/compiler/info.h"
#include "protocol/wire/target.h"

#include <stddef.h>

typedef struct {
    void *bytes; // from malloc
    size_t size;
} CodeObject;

// A backend's own state is a struct of `size` bytes that begins with a Compiler, and starts zeroed.
typedef struct {
    size_t size;
    bool (*open)(Compiler *compiler, Error *error);
    bool (*compile)(Compiler *compiler, const Target *target, const char *source, CodeObject *code,
                    Error *error);
    void (*close)(Compiler *compiler); // may be NULL; also follows an open() that failed
} Backend;

struct Compiler {
    const Backend *backend;
    CompilerInfo info;
};

extern const Backend HIPRTC_BACKEND, NVRTC_BACKEND, HOST_BACKEND;

// The value of an environment variable, or NULL if it is unset or empty.
const char *compiler_setting(const char *name);

// Fails with ERROR_COMPILE_FAILED, quoting the compiler's log from its first error on.
bool compiler_rejected(const char *compiler, const char *log, Error *error);

#endif
