#include "daemon/server/call.h"

#include "daemon/server/envelope.h"
#include "protocol/request/parse.h"
#include "protocol/request/request.h"

#include <malloc.h>
#include <stdarg.h>
#include <string.h>

enum {
    CHEAP_TO_PARSE = 2 << 10, // in about the time that a trip to another thread would take
    LONG_REQUEST = 64 << 10,
    LONGEST_NAME = 255,
    CALL_OVERHEAD = 2 << 10, // its struct, its envelope and its task
    MOST_BACKGROUND_BYTES = 12 << 20,
    PARSER_ARENA_LIMIT = 256 << 20,
};

static void recharge(Call *call, size_t charge) {
    size_t *total = call->connection ? &call->daemon->call_bytes : &call->daemon->background_bytes;
    *total += charge - call->charge;
    call->charge = charge;
}

Call *call_read(Connection *connection, const char *line, size_t size, size_t *data_size) {
    Call *call = NEW(Call);
    Daemon *daemon = call->daemon = connection->daemon;
    call->connection = connection;
    call->client = connection->client;
    daemon->call_count++;
    daemon->counters.calls++;
    daemon->last_active = uv_now(&daemon->loop);
    Error error;
    if (!envelope_open(&daemon->envelopes, line, size, &call->envelope, &call->request_text, &error) ||
        (call_field(call, "data_size") &&
         !wire_data_size(call->envelope, WIRE_MAX_CALL_DATA, &call->data_size, &error))) {
        call_fail(call, &error);
        return NULL;
    }
    recharge(call, CALL_OVERHEAD + size);
    *data_size = call->data_size;
    return call;
}

typedef struct {
    Call *call;
    Handler *then;
    Error error;
} Parsing;

static void parse(void *context) {
    Parsing *parsing = context;
    Call *call = parsing->call;
    Arena arena = {.limit = PARSER_ARENA_LIMIT};
    json_t *json = NULL;
    const char *canonical;
    if (request_load_json(call->request_text.data, call->request_text.size, &json, &parsing->error) &&
        request_canonical(&arena, json, &canonical, &parsing->error)) {
        const char *name = json_string_value(json_object_get(json, "name"));
        call->name = must(strdup(name && strlen(name) <= LONGEST_NAME ? name : ""));
        call->request = must(strdup(canonical));
        call->request_key = request_key(canonical);
    }
    json_decref(json);
    arena_free(&arena);
    if (call->request_text.size > LONG_REQUEST) // its tree took many times its size
        malloc_trim(0);
}

static void after_parse(void *context) {
    Parsing *parsing = context;
    Call *call = parsing->call;
    if (call->request) {
        if (call->request_text.size <= LONG_REQUEST)
            memo_put(call->daemon->memo, &call->request_text, &call->request_key);
        recharge(call, call->charge - call->request_text.size + strlen(call->request));
        bytes_free(&call->request_text);
        parsing->then(call);
    } else {
        call_fail(call, &parsing->error);
    }
    free(parsing);
}

void call_parse_request(Call *call, Handler *then) {
    if (call->request) {
        then(call);
        return;
    }
    Parsing *parsing = NEW(Parsing);
    parsing->call = call;
    parsing->then = then;
    if (call->request_text.size > CHEAP_TO_PARSE) {
        serial_add(&call->daemon->parser, parse, after_parse, parsing);
    } else {
        parse(parsing);
        after_parse(parsing);
    }
}

void call_find_key(Call *call, Handler *then) {
    if (call->request_text.size <= LONG_REQUEST &&
        memo_get(call->daemon->memo, &call->request_text, &call->request_key))
        then(call);
    else
        call_parse_request(call, then);
}

json_t *call_field(const Call *call, const char *name) {
    json_t *field = json_object_get(call->envelope, name);
    return json_is_null(field) ? NULL : field;
}

const char *call_text(const Call *call, const char *name) {
    return json_string_value(call_field(call, name));
}

bool call_flag(const Call *call, const char *name) {
    return json_is_true(call_field(call, name));
}

int64_t call_integer(const Call *call, const char *name, int64_t fallback) {
    const json_t *field = call_field(call, name);
    return field ? json_integer_value(field) : fallback;
}

bool call_wants_exact_target(const Call *call) {
    return call->progress.prefetches && call->toolchain->present && call_flag(call, "wait");
}

bool call_is_wanted(const Call *call) {
    return call->connection ? connection_is_alive(call->connection) : !call->daemon->draining;
}

