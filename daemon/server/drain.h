// Stopping without dropping a call.
#ifndef WEFT_DAEMON_SERVER_DRAIN_H
#define WEFT_DAEMON_SERVER_DRAIN_H

#include "daemon/server/state.h"

// Stops taking calls. Those that have been sent are still answered.
void drain_begin(Daemon *daemon, const char *why);
bool drain_is_done(Daemon *daemon, uint64_t now);

// Whether any call is unanswered, or goes on in the background.
bool drain_has_calls(const Daemon *daemon);

// Whether no other thread is at work.
bool drain_queues_are_idle(const Daemon *daemon);

#endif
