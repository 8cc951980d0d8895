#include "daemon/methods/bind.h"

#include "protocol/base/json_text.h"
#include "protocol/launch/launch.h"

#include <string.h>

enum { CHEAP_TO_PARSE = 8 << 10 };

typedef struct {
    Call *call;
    Entry entry;
    Arena arena;
    const char *result; // NULL after an error
    Error error;
} BindCall;

static void bind_values(void *context) {
    BindCall *binding = context;
    const char *text = binding->entry.record.facts;
    json_t *facts;
    Launch launch;
    if (json_text_load(text, strlen(text), ERROR_INTERNAL, &facts, NULL, &binding->error) &&
        launch_from_json(&binding->arena, json_object_get(facts, "launch"), &launch, &binding->error))
        launch_bind(&binding->arena, &launch, call_field(binding->call, "values"), &binding->result,
                    &binding->error);
    json_decref(facts);
}

static void after_binding(void *context) {
    BindCall *binding = context;
    if (binding->result) {
        Bytes *out = call_begin_reply(binding->call);
        call_append_members(out, binding->result);
        bytes_append_text(out, "}\n");
        call_end(binding->call);
    } else {
        call_fail(binding->call, &binding->error);
    }
    arena_free(&binding->arena);
    entry_free(&binding->entry);
    free(binding);
}

static void read_and_bind(void *context) {
    BindCall *binding = context;
    Key key = binding->entry.key;
    if (cache_get_record(binding->call->daemon->cache, &key, &binding->entry))
        bind_values(binding);
}

static bool find_record(Cache *cache, const Key *key, Entry *entry) {
    if (cache_get_record(cache, key, entry))
        return true;
    cache_refresh(cache);
    return cache_get_record(cache, key, entry);
}

void bind_launch(Call *call) {
    Daemon *daemon = call->daemon;
    const char *text = call_text(call, "key");
    Key key;
    if (!text || !key_from_text(text, &key)) {
        call_refuse(call, ERROR_INVALID_ARGUMENT, "key", "must be the 64 digits that `compile` gave");
        return;
    }
    BindCall *binding = NEW(BindCall);
    binding->call = call;
    fail(&binding->error, ERROR_NOT_CACHED, "key",
         "no kernel has this key; if it was evicted, compile it again");
    if (!find_record(daemon->cache, &key, &binding->entry)) {
        after_binding(binding);
        return;
    }
    daemon->flush_due |= cache_touch(daemon->cache, &key);
    if (binding->entry.encoded.size <= CHEAP_TO_PARSE) {
        bind_values(binding);
        after_binding(binding);
        return;
    }
    entry_free(&binding->entry); // or a queue of them could hold any amount
    binding->entry.key = key;
    serial_add(&daemon->parser, read_and_bind, after_binding, binding);
}