static int append_chunk(const char *chunk, size_t size, void *out) {
    bytes_append(out, chunk, size);
    return 0;
}

static Bytes *begin(Call *call, bool ok) {
    if (!call->connection)
        return NULL;
    Bytes *out = &call->connection->out;
    const json_t *id = call_field(call, "id");
    bytes_append_text(out, "{\"id\":");
    json_dump_callback(id ? id : json_null(), append_chunk, out, JSON_COMPACT | JSON_ENCODE_ANY);
    bytes_append_text(out, ok ? ",\"ok\":true" : ",\"ok\":false");
    if (ok && call->wish.target_assumed)
        bytes_append_text(out, ",\"note\":\"no target was given, so it is host\"");
    return out;
}

Bytes *call_begin_reply(Call *call) {
    return begin(call, true);
}

void call_append_members(Bytes *out, const char *object) {
    size_t size = strlen(object);
    if (size > 2) {
        bytes_append_text(out, ",");
        bytes_append(out, object + 1, size - 2);
    }
}

static void send_fields(Call *call, bool ok, json_t *fields, const void *data, size_t size) {
    Bytes *out = begin(call, ok);
    if (out && json_object_size(must(fields))) {
        bytes_append_text(out, ",");
        json_dump_callback(fields, append_chunk, out, JSON_COMPACT | JSON_EMBED);
    }
    if (out) {
        bytes_append_text(out, "}\n");
        bytes_append(out, data, size);
    }
    json_decref(fields);
}

static void leave_connection(Call *call) {
    Connection *connection = call->connection;
    recharge(call, 0);
    call->connection = NULL;
    call->daemon->call_count--;
    connection_answered(connection);
}

bool call_go_on_alone(Call *call, json_t *fields) {
    size_t charge = call->charge;
    if (call->daemon->background_bytes + charge > MOST_BACKGROUND_BYTES) {
        json_decref(fields);
        return false;
    }
    send_fields(call, true, fields, NULL, 0);
    leave_connection(call);
    call->daemon->background_count++;
    recharge(call, charge);
    return true;
}

void call_end(Call *call) {
    if (call->connection) {
        leave_connection(call);
    } else {
        recharge(call, 0);
        call->daemon->background_count--;
    }
    toolchain_release(call->toolchain);
    json_decref(call->envelope);
    bytes_free(&call->request_text);
    free(call->request);
    free(call->name);
    free(call->progress.tuned_plan);
    free(call);
}

void call_reply(Call *call, json_t *fields) {
    send_fields(call, true, fields, NULL, 0);
    call_end(call);
}

void call_reply_data(Call *call, json_t *fields, const void *data, size_t size) {
    json_object_set_new(fields, "data_size", json_integer((json_int_t)size));
    send_fields(call, true, fields, data, size);
    call_end(call);
}

void call_fail(Call *call, const Error *error) {
    bool is_unheard = !call->connection && error->code != ERROR_BUSY;
    log_at(is_unheard ? LOG_WARNING : LOG_DEBUG, "%s failed: %s%s%s",
           call->method ? call->method->name : "a call", error->path, *error->path ? ": " : "",
           error->message);
    send_fields(call, false, json_pack("{s:o}", "error", wire_error_to_json(error)), NULL, 0);
    call_end(call);
}

void call_refuse(Call *call, ErrorCode code, const char *path, const char *format, ...) {
    Error error;
    char message[sizeof error.message + 4]; // longer, so that fail() does the cutting
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fail(&error, code, path, "%s", message);
    call_fail(call, &error);
}

typedef struct {
    Call *call;
    json_t *(*answer)(Call *call, Error *error);
    json_t *fields;
    bool writes;
    Error error;
} Errand;

static void run_errand(void *context) {
    Errand *errand = context;
    errand->fields = errand->answer(errand->call, &errand->error);
}

static void after_errand(void *context) {
    Errand *errand = context;
    errand->call->daemon->sync_due |= errand->writes;
    if (errand->fields)
        call_reply(errand->call, errand->fields);
    else
        call_fail(errand->call, &errand->error);
    free(errand);
}

void call_answer_on(SerialQueue *queue, Call *call, json_t *(*answer)(Call *call, Error *error)) {
    Errand *errand = NEW(Errand);
    *errand = (Errand){call, answer, .writes = queue == &call->daemon->writer};
    serial_add(queue, run_errand, after_errand, errand);
}
