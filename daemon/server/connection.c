#include "daemon/server/connection.h"

#include "protocol/wire/paths.h"
#include "protocol/wire/wire.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    CALLS_A_TURN = 16,
    MOST_CALLS = 256, // of one connection
    MOST_CALLS_IN_ALL = 2048,
    MOST_CALL_BYTES = 12 << 20,
    MOST_OUT = 1 << 20, // of one connection
    CROWDED_OUT = 4 << 20,
    MOST_OUT_IN_ALL = 16 << 20,
    SHORT_MESSAGE = 8 << 10,
    LONG_READ = 64 << 10,
    MOST_LONG = 8,
    MOST_CONNECTIONS = 4096,
    STALL_MS = 1000,
    LONGEST_TRICKLE_MS = 10000,
    DRAINING_STALL_MS = 3000,
};

typedef struct Connections {
    Receiver receiver;
    uv_poll_t listening;
    uv_idle_t idle;                      // runs while `ready` has any
    TAILQ_HEAD(, Connection) all, ready; // the ready ones have more to do without a new event
    size_t count, most, out_bytes, long_count, long_wanted;
} Connections;

// Runs a statement for each `connection`, which the statement may close.
#define FOR_EACH_CONNECTION(set)                                    \
    for (Connection *connection = TAILQ_FIRST(&(set)->all), *after; \
         connection && (after = TAILQ_NEXT(connection, link), true); connection = after)

static uint64_t now_of(const Connection *connection) {
    return uv_now(&connection->daemon->loop);
}

static void on_idle(uv_idle_t *idle);
static void resume_accepting(Daemon *daemon);

static void make_ready(Connection *connection) {
    Connections *set = connection->daemon->connections;
    if (connection->ready || connection->closed)
        return;
    connection->ready = true;
    TAILQ_INSERT_TAIL(&set->ready, connection, ready_link);
    uv_idle_start(&set->idle, on_idle);
}

static void allow_long(Connection *connection, bool allowed) {
    Connections *set = connection->daemon->connections;
    set->long_count += (size_t)allowed - connection->may_be_long;
    set->long_wanted -= connection->wants_long;
    connection->may_be_long = allowed;
    connection->wants_long = false;
    connection->long_since = connection->last_read = now_of(connection);
}

static void grant_long_places(Daemon *daemon) {
    Connections *set = daemon->connections;
    FOR_EACH_CONNECTION(set) {
        if (!set->long_wanted || set->long_count == MOST_LONG || daemon->call_bytes >= MOST_CALL_BYTES)
            return;
        if (connection->wants_long) {
            allow_long(connection, true);
            make_ready(connection);
        }
    }
}

static void free_if_unused(Connection *connection) {
    if (!connection->released || connection->calls)
        return;
    if (connection->stream)
        connection->free_stream(connection->stream);
    bytes_free(&connection->in);
    bytes_free(&connection->out);
    free(connection);
}

static void on_closed(uv_handle_t *handle) {
    Connection *connection = handle->data;
    if (connection->filling)
        connection->daemon->connections->receiver.abandon(connection->filling);
    connection->released = true;
    bytes_free(&connection->in);
    grant_long_places(connection->daemon);
    free_if_unused(connection);
}

// It is freed later, when libuv and its calls have let go.
static void close_connection(Connection *connection) {
    Connections *set = connection->daemon->connections;
    if (connection->closed)
        return;
    connection->closed = true;
    TAILQ_REMOVE(&set->all, connection, link);
    if (connection->ready)
        TAILQ_REMOVE(&set->ready, connection, ready_link);
    set->count--;
    set->out_bytes -= connection->counted_out;
    bytes_free(&connection->out);
    allow_long(connection, false);
    uv_close((uv_handle_t *)&connection->poll, on_closed);
    close(connection->fd);
    resume_accepting(connection->daemon);
}

static void drop(Connection *connection, const char *why) {
    log_warning("closing a connection: %s", why);
    close_connection(connection);
}

