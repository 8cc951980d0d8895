// The daemon's state. It belongs to the event loop's thread.
#ifndef WEFT_DAEMON_SERVER_STATE_H
#define WEFT_DAEMON_SERVER_STATE_H

#include "cache/cache.h"
#include "daemon/base/options.h"
#include "daemon/base/serial.h"
#include "daemon/base/toolchains.h"
#include "daemon/server/envelope.h"
#include "daemon/server/listener.h"
#include "daemon/server/memo.h"

enum { RECENT_COMPILES = 1024 };

typedef struct {
    uint64_t calls, hits, misses, compiles, failures, worker_failures;
    double compile_ms, recent_ms[RECENT_COMPILES];
} Counters;

typedef struct Daemon {
    Options options;
    Listener listener;
    uv_loop_t loop;
    Cache *cache;
    Remote *remote; // or NULL
    Memo *memo;
    Envelopes envelopes;
    struct Connections *connections;
    struct Tasks *tasks;
    struct Pool *pool;
    SerialQueue parser, reader, writer, syncer; // the cache is written on `writer` alone
    Toolchains toolchains;
    Counters counters;
    size_t call_count, call_bytes;             // of the calls that clients are waiting on
    size_t background_count, background_bytes; // of prefetches that have been answered
    uv_timer_t tick;
    uv_signal_t signals[3];
    uint64_t started, last_active, last_flush, last_tick, draining_since; // on the loop's clock
    bool draining, flush_due, sync_due, skipped_tick;
} Daemon;

#endif
