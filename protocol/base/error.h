// An error is a code, the path of the field at fault, and a sentence. It owns no memory, so it can be
// filled in when memory has run out, and copied freely.
#ifndef WEFT_PROTOCOL_BASE_ERROR_H
#define WEFT_PROTOCOL_BASE_ERROR_H

#include <stdbool.h>

// These numbers are public (weft.h) and their names travel on the wire: only ever append.
typedef enum {
    ERROR_NONE,
    ERROR_INVALID_REQUEST,  // a request, or the values given for its variables, breaks a rule
    ERROR_INVALID_ARGUMENT, // a call, a command or a message is misused
    ERROR_UNKNOWN_TARGET,
    ERROR_NO_COMPILER,
    ERROR_COMPILE_FAILED,
    ERROR_NOT_CACHED,
    ERROR_NO_DAEMON,
    ERROR_PROTOCOL,
    ERROR_TIMEOUT,
    ERROR_BUSY,
    ERROR_NO_DEVICE,
    ERROR_DEVICE,
    ERROR_OUT_OF_MEMORY,
    ERROR_ACCESS,
    ERROR_IO,
    ERROR_INTERNAL,
    ERROR_CANCELLED, // only in the client
} ErrorCode;

typedef struct {
    ErrorCode code;
    char path[128]; // "src.chain[1].lengths", or empty
    char message[1024];
} Error;

// Fills `error` and returns false, so that a failing function can end with `return fail(...)`.
// `path` may be NULL. Text that is too long is cut at a whole UTF-8 character.
bool fail(Error *error, ErrorCode code, const char *path, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

const char *error_code_name(ErrorCode code);

// A name from a newer peer reads as ERROR_INTERNAL.
ErrorCode error_code_from_name(const char *name);

#endif
