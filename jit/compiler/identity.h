// A compiler's identity is a hash of tagged fields. Paths and times are not among them, so that two machines
// with the same compiler agree and can share code objects.
#ifndef WEFT_JIT_COMPILER_IDENTITY_H
#define WEFT_JIT_COMPILER_IDENTITY_H

#include "jit/compiler/info.h"
#include "protocol/wire/target.h"

#include <stddef.h>

#include <sodium.h>

typedef crypto_generichash_state Identity;

bool identity_begin(Identity *identity, Error *error);
void identity_add(Identity *identity, const char *tag, const void *bytes, size_t size);

// Each list below ends with NULL.
void identity_add_options(Identity *identity, const char *const *options);

// The variables of these names that are set.
void identity_add_environment(Identity *identity, const char *const *names);

// The loaded libraries whose file names begin with one of `prefixes`.
void identity_add_libraries(Identity *identity, const char *const *prefixes);

void identity_end(Identity *identity, CompilerInfo *info);

// The path of the first loaded library whose file name begins with `prefix`, or NULL.
const char *identity_find_library(const char *prefix);

// The first text in that library's constants that begins with `start`, or NULL.
const char *identity_find_text(const char *prefix, const char *start);

#endif
