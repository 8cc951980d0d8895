// Work for the workers, and the calls that wait for it.
//
// There is one compile for each key, however many ask. Tasks are taken by turns, so a client with one task
// waits behind at most one of each other client's, and prefetches go last. A task that no one waits for any
// more is dropped. With a remote, a compile first looks there, and takes the lease only once a worker is free
// for it, so that no node sits on a lease while another could be compiling.
#ifndef WEFT_DAEMON_WORKERS_TASKS_H
#define WEFT_DAEMON_WORKERS_TASKS_H

#include "daemon/server/call.h"
#include "daemon/workers/worker.h"

typedef struct Outcome {
    const Error *error; // NULL if it went well
    const Entry *entry; // of a compile; it is in the cache by now
    bool from_remote;
    const char *fields; // of another task: a JSON object's text
} Outcome;

typedef void Resume(Call *call, const Outcome *outcome);

struct Tasks *tasks_new(void);

// Each ends in resume(call, outcome), perhaps before it returns. The last two need call->request.
void tasks_probe(Call *call, Resume *resume); // brings call->toolchain up to date
void tasks_compile(Call *call, const Record *wanted, Resume *resume);
void tasks_ask(Call *call, TaskKind kind, const char *plan, Resume *resume);

// Only looks in the remote, for the compiler of `wanted`, or for any if that is "". `entry` is NULL on a
// miss.
void tasks_fetch(Call *call, const Record *wanted, Resume *resume);

// Starts queued tasks while there are workers for them.
void tasks_dispatch(void *daemon);

size_t tasks_queued(const Daemon *daemon);

#endif