// A reader that is merely slower than a burst of replies is spared, up to twice the bound.
static void shed_unread(Daemon *daemon) {
    Connections *set = daemon->connections;
    while (set->out_bytes > MOST_OUT_IN_ALL) {
        Connection *worst = NULL;
        FOR_EACH_CONNECTION(set) {
            if (connection->counted_out && (!worst || connection->last_written < worst->last_written))
                worst = connection;
        }
        if (!worst ||
            (set->out_bytes < 2 * MOST_OUT_IN_ALL && now_of(worst) - worst->last_written < STALL_MS))
            return;
        drop(worst, "it does not read its replies");
    }
}

static void flush(Connection *connection) {
    Connections *set = connection->daemon->connections;
    if (connection->closed || !connection->out.size)
        return;
    ssize_t sent = send(connection->fd, connection->out.data, connection->out.size, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR) {
        // What it has sent is still read: a prefetch need not wait for its reply.
        connection->deaf = true;
        sent = (ssize_t)connection->out.size;
    }
    if (sent > 0 || !connection->counted_out)
        connection->last_written = now_of(connection);
    bytes_drop_front(&connection->out, sent > 0 ? (size_t)sent : 0);
    set->out_bytes += connection->out.size - connection->counted_out;
    connection->counted_out = connection->out.size;
    if (connection->out.size && set->out_bytes > 2 * MOST_OUT_IN_ALL + connection->out.size)
        shed_unread(connection->daemon);
}

static bool must_wait(const Connection *connection) {
    const Daemon *daemon = connection->daemon;
    bool is_full = daemon->call_count >= MOST_CALLS_IN_ALL || daemon->call_bytes >= MOST_CALL_BYTES;
    size_t calls = connection->calls - (connection->filling != NULL);
    return calls >= (is_full ? 1 : MOST_CALLS) ||
           connection->out.size >= (daemon->connections->out_bytes >= CROWDED_OUT ? 1 : MOST_OUT);
}

static bool is_blank(const char *line, size_t size) {
    return strspn(line, " \t\r") >= size;
}

// Starts the next call, if it has come in full. Returns how much of the input that used.
static size_t take_message(Connection *connection, const char *input, size_t size) {
    const Receiver *receiver = &connection->daemon->connections->receiver;
    struct Call *call = connection->filling;
    if (call) {
        size_t data_size = connection->filling_size;
        if (size < data_size)
            return 0;
        connection->filling = NULL;
        receiver->start(call, input);
        return data_size;
    }
    const char *end = memchr(input + connection->searched, '\n', size - connection->searched);
    size_t length = end ? (size_t)(end - input) : size;
    bool is_last = connection->at_end && !connection->daemon->draining; // and so needs no line end
    if (!end && !is_last && !connection->skipping && length <= WIRE_MAX_CALL) {
        connection->searched = size;
        return 0;
    }
    connection->searched = 0;
    if (!connection->skipping && !is_blank(input, length)) {
        connection->calls++;
        call = receiver->read(connection, input, length, &connection->filling_size);
        if (call && connection->filling_size)
            connection->filling = call;
        else if (call)
            receiver->start(call, NULL);
    }
    connection->skipping = !end; // the rest of a line that is too long
    return length + (end != NULL);
}

// Returns whether all that is left of the input is the start of a message.
static bool take_messages(Connection *connection) {
    size_t used = 0;
    bool starved = false;
    for (int turn = 0; !starved && turn < CALLS_A_TURN && !connection->closed && !must_wait(connection);
         turn++) {
        size_t left = connection->in.size - used;
        size_t taken = left ? take_message(connection, connection->in.data + used, left) : 0;
        starved = taken == 0;
        used += taken;
    }
    bytes_drop_front(&connection->in, used);
    if (used && !connection->skipping)
        connection->long_since = now_of(connection);
    return starved || connection->in.size == 0;
}

static size_t room_to_read(const Connection *connection) {
    if (connection->may_be_long)
        return LONG_READ;
    return connection->in.size < SHORT_MESSAGE ? SHORT_MESSAGE - connection->in.size : 0;
}

