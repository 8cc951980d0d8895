#include "client/service.h"

#include "client/autostart.h"
#include "client/status.h"
#include "protocol/base/json_text.h"
#include "protocol/wire/paths.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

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

static bool may_autostart(const weft_options *options) {
    const char *setting = getenv("WEFT_AUTOSTART");
    return !(options->flags & WEFT_NO_AUTOSTART) && !(setting && strcmp(setting, "0") == 0);
}

// *may_recur says that a failure was a daemon dying under us, rather than there being none to have.
static bool connect_by(const weft_options *options, int64_t deadline, Connection *connection, bool *may_recur,
                       Error *error) {
    *connection = (Connection){.options = options, .fd = -1};
    *may_recur = false;
    char standard[SOCKET_PATH_SIZE];
    if (!options->socket && !paths_socket(standard, error))
        return false;
    const char *path = options->socket ? options->socket : standard;
    if (paths_connect(path, deadline, &connection->fd, error))
        return true;
    if (error->code != ERROR_NO_DAEMON || !may_autostart(options) ||
        !autostart_daemon(options->daemon, path, deadline, error))
        return false;
    *may_recur = true;
    return paths_connect(path, deadline, &connection->fd, error);
}

bool service_connect(const weft_options *options, Connection *connection, Error *error) {
    bool may_recur;
    return connect_by(options, service_deadline(options), connection, &may_recur, error);
}

void service_disconnect(Connection *connection) {
    // A child forked meanwhile has a copy, which close() would leave open.
    shutdown(connection->fd, SHUT_RDWR);
    close(connection->fd);
    wire_buffer_free(&connection->buffer);
}

// The request goes in as the caller wrote it, with its line ends, which can only be white space, as blanks.
static char *format_call(const Query *query, size_t *size) {
    static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";
    const char *request = query->request ? query->request : "";
    request += strncmp(request, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    bool has_fields = json_object_size(query->fields) > 0;
    char *fields = has_fields ? json_text_write(query->fields, JSON_EMBED) : strdup("");
    size_t room = 64 + strlen(query->method) + (fields ? strlen(fields) : 0) + strlen(request);
    char *line = fields ? malloc(room) : NULL;
    if (line)
        *size = (size_t)snprintf(line, room, "{\"method\":\"%s\"%s%s%s%s}", query->method,
                                 has_fields ? "," : "", fields, *request ? ",\"request\":" : "", request);
    free(fields);
    if (!line)
        return NULL;
    for (char *end = line; (end = strpbrk(end, "\r\n"));)
        *end = ' ';
    return line;
}

static bool exchange_by(Connection *connection, const Query *query, int64_t deadline, WireMessage *reply,
                        Error *error) {
    *reply = (WireMessage){0};
    size_t size;
    char *line = format_call(query, &size);
    if (!line)
        return status_no_memory(error);
    bool ok = wire_send(connection->fd, line, size, query->data, query->data_size, deadline, error) &&
              wire_receive(connection->fd, &connection->buffer, deadline, reply, error) &&
              wire_reply_ok(reply->json, error);
    free(line);
    if (!ok) {
        wire_message_free(reply);
        *reply = (WireMessage){0};
    }
    return ok;
}

bool service_exchange(Connection *connection, const Query *query, WireMessage *reply, Error *error) {
    return exchange_by(connection, query, service_deadline(connection->options), reply, error);
}

// A daemon that is stopping says "busy", and the next one will serve. But a prefetch that finds the queue
// full must not wait for room.
static bool is_worth_repeating(const Query *query, const Error *error) {
    return error->code == ERROR_NO_DAEMON ||
           (error->code == ERROR_BUSY && strcmp(query->method, "prefetch") != 0);
}

bool service_call(const weft_options *options, const Query *query, WireMessage *reply, Error *error) {
    int64_t deadline = service_deadline(options);
    *reply = (WireMessage){0};
    bool was_connected = false; // then a supervisor may be restarting the daemon, even if we may not
    for (int attempt = 1;; attempt++) {
        Connection connection;
        bool may_recur;
        if (connect_by(options, deadline, &connection, &may_recur, error)) {
            bool ok = exchange_by(&connection, query, deadline, reply, error);
            service_disconnect(&connection);
            if (ok)
                return true;
            was_connected = true;
        }
        int pause_ms = 1 << attempt;
        if (!(was_connected || may_recur) || !is_worth_repeating(query, error) || attempt == MOST_ATTEMPTS ||
            wire_now() + pause_ms >= deadline)
            return false;
        poll(NULL, 0, pause_ms);
    }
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

bool service_ask(const weft_options *options, const char *method, json_t *fields, const char *request,
                 WireMessage *reply, Error *error) {
    *reply = (WireMessage){0};
    if (!fields)
        return status_no_memory(error);
    bool ok =
        service_call(options, &(Query){.method = method, .fields = fields, .request = request}, reply, error);
    json_decref(fields);
    return ok;
}

bool service_reply_text(const WireMessage *reply, const char *field, const char **text, Error *error) {
    *text = json_string_value(json_object_get(reply->json, field));
    if (!*text)
        fail(error, ERROR_PROTOCOL, NULL, "the daemon's reply has no `%s`", field);
    return *text;
}
