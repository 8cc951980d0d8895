// The worker processes. Each has one toolchain. They start when first needed and then stay, with their
// compiler loaded. One that crashes, hangs or swells is killed with all its children, its folder is removed,
// and the next order starts another.
#ifndef WEFT_DAEMON_WORKERS_POOL_H
#define WEFT_DAEMON_WORKERS_POOL_H

#include "daemon/base/options.h"
#include "daemon/base/toolchains.h"
#include "protocol/wire/wire.h"

typedef struct Pool Pool;
typedef struct Worker Worker;

typedef struct {
    const WireMessage *reply; // NULL if there is none
    Error error;              // then why not
    bool worth_retrying;      // another worker may fare better
} WorkerResult;

typedef void WorkerDone(void *context, const WorkerResult *result);

// vacancy(context) is called whenever a worker may have become available.
Pool *pool_new(uv_loop_t *loop, const Options *options, void (*vacancy)(void *context), void *context);

bool pool_has_room(const Pool *pool);

// Takes an idle worker, which must have the toolchain if it `compiles`, or else starts one, even past
// the limit. Give it to pool_run() or pool_release().
Worker *pool_reserve(Pool *pool, Toolchain *toolchain, bool compiles, Error *error);
void pool_release(Worker *worker);

// `done` is called from the loop, within the compile time-out. The worker is released by then.
void pool_run(Worker *worker, const json_t *order, const char *data, WorkerDone *done, void *context);

// Replaces a toolchain's workers, each when it has finished its order.
void pool_renew(Pool *pool, const Toolchain *toolchain);

void pool_count(const Pool *pool, size_t *running, size_t *busy);

// Now and then: ends all but one of the workers that have long been idle.
void pool_tend(Pool *pool);

// After the loop has stopped.
void pool_close(Pool *pool);

#endif
