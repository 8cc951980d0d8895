// The methods about the daemon itself: `hello`, `stats`, `compilers` and `stop`.
#ifndef WEFT_DAEMON_METHODS_ADMIN_H
#define WEFT_DAEMON_METHODS_ADMIN_H

#include "daemon/server/call.h"

void admin_hello(Call *call);
void admin_stats(Call *call);
void admin_compilers(Call *call);
void admin_stop(Call *call);

#endif
