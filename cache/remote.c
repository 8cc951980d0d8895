#include "cache/remote.h"

#include <hiredis/hiredis.h>
#include <sodium.h>
#include <string.h>
#include <sys/queue.h>

enum { MAC_SIZE = 32, LEASE_MS = 3000, RENEWAL_MS = 500, MOST_UNSENT_BYTES = 8 << 20 };

typedef struct Lookup {
    STAILQ_ENTRY(Lookup) link;
    Remote *remote;
    RemoteQuery query;
    RemoteDone *done;
    void *context;
    uint64_t deadline;
    bool sent, finished, available, claimed, pending;
    Entry entry;
} Lookup;

typedef struct Lease {
    LIST_ENTRY(Lease) link;
    Key key;
} Lease;

struct Remote {
    RemoteOptions options;
    Redis *redis;
    Key mac_key;
    uv_timer_t timer, renewal;
    STAILQ_HEAD(, Lookup) lookups; // oldest first, which is also the order of their answers
    LIST_HEAD(, Lease) leases;
    size_t unsent_bytes;
    RemoteStats stats;
};

typedef struct {
    char text[KEY_TEXT_SIZE];
} KeyText;

static KeyText name_of(const Key *key) {
    KeyText name;
    key_to_text(key, name.text);
    return name;
}

static void compute_mac(const Remote *remote, const Key *key, const char *packed, size_t size, char *mac) {
    crypto_generichash_state state;
    crypto_generichash_init(&state, remote->mac_key.bytes, KEY_SIZE, MAC_SIZE);
    crypto_generichash_update(&state, key->bytes, KEY_SIZE);
    crypto_generichash_update(&state, (const unsigned char *)packed, size);
    crypto_generichash_final(&state, (unsigned char *)mac, MAC_SIZE);
}

// Nothing of a value is parsed before its MAC has held.
static bool open_value(const Remote *remote, const RemoteQuery *query, const redisReply *value,
                       Entry *entry) {
    char mac[MAC_SIZE];
    if (value->type != REDIS_REPLY_STRING || value->len < MAC_SIZE)
        return false;
    compute_mac(remote, &query->family, value->str + MAC_SIZE, value->len - MAC_SIZE, mac);
    return sodium_memcmp(mac, value->str, MAC_SIZE) == 0 &&
           entry_unpack(value->str + MAC_SIZE, value->len - MAC_SIZE, entry) &&
           (query->any_compiler || key_compare(&entry->key, &query->key) == 0);
}

static void consider_value(Lookup *lookup, const redisReply *value) {
    Remote *remote = lookup->remote;
    Entry entry = {0};
    remote->stats.bytes_read += value->len;
    if (!open_value(remote, &lookup->query, value, &entry)) {
        if (!lookup->query.again && remote->stats.rejected++ == 0)
            remote->options.notice("an entry in the remote fails its MAC and is ignored: it was altered, or "
                                   "written under another secret");
    } else if (!lookup->entry.code.size && record_loads_on(&entry.record, lookup->query.runtime)) {
        lookup->entry = entry;
        return;
    }
    entry_free(&entry);
}

static void on_lease(void *context, const redisReply *reply) {
    Lookup *lookup = context;
    lookup->claimed = reply && reply->type == REDIS_REPLY_STATUS;
    lookup->pending =
        reply && (reply->type == REDIS_REPLY_NIL || (reply->type == REDIS_REPLY_INTEGER && reply->integer));
}

static void on_values(void *context, const redisReply *reply) {
    Lookup *lookup = context;
    lookup->finished = true;
    lookup->available = reply;
    if (reply && reply->type == REDIS_REPLY_STRING)
        consider_value(lookup, reply);
    for (size_t i = 0; reply && reply->type == REDIS_REPLY_ARRAY && i < reply->elements; i++)
        consider_value(lookup, reply->element[i]);
}

