// Checks a route before it is printed. Building a route takes its plan to be legal, and an illegal one could
// skip elements, write them twice or reach outside a buffer. This states the rules again, independently of
// the code that lists plans.
#ifndef WEFT_JIT_SCHEDULE_VERIFY_H
#define WEFT_JIT_SCHEDULE_VERIFY_H

#include "jit/schedule/route.h"

// Fails with ERROR_INTERNAL, naming the plan and the rule that it breaks.
void route_verify(const Route *route);

#endif
