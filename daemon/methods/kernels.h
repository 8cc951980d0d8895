// `compile` and `prefetch`: the methods that give a kernel.
#ifndef WEFT_DAEMON_METHODS_KERNELS_H
#define WEFT_DAEMON_METHODS_KERNELS_H

#include "daemon/server/call.h"

void kernels_compile(Call *call);
void kernels_prefetch(Call *call);

#endif
