#include "client/service.h"

#include "client/status.h"
#include "client/toolchain.h"
#include "protocol/base/json_text.h"
#include "protocol/wire/release.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_TIMEOUT_MS = 120000,
    MOST_ATTEMPTS = 10, // with the pauses doubling from 2 ms, about a second in all
    FIRST_OPTIONS_SIZE = offsetof(weft_options, daemon) + sizeof(char *),
};

bool service_options(const weft_options *given, weft_options *options, Error *error) {
    *options = (weft_options)WEFT_OPTIONS_INIT;
    if (!given)
        return true;
    if (given->size < FIRST_OPTIONS_SIZE)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL, "the options do not start from WEFT_OPTIONS_INIT");
    memcpy(options, given, given->size < sizeof *options ? given->size : sizeof *options);
    options->size = sizeof *options;
    bool is_known = !(given->flags & ~(uint32_t)(WEFT_CACHE_ONLY | WEFT_NO_AUTOSTART | WEFT_TIERS));
    for (size_t i = sizeof *options; i < given->size; i++)
        is_known = is_known && ((const char *)given)[i] == 0;
    return is_known || fail(error, ERROR_INVALID_ARGUMENT, NULL,
                            "an option is set that libweft " WEFT_RELEASE " does not know");
}

int64_t service_deadline(const weft_options *options) {
    if (options->timeout_ms < 0)
        return WIRE_NEVER;
    return wire_now() + (options->timeout_ms ? options->timeout_ms : DEFAULT_TIMEOUT_MS);
}

