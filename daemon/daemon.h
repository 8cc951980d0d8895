// weftd is one event loop. A call goes through these files:
//
//   server/connection.c   bytes in and out, and the bounds on what a client may cost
//   server/call.c         a line becomes a Call, with its request's key
//   methods/methods.c     the table of methods
//   methods/kernels.c     compile and prefetch: a hit is answered here and now
//   workers/tasks.c       a miss waits for a task: one for each key, taken fairly, shared with the fleet
//   workers/pool.c        worker processes, which run workers/worker.c
//
// The loop itself only looks things up. Long requests are parsed, and the cache is written, on serial queues;
// proofs, plans and compiles run in workers. Includes point from methods/ to workers/, server/ and base/.
#ifndef WEFT_DAEMON_DAEMON_H
#define WEFT_DAEMON_DAEMON_H

#include "daemon/server/state.h"

// With `options` and `listener` set, opens all the rest.
bool daemon_open(Daemon *daemon, Error *error);

// Serves until it has drained, and then lets go of the workers, the cache and the socket.
void daemon_run(Daemon *daemon);

#endif
