#include "protocol/wire/wire.h"

#include "protocol/base/json_text.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

enum { FIRST_CAPACITY = 32 << 10, CANCEL_POLL_MS = 50 };

int64_t wire_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool out_of_memory(Error *error) {
    return fail(error, ERROR_OUT_OF_MEMORY, NULL, "out of memory");
}

static bool connection_lost(Error *error, int cause) {
    return fail(error, ERROR_NO_DAEMON, NULL, "lost the connection to the daemon: %s",
                cause ? strerror(cause) : "it was closed");
}

static _Thread_local WireCancelled *is_cancelled;

WireCancelled *wire_watch(WireCancelled *cancelled) {
    WireCancelled *before = is_cancelled;
    is_cancelled = cancelled;
    return before;
}

bool wire_await(int fd, short events, int64_t deadline, Error *error) {
    int longest = is_cancelled ? CANCEL_POLL_MS : INT_MAX;
    for (;;) {
        int64_t left = deadline - wire_now();
        struct pollfd watch = {.fd = fd, .events = events};
        int ready = poll(&watch, 1, left < 0 ? 0 : left > longest ? longest : (int)left);
        if (ready > 0)
            return true;
        if (ready < 0 && errno != EINTR)
            return connection_lost(error, errno);
        if (is_cancelled && is_cancelled())
            return fail(error, ERROR_CANCELLED, NULL, "the call was cancelled");
        if (left <= 0)
            return fail(error, ERROR_TIMEOUT, NULL, "the daemon did not answer in time");
    }
}

bool wire_pause(int milliseconds, Error *error) {
    Error why;
    if (wire_await(-1, 0, wire_now() + milliseconds, &why) || why.code != ERROR_CANCELLED)
        return true;
    *error = why;
    return false;
}

bool wire_send(int fd, const char *line, size_t line_size, const void *data, size_t data_size,
               int64_t deadline, Error *error) {
    struct iovec parts[] = {{(void *)line, line_size}, {"\n", 1}, {(void *)data, data_size}};
    struct msghdr rest = {.msg_iov = parts, .msg_iovlen = data_size ? 3 : 2};
    while (rest.msg_iovlen) {
        ssize_t sent = sendmsg(fd, &rest, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent < 0) {
            if (errno != EAGAIN && errno != EINTR)
                return connection_lost(error, errno);
            if (!wire_await(fd, POLLOUT, deadline, error))
                return false;
            continue;
        }
        for (; rest.msg_iovlen && (size_t)sent >= rest.msg_iov->iov_len; rest.msg_iov++, rest.msg_iovlen--)
            sent -= (ssize_t)rest.msg_iov->iov_len;
        if (rest.msg_iovlen) {
            rest.msg_iov->iov_base = (char *)rest.msg_iov->iov_base + sent;
            rest.msg_iov->iov_len -= (size_t)sent;
        }
    }
    return true;
}

bool wire_send_json(int fd, const json_t *message, const void *data, size_t data_size, int64_t deadline,
                    Error *error) {
    char *line = json_text_write(message, 0);
    bool sent =
        line ? wire_send(fd, line, strlen(line), data, data_size, deadline, error) : out_of_memory(error);
    free(line);
    return sent;
}

// Adds to *filled what one read puts at bytes + *filled.
static bool read_some(int fd, char *bytes, size_t *filled, size_t capacity, int64_t deadline, Error *error) {
    while (wire_await(fd, POLLIN, deadline, error)) {
        ssize_t got = recv(fd, bytes + *filled, capacity - *filled, MSG_DONTWAIT);
        if (got > 0) {
            *filled += (size_t)got;
            return true;
        }
        if (got == 0 || (errno != EAGAIN && errno != EINTR))
            return connection_lost(error, got ? errno : 0);
    }
    return false;
}

static bool make_room(WireBuffer *buffer, Error *error) {
    if (buffer->start) {
        memmove(buffer->bytes, buffer->bytes + buffer->start, buffer->end - buffer->start);
        buffer->end -= buffer->start;
        buffer->start = 0;
    }
    if (buffer->end < buffer->capacity)
        return true;
    if (buffer->capacity >= WIRE_MAX_REPLY)
        return fail(error, ERROR_PROTOCOL, NULL, "a reply is longer than %d bytes", WIRE_MAX_REPLY);
    size_t capacity = buffer->capacity ? 2 * buffer->capacity : FIRST_CAPACITY;
    char *larger = realloc(buffer->bytes, capacity);
    if (!larger)
        return out_of_memory(error);
    buffer->bytes = larger;
    buffer->capacity = capacity;
    return true;
}

