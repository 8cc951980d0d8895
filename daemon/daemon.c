#include "daemon/daemon.h"

#include "daemon/base/process.h"
#include "daemon/methods/methods.h"
#include "daemon/server/drain.h"
#include "daemon/workers/pool.h"
#include "daemon/workers/tasks.h"
#include "protocol/wire/release.h"

#include <string.h>
#include <unistd.h>

enum {
    TICK_MS = 500,
    FLUSH_MS = 60000, // between writes of the entries' times of use
    URGENT_FLUSH_MS = 5000,
};

static void sync_cache(void *context) {
    cache_sync(((Daemon *)context)->cache, &(Error){0}); // a kernel that is lost is compiled again
}

static void flush_uses(void *context) {
    if (cache_flush(((Daemon *)context)->cache))
        sync_cache(context);
}

static void tend_cache(Daemon *daemon, uint64_t now) {
    cache_refresh(daemon->cache);
    daemon->flush_due |= cache_is_behind(daemon->cache) && serial_is_idle(&daemon->writer);
    if (now - daemon->last_flush >= (daemon->flush_due ? URGENT_FLUSH_MS : FLUSH_MS)) {
        daemon->last_flush = now;
        daemon->flush_due = false;
        serial_add(&daemon->writer, flush_uses, NULL, daemon);
    }
    if (daemon->sync_due && serial_is_idle(&daemon->syncer)) {
        daemon->sync_due = false;
        serial_add(&daemon->syncer, sync_cache, NULL, daemon);
    }
}

// After a pause, as of a job that was suspended, no one is judged before what they sent has been read.
static bool was_paused(Daemon *daemon, uint64_t now) {
    uint64_t gap = now - daemon->last_tick;
    daemon->last_tick = now;
    daemon->skipped_tick = gap >= 2 * TICK_MS && !daemon->skipped_tick; // but a busy loop is still tended
    if (daemon->skipped_tick && daemon->draining)
        daemon->draining_since = daemon->draining_since + gap < now ? daemon->draining_since + gap : now;
    return daemon->skipped_tick;
}

static void on_tick(uv_timer_t *timer) {
    Daemon *daemon = timer->data;
    uint64_t now = uv_now(&daemon->loop), idle_exit = daemon->options.idle_exit_ms;
    if (was_paused(daemon, now))
        return;
    if (drain_has_calls(daemon))
        daemon->last_active = now;
    connections_tend(daemon);
    if (daemon->draining) {
        if (drain_is_done(daemon, now))
            uv_stop(&daemon->loop);
        return;
    }
    pool_tend(daemon->pool);
    tend_cache(daemon, now);
    log_rotate();
    if (idle_exit && now - daemon->last_active >= idle_exit)
        drain_begin(daemon, "idle");
    else if (!listener_is_reachable(&daemon->listener))
        drain_begin(daemon, "the socket's file was removed");
}

static void on_signal(uv_signal_t *handle, int number) {
    Daemon *daemon = handle->data;
    if (daemon->draining && number == SIGINT) // someone at a terminal does not want to wait
        uv_stop(&daemon->loop);
    drain_begin(daemon, strsignal(number));
}

static void watch_signals(Daemon *daemon) {
    static const int NUMBERS[] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < sizeof NUMBERS / sizeof *NUMBERS; i++) {
        struct sigaction inherited;
        sigaction(NUMBERS[i], NULL, &inherited);
        if (NUMBERS[i] == SIGHUP && inherited.sa_handler == SIG_IGN) // under nohup
            continue;
        uv_signal_init(&daemon->loop, &daemon->signals[i]);
        daemon->signals[i].data = daemon;
        uv_signal_start(&daemon->signals[i], on_signal, NUMBERS[i]);
    }
}

bool daemon_open(Daemon *daemon, Error *error) {
    Options *options = &daemon->options;
    options->workers = options->workers ? options->workers : options_usual_workers();
    setenv("UV_THREADPOOL_SIZE", "5", 1); // one for each serial queue, and one for the remote's name
    int status = uv_loop_init(&daemon->loop);
    if (status)
        return fail(error, ERROR_IO, NULL, "cannot start the event loop: %s", uv_strerror(status));
    watch_signals(daemon);
    if (options->remote.url && !(daemon->remote = remote_open(&daemon->loop, &options->remote, error)))
        return false;
    if (!options->cache_dir)
        log_warning("there is no home folder, so the cache is in memory; set WEFT_CACHE_DIR");
    daemon->cache = cache_open(
        &(CacheOptions){options->cache_dir, options->base, options->cache_size, log_warning}, error);
    if (!daemon->cache)
        return false;
    daemon->parser = daemon->reader = daemon->writer = daemon->syncer = (SerialQueue){.loop = &daemon->loop};
    toolchains_init(&daemon->toolchains, !options->autostart);
    daemon->memo = memo_new();
    daemon->pool = pool_new(&daemon->loop, options, tasks_dispatch, daemon);
    daemon->tasks = tasks_new();
    connections_open(daemon, (Receiver){call_read, methods_dispatch, call_end});
    uv_update_time(&daemon->loop);
    daemon->started = daemon->last_active = daemon->last_flush = daemon->last_tick = uv_now(&daemon->loop);
    uv_timer_init(&daemon->loop, &daemon->tick);
    daemon->tick.data = daemon;
    uv_timer_start(&daemon->tick, on_tick, TICK_MS, TICK_MS);
    log_at(LOG_INFO, "weftd %s (generator %s) listens on %s, with up to %d workers", WEFT_RELEASE,
           JIT_GENERATOR, options->socket, (int)options->workers);
    return true;
}

void daemon_run(Daemon *daemon) {
    uv_run(&daemon->loop, UV_RUN_DEFAULT);
    pool_close(daemon->pool);
    if (!drain_queues_are_idle(
            daemon)) // a thread is still in the cache, which survives this as it would a kill
        _exit(0);
    cache_close(daemon->cache);
    listener_close(&daemon->listener);
    log_at(LOG_INFO, "stopped");
}
