// Which plan a call gets: the one that it names, else the one tuned for its device, else the default.
#ifndef WEFT_DAEMON_METHODS_TUNED_H
#define WEFT_DAEMON_METHODS_TUNED_H

#include "daemon/server/call.h"

// "" for the default. It stays the same until one of the functions below changes it.
const char *tuned_choose(Call *call);

// If the call is trying a tuned plan, goes back to the default and returns true. Where `why`, which may be
// NULL, is the generator's refusal of the plan, that is recorded, so that later calls do not try it.
bool tuned_give_up(Call *call, const Error *why);

// Moves on to the next of the plans that are tuned for the call's request, on any device that its target may
// stand for.
bool tuned_next(Call *call);

#endif
