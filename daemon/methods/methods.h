// The table of docs/protocol.md's methods, and the checks on their fields.
#ifndef WEFT_DAEMON_METHODS_METHODS_H
#define WEFT_DAEMON_METHODS_METHODS_H

#include "daemon/server/call.h"

// Checks a call that has come in full, with its raw bytes, and hands it to its method.
void methods_dispatch(Call *call, const char *data);

#endif
