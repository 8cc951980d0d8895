#include "client/status.h"

#include <assert.h>
#include <string.h>

static_assert((int)WEFT_NO_DEVICE == (int)ERROR_NO_DEVICE && (int)WEFT_CANCELLED == (int)ERROR_CANCELLED,
              "weft_status repeats ErrorCode");
static_assert(sizeof(weft_error) == sizeof(Error) &&
                  offsetof(weft_error, message) == offsetof(Error, message),
              "weft_error repeats Error");

const char *weft_version(void) {
    return WEFT_RELEASE;
}

const char *weft_status_name(weft_status status) {
    return error_code_name((ErrorCode)status);
}

weft_status status_export(const Error *inner, weft_error *error) {
    if (error)
        memcpy(error, inner, sizeof *error);
    return (weft_status)inner->code;
}
