// The methods that look after the cache: `cache_list`, `cache_verify` and `cache_prune`.
#ifndef WEFT_DAEMON_METHODS_UPKEEP_H
#define WEFT_DAEMON_METHODS_UPKEEP_H

#include "daemon/server/call.h"

void upkeep_list(Call *call);
void upkeep_verify(Call *call);
void upkeep_prune(Call *call);

#endif