static void read_input(Connection *connection) {
    static char space[LONG_READ];
    size_t room = room_to_read(connection);
    if (!room)
        return;
    ssize_t got = recv(connection->fd, space, room, 0);
    if (got > 0) {
        bytes_append(&connection->in, space, (size_t)got);
        connection->last_read = now_of(connection);
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
        connection->at_end = true;
    }
}

static void settle_long_place(Connection *connection, bool starved) {
    if (connection->may_be_long && connection->in.size < SHORT_MESSAGE) {
        allow_long(connection, false);
    } else if (starved && !room_to_read(connection) && !connection->wants_long) {
        connection->wants_long = true;
        connection->daemon->connections->long_wanted++;
    }
    if (connection->daemon->connections->long_wanted)
        grant_long_places(connection->daemon);
}

static void on_poll(uv_poll_t *poll, int status, int events);

// One turn: answers what it can, and decides what to wait for.
static void serve(Connection *connection) {
    connection->serving = true;
    bool starved = take_messages(connection);
    connection->serving = false;
    flush(connection);
    if (connection->closed)
        return;
    settle_long_place(connection, starved);
    bool is_done = connection->calls == (connection->filling != NULL) && !connection->out.size;
    if (connection->at_end && starved && (connection->deaf || (is_done && !connection->awaits_exit))) {
        close_connection(connection);
        return;
    }
    bool waits = must_wait(connection);
    if (!waits && !starved)
        make_ready(connection);
    bool reads = starved && !waits && !connection->at_end && room_to_read(connection);
    int events = (reads ? UV_READABLE : 0) | (connection->out.size ? UV_WRITABLE : 0);
    if (events != connection->events)
        uv_poll_start(&connection->poll, connection->events = events, on_poll);
}

static void on_poll(uv_poll_t *poll, int status, int events) {
    Connection *connection = poll->data;
    if (status < 0) { // the peer has gone with replies unread, and libuv has stopped watching
        connection->deaf = true;
        connection->events = 0;
    }
    if (status < 0 || events & UV_READABLE)
        read_input(connection);
    serve(connection);
}

static void on_idle(uv_idle_t *idle) {
    Connections *set = idle->data;
    size_t count = 0;
    for (Connection *each = TAILQ_FIRST(&set->ready); each; each = TAILQ_NEXT(each, ready_link))
        count++;
    for (Connection *connection; count-- && (connection = TAILQ_FIRST(&set->ready));) {
        TAILQ_REMOVE(&set->ready, connection, ready_link);
        connection->ready = false;
        serve(connection);
    }
    if (TAILQ_EMPTY(&set->ready))
        uv_idle_stop(idle);
}

void connection_answered(Connection *connection) {
    connection->calls--;
    if (connection->closed) {
        bytes_free(&connection->out);
        free_if_unused(connection);
    } else if (!connection->serving) {
        flush(connection);
        make_ready(connection);
    }
}

// The end of its input does not tell: it may have closed only its sending side.
bool connection_is_alive(const Connection *connection) {
    struct pollfd hangup = {.fd = connection->fd};
    return !connection->closed && !connection->deaf && poll(&hangup, 1, 0) != 1;
}

static uint64_t silent_ms(const Connection *connection) {
    bool is_served = connection->calls > (connection->filling != NULL);
    uint64_t last =
        connection->last_read > connection->last_written ? connection->last_read : connection->last_written;
    return is_served ? 0 : now_of(connection) - last;
}

// One that has only just come, or just been answered, is about to speak.
static bool make_room_for_one(Connections *set) {
    Connection *quietest = NULL;
    FOR_EACH_CONNECTION(set) {
        if (silent_ms(connection) > (quietest ? silent_ms(quietest) : STALL_MS))
            quietest = connection;
    }
    if (quietest)
        drop(quietest, "there are too many, and it has been silent longest");
    return quietest;
}

static void admit(Daemon *daemon, int fd) {
    Connections *set = daemon->connections;
    Error error;
    Connection *connection = NEW(Connection);
    bool is_own = paths_check_peer(fd, &connection->client, &error);
    if (!is_own)
        log_warning("%s", error.message);
    if (!is_own || uv_poll_init(&daemon->loop, &connection->poll, fd) != 0) {
        free(connection);
        close(fd);
        return;
    }
    connection->daemon = daemon;
    connection->fd = fd;
    connection->poll.data = connection;
    connection->last_read = now_of(connection);
    TAILQ_INSERT_TAIL(&set->all, connection, link);
    set->count++;
    if (daemon->draining)
        shutdown(fd, SHUT_RD);
    read_input(connection); // its first call is often there already
    serve(connection);
}