static bool receive_line(int fd, WireBuffer *buffer, int64_t deadline, json_t **json, Error *error) {
    const char *end = NULL;
    for (size_t searched = 0;;) {
        size_t held = buffer->end - buffer->start;
        if (held > searched)
            end = memchr(buffer->bytes + buffer->start + searched, '\n', held - searched);
        if (end)
            break;
        searched = held;
        if (!make_room(buffer, error) ||
            !read_some(fd, buffer->bytes, &buffer->end, buffer->capacity, deadline, error))
            return false;
    }
    const char *line = buffer->bytes + buffer->start;
    buffer->start += (size_t)(end - line) + 1;
    if (!json_text_load(line, (size_t)(end - line), ERROR_PROTOCOL, json, NULL, error))
        return error->code == ERROR_PROTOCOL &&
               fail(error, ERROR_PROTOCOL, NULL, "a reply is not JSON: %s", error->message);
    return json_is_object(*json) || fail(error, ERROR_PROTOCOL, NULL, "a reply is not a JSON object");
}

static bool receive_data(int fd, WireBuffer *buffer, int64_t deadline, WireMessage *message, Error *error) {
    if (!json_object_get(message->json, "code_size") && !json_object_get(message->json, "data_size"))
        return true;
    if (!wire_data_size(message->json, WIRE_MAX_REPLY, &message->data_size, error))
        return false;
    size_t size = message->data_size, filled = buffer->end - buffer->start;
    char *data = message->data = malloc(size + 1);
    if (!data)
        return out_of_memory(error);
    filled = filled < size ? filled : size;
    memcpy(data, buffer->bytes + buffer->start, filled);
    buffer->start += filled;
    data[size] = '\0';
    while (filled < size)
        if (!read_some(fd, data, &filled, size, deadline, error))
            return false;
    return true;
}

bool wire_receive(int fd, WireBuffer *buffer, int64_t deadline, WireMessage *message, Error *error) {
    *message = (WireMessage){0};
    if (receive_line(fd, buffer, deadline, &message->json, error) &&
        receive_data(fd, buffer, deadline, message, error))
        return true;
    wire_message_free(message);
    return false;
}

void wire_message_free(WireMessage *message) {
    json_decref(message->json);
    free(message->data);
    *message = (WireMessage){0};
}

void wire_buffer_free(WireBuffer *buffer) {
    free(buffer->bytes);
    *buffer = (WireBuffer){0};
}

bool wire_data_size(const json_t *message, size_t most, size_t *size, Error *error) {
    const char *field = json_object_get(message, "code_size") ? "code_size" : "data_size";
    const json_t *value = json_object_get(message, field);
    json_int_t bytes = json_integer_value(value);
    if (value && (!json_is_integer(value) || bytes < 0 || (size_t)bytes > most))
        return fail(error, ERROR_PROTOCOL, field, "must be an integer from 0 to %zu", most);
    *size = (size_t)bytes;
    return true;
}

bool wire_reply_ok(const json_t *reply, Error *error) {
    if (json_is_true(json_object_get(reply, "ok")))
        return true;
    const json_t *cause = json_object_get(reply, "error");
    const char *code = json_string_value(json_object_get(cause, "code"));
    const char *message = json_string_value(json_object_get(cause, "message"));
    if (!code || !message || error_code_from_name(code) == ERROR_NONE)
        return fail(error, ERROR_PROTOCOL, NULL, "a reply is neither a result nor an error");
    return fail(error, error_code_from_name(code), json_string_value(json_object_get(cause, "path")), "%s",
                message);
}

json_t *wire_error_to_json(const Error *error) {
    return json_pack("{s:s, s:o, s:o}", "code", error_code_name(error->code), "path",
                     wire_string(error->path), "message", wire_string(error->message));
}

json_t *wire_string(const char *text) {
    json_t *string = json_string(text);
    char *plain = string ? NULL : strdup(text);
    if (!plain)
        return string;
    for (char *c = plain; *c; c++)
        if ((unsigned char)*c > 0x7F)
            *c = '?';
    string = json_string(plain);
    free(plain);
    return string;
}
