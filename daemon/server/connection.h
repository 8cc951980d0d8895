// The clients' connections. No client can hold up another or make the daemon grow without bound:
//
// - A connection gets a short turn, and then the others do.
// - It is not read while it has too many calls in flight or replies unread. When the daemon as a whole is
//   full, one of either is too many. So the compile queue is bounded without refusing anyone.
// - Only a few at a time may be in the middle of a long message, and one that stalls loses its place.
// - When unread replies or connections reach their bound, the connection that has stalled longest is closed.
//   If none has stalled, a newcomer waits.
#ifndef WEFT_DAEMON_SERVER_CONNECTION_H
#define WEFT_DAEMON_SERVER_CONNECTION_H

#include "daemon/server/state.h"

#include <sys/queue.h>

typedef struct Connection {
    Daemon *daemon;
    pid_t client;
    Bytes out;                   // replies, appended whole; then call connection_answered()
    uint64_t turn;               // of its last task in the queue
    struct BundleStream *stream; // a bundle on its way in or out, or NULL
    void (*free_stream)(struct BundleStream *stream);
    bool awaits_exit; // it asked for `stop`, so it stays open to the end

    // The rest is connection.c's own.
    TAILQ_ENTRY(Connection) link, ready_link;
    uv_poll_t poll;
    int fd, events;
    Bytes in;
    size_t searched;      // how much of `in` has no line end
    size_t counted_out;   // its part of the total of unread replies
    size_t calls;         // unanswered
    struct Call *filling; // a call whose raw bytes have yet to come
    size_t filling_size;
    uint64_t last_read, last_written, long_since;
    bool may_be_long, wants_long, skipping, at_end, deaf, serving, ready, closed, released;
} Connection;

// What becomes of the messages that a connection has framed.
typedef struct {
    struct Call *(*read)(Connection *connection, const char *line, size_t size, size_t *data_size);
    void (*start)(struct Call *call, const char *data); // once its raw bytes have come
    void (*abandon)(struct Call *call);                 // if they never do
} Receiver;

void connections_open(Daemon *daemon, Receiver receiver);
void connections_tend(Daemon *daemon); // now and then
void connections_drain(Daemon *daemon);
bool connections_are_done(const Daemon *daemon);
size_t connections_count(const Daemon *daemon);

// Ends one of its calls. The connection may be freed by it.
void connection_answered(Connection *connection);

// Whether anyone could still read a reply.
bool connection_is_alive(const Connection *connection);

#endif
