// `bind`: runs a stored launch description for a client that cannot.
#ifndef WEFT_DAEMON_METHODS_BIND_H
#define WEFT_DAEMON_METHODS_BIND_H

#include "daemon/server/call.h"

void bind_launch(Call *call);

#endif