// The lease is asked for before the entry, and its holder writes the entry before it lets go. So whoever gets
// a lease that another has given up also sees that one's entry.
static void send_lookup(Lookup *lookup) {
    const Remote *remote = lookup->remote;
    const RemoteQuery *query = &lookup->query;
    const char *prefix = remote->options.prefix;
    lookup->sent = true;
    if (query->any_compiler) {
        redis_send(remote->redis, on_values, lookup, "HVALS %sk:%s", prefix, name_of(&query->family).text);
        return;
    }
    if (query->claim && !remote->options.read_only)
        redis_send(remote->redis, on_lease, lookup, "SET %sl:%s 1 NX PX %d", prefix,
                   name_of(&query->key).text, LEASE_MS);
    else
        redis_send(remote->redis, on_lease, lookup, "EXISTS %sl:%s", prefix, name_of(&query->key).text);
    redis_send(remote->redis, on_values, lookup, "HGET %sk:%s %s", prefix, name_of(&query->family).text,
               query->compiler);
}

static void prolong(const Remote *remote, const Key *family) {
    if (remote->options.expiry_ms && !remote->options.read_only)
        redis_send(remote->redis, NULL, NULL, "PEXPIRE %sk:%s %llu", remote->options.prefix,
                   name_of(family).text, (unsigned long long)remote->options.expiry_ms);
}

static void renew_leases(uv_timer_t *timer) {
    Remote *remote = timer->data;
    if (LIST_EMPTY(&remote->leases))
        uv_timer_stop(timer);
    for (const Lease *lease = LIST_FIRST(&remote->leases); lease; lease = LIST_NEXT(lease, link))
        redis_send(remote->redis, NULL, NULL, "PEXPIRE %sl:%s %d", remote->options.prefix,
                   name_of(&lease->key).text, LEASE_MS);
}

static void hold_lease(Remote *remote, const Key *key) {
    Lease *lease = NEW(Lease);
    lease->key = *key;
    LIST_INSERT_HEAD(&remote->leases, lease, link);
    if (!uv_is_active((uv_handle_t *)&remote->renewal))
        uv_timer_start(&remote->renewal, renew_leases, RENEWAL_MS, RENEWAL_MS);
}

// A lease that had lapsed may be another's by now. Removing it costs at most one needless compile.
void remote_release(Remote *remote, const Key *key) {
    Lease *lease = LIST_FIRST(&remote->leases);
    while (lease && key_compare(&lease->key, key) != 0)
        lease = LIST_NEXT(lease, link);
    if (!lease)
        return;
    LIST_REMOVE(lease, link);
    free(lease);
    redis_send(remote->redis, NULL, NULL, "DEL %sl:%s", remote->options.prefix, name_of(key).text);
}

static RemoteAnswer conclude(Lookup *lookup) {
    Remote *remote = lookup->remote;
    if (lookup->claimed)
        hold_lease(remote, &lookup->query.key);
    if (lookup->entry.code.size) {
        remote_release(remote, &lookup->query.key);
        prolong(remote, &lookup->query.family);
        remote->stats.hits++;
        return REMOTE_FOUND;
    }
    if (lookup->claimed)
        return REMOTE_CLAIMED;
    return !lookup->available ? REMOTE_UNAVAILABLE : lookup->pending ? REMOTE_PENDING : REMOTE_ABSENT;
}

static void on_timer(uv_timer_t *timer);

// Sends the lookups that waited for the first connection, and answers those that are finished.
static void settle(void *context) {
    Remote *remote = context;
    Lookup *lookup = STAILQ_FIRST(&remote->lookups);
    if (lookup && !lookup->sent && redis_state(remote->redis) != REDIS_STARTING)
        for (; lookup; lookup = STAILQ_NEXT(lookup, link))
            if (!lookup->sent)
                send_lookup(lookup);
    uint64_t now = uv_now(remote->timer.loop);
    while ((lookup = STAILQ_FIRST(&remote->lookups)) &&
           (lookup->finished || (!lookup->sent && lookup->deadline <= now))) {
        STAILQ_REMOVE_HEAD(&remote->lookups, link);
        lookup->done(lookup->context, conclude(lookup), &lookup->entry);
        free(lookup);
    }
    if (lookup)
        uv_timer_start(&remote->timer, on_timer, lookup->deadline > now ? lookup->deadline - now : 1, 0);
    else
        uv_timer_stop(&remote->timer);
}

