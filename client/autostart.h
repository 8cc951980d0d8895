// Starting a daemon. `weftd --autostart` does the locking and detaching itself, so any number of clients may
// run it at once; all that is left here is to find the program, and to wait for its verdict.
#ifndef WEFT_CLIENT_AUTOSTART_H
#define WEFT_CLIENT_AUTOSTART_H

#include "protocol/base/error.h"

#include <stdint.h>

typedef enum {
    AUTOSTART_DONE,
    AUTOSTART_FAILED,
    AUTOSTART_IMPOSSIBLE, // there is no such program
} Autostart;

// Returns once a daemon answers at `socket`. A NULL `program` is looked for as weft.h describes.
Autostart autostart_daemon(const char *program, const char *socket, int64_t deadline, Error *error);

#endif