static bool is_knocking(const Daemon *daemon) {
    return poll(&(struct pollfd){.fd = daemon->listener.fd, .events = POLLIN}, 1, 0) == 1;
}

// With no room, newcomers wait in the socket's backlog until a connection closes or falls silent.
static bool accept_one(Daemon *daemon) {
    Connections *set = daemon->connections;
    bool is_full = set->count >= set->most;
    if (is_full && !is_knocking(daemon))
        return false;
    is_full = is_full && !make_room_for_one(set);
    int fd = is_full ? -1 : accept4(daemon->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0)
        admit(daemon, fd);
    else if (is_full || (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED))
        uv_poll_stop(&set->listening); // or it would spin
    return fd >= 0;
}

static void on_listening(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    for (int turn = 0; turn < CALLS_A_TURN && accept_one(poll->data); turn++) {
    }
}

static void resume_accepting(Daemon *daemon) {
    uv_poll_t *listening = &daemon->connections->listening;
    if (!uv_is_active((uv_handle_t *)listening))
        uv_poll_start(listening, UV_READABLE, on_listening);
}

void connections_open(Daemon *daemon, Receiver receiver) {
    Connections *set = daemon->connections = NEW(Connections);
    set->receiver = receiver;
    TAILQ_INIT(&set->all);
    TAILQ_INIT(&set->ready);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    size_t spare = 60 + 2 * daemon->options.workers;
    set->most = limit.rlim_cur > 2 * spare ? limit.rlim_cur - spare : limit.rlim_cur / 2;
    set->most = set->most < MOST_CONNECTIONS ? set->most : MOST_CONNECTIONS;
    uv_idle_init(&daemon->loop, &set->idle);
    uv_poll_init(&daemon->loop, &set->listening, daemon->listener.fd);
    set->idle.data = set;
    set->listening.data = daemon;
    uv_poll_start(&set->listening, UV_READABLE, on_listening);
}

static void tend(Connection *connection) {
    const Daemon *daemon = connection->daemon;
    uint64_t now = now_of(connection);
    bool is_unread = connection->out.size && now - connection->last_written > STALL_MS;
    if (!(connection->events & UV_READABLE) && !is_unread) // then a pause is the daemon's doing
        connection->last_read = connection->long_since = now;
    if (connection->may_be_long && daemon->connections->long_wanted &&
        (now - connection->last_read > STALL_MS || now - connection->long_since > LONGEST_TRICKLE_MS))
        drop(connection, "it stalled in a long message while others wait to send one");
    else if (daemon->draining && connection->out.size && now - connection->last_written > DRAINING_STALL_MS)
        drop(connection, "it does not read its replies");
    else if (connection->at_end && !connection->in.size && !connection_is_alive(connection))
        close_connection(connection);
}

void connections_tend(Daemon *daemon) {
    Connections *set = daemon->connections;
    FOR_EACH_CONNECTION(set) {
        tend(connection);
    }
    shed_unread(daemon);
    grant_long_places(daemon);
    resume_accepting(daemon);
}

// After shutdown() a socket still yields what was sent before, and then its end. So a drain is every client
// closing its sending side at once.
void connections_drain(Daemon *daemon) {
    Connections *set = daemon->connections;
    FOR_EACH_CONNECTION(set) {
        shutdown(connection->fd, SHUT_RD);
    }
    while (accept_one(daemon)) {
    }
}

bool connections_are_done(const Daemon *daemon) {
    FOR_EACH_CONNECTION(daemon->connections) {
        if (!connection->awaits_exit || connection->out.size || connection->ready || !connection->at_end)
            return false;
    }
    return !is_knocking(daemon);
}

size_t connections_count(const Daemon *daemon) {
    return daemon->connections->count;
}
