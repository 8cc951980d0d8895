#include "daemon/methods/admin.h"

#include "daemon/server/drain.h"
#include "daemon/workers/pool.h"
#include "daemon/workers/tasks.h"
#include "protocol/base/json_text.h"
#include "protocol/wire/release.h"

#include <string.h>
#include <unistd.h>

static json_t *text_or_null(const char *text) {
    return text ? wire_string(text) : NULL;
}

void admin_hello(Call *call) {
    const Options *options = &call->daemon->options;
    call_reply(call,
               json_pack("{s:i, s:i, s:s, s:s, s:i, s:i, s:b, s:o?, s:o?, s:o?}", "protocol", WIRE_VERSION,
                         "oldest_protocol", WIRE_OLDEST_VERSION, "release", WEFT_RELEASE, "generator",
                         JIT_GENERATOR, "pid", getpid(), "workers", (int)options->workers, "autostarted",
                         options->autostart, "cache_dir", text_or_null(options->cache_dir), "base",
                         text_or_null(options->base), "remote", text_or_null(options->remote.url)));
}

static void put_count(json_t *stats, const char *name, uint64_t count) {
    json_object_set_new(stats, name, json_integer((json_int_t)count));
}

static void put_share(json_t *stats, const char *name, double part, uint64_t whole) {
    json_object_set_new(stats, name, json_real(whole ? part / (double)whole : 0));
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void put_compile_times(json_t *stats, const Counters *counters) {
    double sorted[RECENT_COMPILES];
    size_t count = counters->compiles < RECENT_COMPILES ? counters->compiles : RECENT_COMPILES;
    memcpy(sorted, counters->recent_ms, sizeof sorted);
    qsort(sorted, count, sizeof *sorted, compare_doubles);
    put_count(stats, "compile_us_total", (uint64_t)(counters->compile_ms * 1000));
    put_share(stats, "compile_ms_mean", counters->compile_ms, counters->compiles);
    json_object_set_new(stats, "compile_ms_median", json_real(sorted[count / 2]));
    json_object_set_new(stats, "compile_ms_p99", json_real(sorted[count * 99 / 100]));
}

static void put_cache(json_t *stats, const Daemon *daemon) {
    CacheStats cache = cache_stats(daemon->cache);
    put_count(stats, "entries", cache.stores.entries);
    put_count(stats, "bytes", cache.stores.bytes);
    put_count(stats, "cache_size", cache.limit);
    put_count(stats, "tuned_plans", cache.stores.tunings);
    put_count(stats, "base_entries", cache.base_entries);
    put_count(stats, "evictions", cache.stores.evictions);
    put_count(stats, "damaged", cache.stores.damaged);
    json_object_set_new(stats, "cache_dir", wire_string(cache.folder));
    json_object_set_new(stats, "cache_writable", json_boolean(cache.writable));
    if (cache.trouble.code)
        json_object_set_new(stats, "cache_note", wire_string(cache.trouble.message));
}

static void put_remote(json_t *stats, RemoteStats remote) {
    json_object_set_new(stats, "remote_connected", json_boolean(remote.connected));
    put_count(stats, "remote_hits", remote.hits);
    put_count(stats, "remote_writes", remote.writes);
    put_count(stats, "remote_rejected", remote.rejected);
    put_count(stats, "remote_errors", remote.errors);
    put_count(stats, "remote_bytes_read", remote.bytes_read);
    put_count(stats, "remote_bytes_written", remote.bytes_written);
}

void admin_stats(Call *call) {
    Daemon *daemon = call->daemon;
    const Counters *counters = &daemon->counters;
    json_t *stats = must(json_object());
    size_t workers, busy;
    pool_count(daemon->pool, &workers, &busy);
    put_count(stats, "compiles", counters->compiles);
    put_count(stats, "hits", counters->hits);
    put_count(stats, "misses", counters->misses);
    put_share(stats, "hit_rate", (double)counters->hits, counters->hits + counters->misses);
    put_compile_times(stats, counters);
    put_count(stats, "compile_failures", counters->failures);
    put_count(stats, "queue_depth", tasks_queued(daemon));
    put_count(stats, "workers", workers);
    put_count(stats, "workers_busy", busy);
    put_count(stats, "worker_failures", counters->worker_failures);
    put_count(stats, "connections", connections_count(daemon));
    put_count(stats, "calls", counters->calls);
    put_count(stats, "uptime_s", (uv_now(&daemon->loop) - daemon->started) / 1000);
    json_object_set_new(stats, "release", json_sprintf(RELEASE_PREFIX "%s", JIT_GENERATOR));
    put_cache(stats, daemon);
    if (daemon->remote)
        put_remote(stats, remote_stats(daemon->remote));
    // As text, so that these reals alone are rounded.
    char *text = must(json_text_write(stats, JSON_REAL_PRECISION(6)));
    Bytes *out = call_begin_reply(call);
    bytes_append_text(out, ",\"stats\":");
    bytes_append_text(out, text);
    bytes_append_text(out, "}\n");
    free(text);
    json_decref(stats);
    call_end(call);
}

static json_t *describe_toolchain(const Toolchain *toolchain) {
    json_t *item = json_pack("{s:s, s:b, s:b}", "vendor", VENDOR_NAMES[toolchain->vendor], "ok",
                             toolchain->present, "daemons_choice", toolchain->inherits);
    json_object_update_new(item, toolchain->present
                                     ? worker_describe_compiler(&toolchain->info)
                                     : json_pack("{s:o}", "error", wire_error_to_json(&toolchain->why_not)));
    return item;
}

static void after_probe(Call *call, const Outcome *outcome) {
    (void)outcome;
    json_array_append_new(call->progress.compilers, describe_toolchain(call->toolchain));
    admin_compilers(call);
}

// With a target, the one for that; else the daemon's own for each vendor in turn.
void admin_compilers(Call *call) {
    json_t *list = call->progress.compilers =
        call->progress.compilers ? call->progress.compilers : json_array();
    size_t done = json_array_size(list);
    bool is_for_one = call_text(call, "target");
    if (done == (is_for_one ? 1 : VENDOR_COUNT)) {
        call_reply(call, json_pack("{s:o}", "compilers", list));
        return;
    }
    if (!is_for_one) {
        toolchain_release(call->toolchain);
        call->toolchain = toolchains_own(&call->daemon->toolchains, (Vendor)done);
    }
    if (call->toolchain->present)
        after_probe(call, NULL);
    else
        tasks_probe(call, after_probe);
}

void admin_stop(Call *call) {
    Daemon *daemon = call->daemon;
    call->connection->awaits_exit = true;
    call_reply(call, json_pack("{s:i}", "pid", getpid()));
    drain_begin(daemon, "a client asked");
}
