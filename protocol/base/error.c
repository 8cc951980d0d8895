#include "protocol/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char *const NAMES[] = {
    "ok",
    "invalid_request",
    "invalid_argument",
    "unknown_target",
    "no_compiler",
    "compile_failed",
    "not_cached",
    "no_daemon",
    "protocol",
    "timeout",
    "busy",
    "no_device",
    "device",
    "out_of_memory",
    "access",
    "io",
    "internal",
    "cancelled",
};
enum { CODE_COUNT = sizeof NAMES / sizeof *NAMES };

// Drops the last character of a text that was cut, since it may be incomplete.
static void drop_cut_character(char *text) {
    size_t end = strlen(text);
    while (end > 0 && ((unsigned char)text[end - 1] & 0xC0) == 0x80)
        end--;
    text[end > 0 ? end - 1 : 0] = '\0';
}

bool fail(Error *error, ErrorCode code, const char *path, const char *format, ...) {
    Error fresh = {.code = code}; // the arguments may point into *error
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(fresh.message, sizeof fresh.message, format, arguments) >= (int)sizeof fresh.message)
        drop_cut_character(fresh.message);
    va_end(arguments);
    if (snprintf(fresh.path, sizeof fresh.path, "%s", path ? path : "") >= (int)sizeof fresh.path)
        drop_cut_character(fresh.path);
    *error = fresh;
    return false;
}

const char *error_code_name(ErrorCode code) {
    return NAMES[(unsigned)code < CODE_COUNT ? code : ERROR_INTERNAL];
}

ErrorCode error_code_from_name(const char *name) {
    for (int code = 0; code < CODE_COUNT; code++)
        if (strcmp(name, NAMES[code]) == 0)
            return (ErrorCode)code;
    return ERROR_INTERNAL;
}