static void on_timer(uv_timer_t *timer) {
    Remote *remote = timer->data;
    redis_catch_up(remote->redis);
    const Lookup *oldest = STAILQ_FIRST(&remote->lookups);
    if (oldest && oldest->sent && !oldest->finished && oldest->deadline <= uv_now(timer->loop))
        redis_give_up(remote->redis, "it did not answer in time");
    settle(remote);
}

void remote_get(Remote *remote, const RemoteQuery *query, RemoteDone *done, void *context) {
    Lookup *lookup = NEW(Lookup);
    uv_update_time(remote->timer.loop);
    *lookup = (Lookup){.remote = remote,
                       .query = *query,
                       .done = done,
                       .context = context,
                       .deadline = uv_now(remote->timer.loop) + remote->options.timeout_ms};
    bool is_first = STAILQ_EMPTY(&remote->lookups);
    STAILQ_INSERT_TAIL(&remote->lookups, lookup, link);
    if (redis_state(remote->redis) != REDIS_STARTING)
        send_lookup(lookup);
    if (is_first || lookup->finished)
        uv_timer_start(&remote->timer, on_timer, lookup->finished ? 0 : remote->options.timeout_ms, 0);
}

typedef struct {
    Remote *remote;
    size_t size;
} RemoteWrite;

static void on_written(void *context, const redisReply *reply) {
    RemoteWrite *write = context;
    write->remote->unsent_bytes -= write->size;
    write->remote->stats.writes += reply != NULL;
    write->remote->stats.bytes_written += reply ? write->size : 0;
    free(write);
}

void remote_put(Remote *remote, const Entry *entry) {
    if (remote->options.read_only || remote->unsent_bytes > MOST_UNSENT_BYTES)
        return;
    Key family = record_family(&entry->key, &entry->record);
    Bytes value = {0};
    bytes_extend(&value, MAC_SIZE);
    entry_pack(&entry->encoded, entry->code.data, entry->code.size, &value);
    compute_mac(remote, &family, value.data + MAC_SIZE, value.size - MAC_SIZE, value.data);
    RemoteWrite *write = NEW(RemoteWrite);
    *write = (RemoteWrite){remote, value.size};
    remote->unsent_bytes += value.size;
    redis_send(remote->redis, on_written, write, "HSET %sk:%s %s %b", remote->options.prefix,
               name_of(&family).text, entry->record.compiler, value.data, value.size);
    prolong(remote, &family);
    bytes_free(&value);
}

Remote *remote_open(uv_loop_t *loop, const RemoteOptions *options, Error *error) {
    Remote *remote = NEW(Remote);
    RedisOptions connection = {options->url, options->password, options->timeout_ms, options->notice, settle,
                               remote};
    remote->redis = redis_open(loop, &connection, error);
    if (!remote->redis) {
        free(remote);
        return NULL;
    }
    remote->options = *options;
    remote->mac_key = key_of_bytes(options->secret, strlen(options->secret));
    STAILQ_INIT(&remote->lookups);
    uv_timer_init(loop, &remote->timer);
    uv_timer_init(loop, &remote->renewal);
    remote->timer.data = remote->renewal.data = remote;
    return remote;
}

bool remote_is_idle(const Remote *remote) {
    return redis_unanswered(remote->redis) == 0 && STAILQ_EMPTY(&remote->lookups);
}

RemoteStats remote_stats(const Remote *remote) {
    RemoteStats stats = remote->stats;
    stats.connected = redis_state(remote->redis) == REDIS_UP;
    stats.errors = redis_error_count(remote->redis);
    return stats;
}
