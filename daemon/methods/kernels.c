// serve() is the whole decision. Whenever it has to wait, for the compiler's
// identity, the request's parsing or the remote, it starts over afterwards, since the cache may have changed
// meanwhile.
#include "daemon/methods/kernels.h"

#include "daemon/methods/lookup.h"
#include "daemon/methods/tuned.h"
#include "daemon/workers/pool.h"
#include "daemon/workers/tasks.h"

#include <string.h>

static Handler serve;

static bool is_prefetch(const Call *call) {
    return call->progress.prefetches;
}

static void count(const Call *call) {
    Counters *counters = &call->daemon->counters;
    ++*(call->progress.missed ? &counters->misses : &counters->hits);
}

// As text, since this is the path of every hit.
static void send_kernel(Call *call, const Entry *entry) {
    char key[KEY_TEXT_SIZE], size[40];
    Bytes *out = call_begin_reply(call);
    key_to_text(&entry->key, key);
    bytes_append_text(out, ",\"key\":\"");
    bytes_append_text(out, key);
    bytes_append_text(out, call->progress.compiled ? "\",\"cached\":false" : "\",\"cached\":true");
    bytes_append_text(out, call->progress.tuned_plan ? ",\"tuned\":true" : ",\"tuned\":false");
    call_append_members(out, entry->record.facts);
    snprintf(size, sizeof size, ",\"code_size\":%zu}\n", entry->code.size);
    bytes_append_text(out, size);
    bytes_append(out, entry->code.data, entry->code.size);
    call_end(call);
}

// A warm-up has no device, so it makes the kernel of every tuned plan as well as the default's.
static void prefetch_next(Call *call) {
    const Wish *wish = &call->wish;
    if (!*wish->device && !*wish->plan && !*wish->plan_for && tuned_next(call)) {
        call->progress.asked_remote = false;
        serve(call);
        return;
    }
    char key[KEY_TEXT_SIZE];
    key_to_text(&call->progress.key, key);
    call_reply(call, json_pack("{s:s, s:b}", "key", key, "cached", !call->progress.compiled));
}

static void deliver(Call *call, const Entry *entry) {
    if (!call->progress.has_key) {
        count(call);
        call->progress.key = entry->key;
        call->progress.has_key = true;
    }
    if (is_prefetch(call))
        prefetch_next(call);
    else
        send_kernel(call, entry);
}

// A tuned plan is only ever an improvement: whatever goes wrong with it, the default is tried.
static void fall_back(Call *call, const Error *error) {
    bool was_tuned = tuned_give_up(call, error);
    Error told = *error;
    if (call->toolchain->inherits &&
        (error->code == ERROR_NO_COMPILER || error->code == ERROR_UNKNOWN_TARGET))
        fail(&told, error->code, error->path,
             "%s (the client named no compiler, so the daemon's environment chose)", error->message);
    if (call->progress.has_key) {
        prefetch_next(call);
    } else if (was_tuned) {
        serve(call);
    } else {
        call->progress.missed = true;
        count(call);
        call_fail(call, &told);
    }
}

static void after_probe(Call *call, const Outcome *outcome) {
    (void)outcome;
    call->progress.probed = true;
    serve(call);
}

static void after_task(Call *call, const Outcome *outcome) {
    if (outcome->error && outcome->error->code == ERROR_NO_COMPILER && !call->progress.lost_compiler) {
        call->progress.lost_compiler = true; // so other compilers' entries will do now
        serve(call);
    } else if (outcome->error) {
        fall_back(call, outcome->error);
    } else if (outcome->entry && record_loads_on(&outcome->entry->record, call->wish.runtime)) {
        call->progress.missed = true;
        call->progress.compiled |= !outcome->from_remote;
        deliver(call, outcome->entry);
    } else {
        serve(call);
    }
}

static void refuse(Call *call, const Record *wanted, const Toolchain *compiler) {
    Error error;
    char missing[600] = "the cache is not used for this call";
    int needed = compiler->info.oldest_runtime, runtime = call->wish.runtime;
    if (!call->progress.recompiles)
        lookup_explain_miss(call, wanted, missing, sizeof missing);
    if (call_flag(call, "cache_only"))
        fail(&error, ERROR_NOT_CACHED, NULL, "%s, and cache_only forbids a compile", missing);
    else if (!compiler->present)
        fail(&error, compiler->why_not.code, NULL, "%s, and it cannot be compiled: %s", missing,
             compiler->why_not.message);
    else
        fail(&error, ERROR_NO_COMPILER, "runtime",
             "the client's runtime %d.%d cannot load code from %s, which needs %d.%d or later; set %s to "
             "a compiler that is no newer than the runtime",
             runtime / 1000, runtime % 1000, compiler->info.name, needed / 1000, needed % 1000,
             compiler->vendor == VENDOR_AMD ? "WEFT_HIPRTC" : "WEFT_NVRTC");
    fall_back(call, &error);
}

// Sends a prefetch's early reply. False if that ended the call.
static bool release_client(Call *call) {
    if (!is_prefetch(call) || !call->connection || call_flag(call, "wait") ||
        call_go_on_alone(call, json_pack("{s:b}", "cached", call->progress.has_key)))
        return true;
    call_refuse(call, ERROR_BUSY, NULL, "too many prefetches are queued; try again later, or with \"wait\"");
    return false;
}

static void probe(Call *call) {
    if (release_client(call))
        tasks_probe(call, after_probe);
}

static bool change_toolchain(Call *call) {
    Toolchain *other = toolchains_instead_of(&call->daemon->toolchains, call->toolchain, call->client);
    if (!other)
        return false;
    toolchain_release(call->toolchain);
    call->toolchain = other;
    call->progress.probed = false;
    return true;
}

static void serve_miss(Call *call, const Record *wanted, const Toolchain *compiler) {
    Progress *progress = &call->progress;
    bool cache_only = call_flag(call, "cache_only");
    bool loadable = !call->wish.runtime || compiler->info.oldest_runtime <= call->wish.runtime;
    if (compiler->present && loadable && !cache_only) {
        if (release_client(call))
            tasks_compile(call, wanted, after_task);
    } else if (call->daemon->remote && !progress->asked_remote && !progress->recompiles && loadable) {
        progress->asked_remote = true;
        if (release_client(call))
            tasks_fetch(call, wanted, after_task);
    } else if (!compiler->present && !progress->probed) {
        probe(call); // one may have been installed since
    } else if (!compiler->present && change_toolchain(call)) {
        serve(call);
    } else {
        refuse(call, wanted, compiler);
    }
}

static void serve(Call *call) {
    Daemon *daemon = call->daemon;
    const Toolchain *compiler = call->toolchain;
    if (!compiler->known) {
        probe(call);
        return;
    }
    Record wanted = lookup_wanted(call);
    Entry entry;
    if (!call->progress.recompiles && lookup_entry(call, &wanted, &entry)) {
        daemon->flush_due |= cache_touch(daemon->cache, &entry.key);
        deliver(call, &entry);
        entry_free(&entry);
    } else if (!call->request) {
        call_parse_request(call, serve);
    } else {
        serve_miss(call, &wanted, compiler);
    }
}

void kernels_compile(Call *call) {
    call->progress.recompiles = call_flag(call, "recompile");
    if (call->progress.recompiles)
        pool_renew(call->daemon->pool, call->toolchain);
    serve(call);
}

void kernels_prefetch(Call *call) {
    call->progress.prefetches = true;
    serve(call);
}
