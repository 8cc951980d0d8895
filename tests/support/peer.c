#include "tests/support/peer.h"

#include "protocol/wire/paths.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

Peer peer_connect(const Service *service) {
    Peer peer = {0};
    if (!paths_connect(service->socket, wire_now() + PATIENCE_MS, &peer.fd, &peer.error))
        give_up("%s\n%s", peer.error.message, file_read(service->log, NULL));
    return peer;
}

void peer_close(Peer *peer) {
    close(peer->fd);
    wire_buffer_free(&peer->buffer);
    wire_message_free(&peer->reply);
}

static bool send_line(Peer *peer, const char *format, va_list arguments) {
    char *line;
    int size = vasprintf(&line, format, arguments);
    REQUIRE(size >= 0);
    for (char *quote = line; (quote = strchr(quote, '\''));)
        *quote = '"';
    bool sent = wire_send(peer->fd, line, (size_t)size, NULL, 0, wire_now() + PATIENCE_MS, &peer->error);
    REQUIRE(sent || peer->error.code != ERROR_TIMEOUT);
    free(line);
    return sent;
}

bool peer_send(Peer *peer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    bool sent = send_line(peer, format, arguments);
    va_end(arguments);
    return sent;
}

bool peer_send_bytes(Peer *peer, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        REQUIRE(poll(&(struct pollfd){.fd = peer->fd, .events = POLLOUT}, 1, PATIENCE_MS) == 1);
        ssize_t sent = send(peer->fd, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return false;
        done += sent > 0 ? (size_t)sent : 0;
    }
    return true;
}

const json_t *peer_try_receive(Peer *peer) {
    wire_message_free(&peer->reply);
    peer->error = (Error){0};
    if (wire_receive(peer->fd, &peer->buffer, wire_now() + PATIENCE_MS, &peer->reply, &peer->error))
        wire_reply_ok(peer->reply.json, &peer->error);
    else if (peer->error.code != ERROR_NO_DAEMON)
        give_up("%s", peer->error.message);
    return peer->reply.json;
}

const json_t *peer_receive(Peer *peer) {
    if (!peer_try_receive(peer))
        give_up("%s", peer->error.message);
    return peer->reply.json;
}

const json_t *peer_call(Peer *peer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    send_line(peer, format, arguments);
    va_end(arguments);
    return peer_receive(peer);
}

const json_t *peer_ok(Peer *peer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    send_line(peer, format, arguments);
    va_end(arguments);
    peer_receive(peer);
    if (peer->error.code)
        give_up("%s was refused: %s: %s", format, peer->error.path, peer->error.message);
    return peer->reply.json;
}

static const json_t *field_of(const Peer *peer, const char *field) {
    const json_t *value = json_object_get(peer->reply.json, field);
    if (!value)
        give_up("no \"%s\" in %s", field, json_dumps(peer->reply.json, 0));
    return value;
}

const char *peer_text(const Peer *peer, const char *field) {
    return text_of("%s", json_string_value(field_of(peer, field)));
}

int64_t peer_number(const Peer *peer, const char *field) {
    const json_t *value = field_of(peer, field);
    return json_is_true(value) ? 1 : json_integer_value(value);
}
