// This process's toolchain, as the daemon is told of it. It is worked out for each call, so that a variable
// that is set, a library that is loaded or a package that is installed counts from then on.
#ifndef WEFT_CLIENT_TOOLCHAIN_H
#define WEFT_CLIENT_TOOLCHAIN_H

#include "protocol/wire/toolchain.h"

#include <limits.h>
#include <stddef.h>

#define PACKAGES_VARIABLE "WEFT_PYTHON_PATH"

typedef struct {
    Vendor vendor;
    int runtime;          // the version that must load the code, as 1000 * major + minor; 0 if unknown
    const char *packages; // as in weft_options
} ToolchainNeed;

// "NAME=value" texts, each with its terminator. The caller frees `*text`.
bool toolchain_describe(const ToolchainNeed *need, char **text, size_t *size, Error *error);

// The HIP runtime in the Python environment that the `weft` command came from.
bool toolchain_packaged_runtime(char path[PATH_MAX]);

#endif
