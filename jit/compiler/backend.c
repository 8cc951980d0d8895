#include "jit/compiler/backend.h"

#include <stdlib.h>
#include <string.h>

const char *compiler_setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool compiler_rejected(const char *compiler, const char *log, Error *error) {
    const char *first = strstr(log, "error");
    while (first && first > log && first[-1] != '\n')
        first--;
    if (!*log)
        log = "it gave no reason; is its temporary folder full or unwritable?";
    return fail(error, ERROR_COMPILE_FAILED, NULL, "%s failed: %s", compiler, first ? first : log);
}