// The request goes in as the caller wrote it, with its line ends, which can only be white space, as blanks.
// The release comes first, so that a daemon of another refuses that, and not some other field that is new.
static char *format_call(const Channel *channel, const Query *query, size_t *size) {
    static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";
    const char *request = query->request ? query->request : "";
    request += strncmp(request, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    bool has_fields = json_object_size(query->fields) > 0;
    char *fields = has_fields ? json_text_write(query->fields, JSON_EMBED) : strdup("");
    char *line = fields ? malloc(160 + strlen(query->method) + strlen(fields) + strlen(request)) : NULL;
    if (!line) {
        free(fields);
        return NULL;
    }
    char *end = stpcpy(stpcpy(line, "{\"method\":\""), query->method);
    if (!channel->takes_any_release)
        end = stpcpy(stpcpy(end, "\",\"release\":\"" RELEASE_PREFIX), JIT_GENERATOR);
    end = stpcpy(stpcpy(end, has_fields ? "\"," : "\""), fields);
    free(fields);
    if (query->compiles_for)
        end += sprintf(end, ",\"data_size\":%zu", query->data_size);
    end = stpcpy(stpcpy(stpcpy(end, *request ? ",\"request\":" : ""), request), "}");
    *size = (size_t)(end - line);
    for (end = line; (end = strpbrk(end, "\r\n"));)
        *end = ' ';
    return line;
}

static bool exchange_once(Channel *channel, Query query, int64_t deadline, WireMessage *reply, Error *error) {
    if (query.compiles_for && channel->omits_toolchain)
        query = (Query){query.method, query.fields, .request = query.request};
    size_t size;
    char *line = format_call(channel, &query, &size);
    if (!line)
        return status_no_memory(error);
    bool ok = wire_send(channel->fd, line, size, query.data, query.data_size, deadline, error) &&
              wire_receive(channel->fd, &channel->buffer, deadline, reply, error) &&
              wire_reply_ok(reply->json, error);
    free(line);
    if (!ok) {
        wire_message_free(reply);
        *reply = (WireMessage){0};
    }
    return ok;
}

static bool exchange_by(Channel *channel, const Query *query, int64_t deadline, WireMessage *reply,
                        Error *error) {
    while (!exchange_once(channel, *query, deadline, reply, error))
        if (!channel_is_refused(channel, error) || !channel_divert(channel, deadline, error))
            return false;
    return true;
}

bool service_exchange(Channel *channel, const Query *query, WireMessage *reply, Error *error) {
    *reply = (WireMessage){0};
    return exchange_by(channel, query, service_deadline(channel->options), reply, error);
}

bool service_connect(const weft_options *options, Channel *channel, Error *error) {
    bool may_recur;
    return channel_open(options, service_deadline(options), channel, &may_recur, error);
}

// A daemon that is stopping says "busy", and the next one will serve. But a prefetch that finds the queue
// full must not wait for room.
static bool is_worth_repeating(const Query *query, const Error *error) {
    return error->code == ERROR_NO_DAEMON ||
           (error->code == ERROR_BUSY && strcmp(query->method, "prefetch") != 0);
}

static bool call_until_answered(const weft_options *options, const Query *query, WireMessage *reply,
                                Error *error) {
    int64_t deadline = service_deadline(options);
    bool was_connected = false; // then a supervisor may be restarting the daemon, even if we may not
    for (int attempt = 1;; attempt++) {
        Channel channel;
        bool may_recur;
        if (channel_open(options, deadline, &channel, &may_recur, error)) {
            bool ok = exchange_by(&channel, query, deadline, reply, error);
            channel_close(&channel);
            if (ok)
                return true;
            was_connected = true;
        }
        int pause_ms = 1 << attempt;
        if (!(was_connected || may_recur) || !is_worth_repeating(query, error) || attempt == MOST_ATTEMPTS ||
            wire_now() + pause_ms >= deadline || !wire_pause(pause_ms, error))
            return false;
    }
}

bool service_call(const weft_options *options, const Query *query, WireMessage *reply, Error *error) {
    *reply = (WireMessage){0};
    Query full = *query;
    char *toolchain = NULL;
    const Device *device = query->compiles_for;
    bool ok = !device ||
              toolchain_describe(&(ToolchainNeed){device->target.vendor, device->version, options->packages},
                                 &toolchain, &full.data_size, error);
    full.data = device ? toolchain : query->data;
    WireCancelled *outer = wire_watch(options->cancelled); // a signal's handler may make a call of its own
    ok = ok && call_until_answered(options, &full, reply, error);
    wire_watch(outer);
    free(toolchain);
    return ok;
}

bool service_choose_device(const weft_options *options, bool needs_device, Device *device, Error *error) {
    *device = (Device){0};
    if (runtime_chooses_target(options->target))
        return runtime_find_device(options->target, options->device, device, error);
    Target wanted;
    if (!target_parse(options->target, &wanted, error))
        return false;
    if (needs_device && !runtime_find_device(options->target, options->device, device, error))
        return false;
    device->target = wanted;
    return true;
}

json_t *service_with(json_t *fields, const char *name, json_t *value) {
    if (json_object_set_new(fields, name, value) == 0)
        return fields;
    json_decref(fields);
    return NULL;
}

json_t *service_target_fields(const weft_options *options, const Device *device) {
    json_t *fields = service_with(json_object(), "target", json_string(device->target.id));
    if (*device->model)
        fields = service_with(fields, "device", wire_string(device->model));
    if (options->plan)
        fields = service_with(fields, "plan", wire_string(options->plan));
    if (options->plan_for)
        fields = service_with(fields, "plan_for", wire_string(options->plan_for));
    return fields;
}

bool service_ask_compiler(const weft_options *options, const Device *device, const char *method,
                          json_t *fields, const char *request, WireMessage *reply, Error *error) {
    *reply = (WireMessage){0};
    if (!fields)
        return status_no_memory(error);
    bool ok = service_call(options, &(Query){method, fields, request, .compiles_for = device}, reply, error);
    json_decref(fields);
    return ok;
}

bool service_ask(const weft_options *options, const char *method, json_t *fields, const char *request,
                 WireMessage *reply, Error *error) {
    return service_ask_compiler(options, NULL, method, fields, request, reply, error);
}

bool service_reply_text(const WireMessage *reply, const char *field, const char **text, Error *error) {
    *text = json_string_value(json_object_get(reply->json, field));
    if (!*text)
        fail(error, ERROR_PROTOCOL, NULL, "the daemon's reply has no `%s`", field);
    return *text;
}
