// The methods that run the generator but no compiler: `source`, `explain`, `plans` and `record_plan`.
#ifndef WEFT_DAEMON_METHODS_PLANS_H
#define WEFT_DAEMON_METHODS_PLANS_H

#include "daemon/server/call.h"

void plans_source(Call *call);
void plans_explain(Call *call);
void plans_list(Call *call);
void plans_record(Call *call);

#endif
