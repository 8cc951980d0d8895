// HIP source -> code object, through hipRTC, NVRTC or the system's C++ compiler. The libraries are loaded
// with dlopen. They are not thread-safe and can crash, so only a worker process opens one.
#ifndef WEFT_JIT_COMPILER_COMPILER_H
#define WEFT_JIT_COMPILER_COMPILER_H

#include "jit/compiler/info.h"
#include "protocol/wire/target.h"

#include <stddef.h>

// Once in a process, before compiler_open(): moves into `folder`, which must be private and empty, and makes
// the environment one in which the compilers keep their files there.
bool compiler_isolate(const char *folder, Error *error);

// ERROR_NO_COMPILER says what was looked for, and where.
bool compiler_open(Vendor vendor, Compiler **compiler, Error *error);
const CompilerInfo *compiler_info(const Compiler *compiler);

// The caller frees *code. A processor that this compiler does not know is ERROR_UNKNOWN_TARGET.
bool compiler_compile(Compiler *compiler, const Target *target, const char *source, void **code, size_t *size,
                      Error *error);

void compiler_close(Compiler *compiler);

#endif
