// hiredis has an adapter for libuv, but in version 0.14 it drops the event of a refused connection, and
// hiredis resolves names by blocking. So both are done here.
#include "cache/redis.h"

#include "cache/bytes.h"

#include <fcntl.h>
#include <hiredis/async.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

enum { FIRST_PAUSE_MS = 100, LONGEST_PAUSE_MS = 5000, STEADY_MS = 10000 };

struct Redis {
    RedisOptions options;
    char user[128], host[256], port[8], database[8];
    RedisState state;
    uv_loop_t *loop;
    uv_timer_t timer; // the greeting's time-out, or the pause
    uv_getaddrinfo_t lookup;
    struct addrinfo *addresses, *next_address;
    redisAsyncContext *context; // NULL between attempts
    uv_poll_t *poll;
    int events;
    uint64_t pause_ms, up_since, error_count;
    size_t unanswered;
    char why[160], last_refusal[32];
};

typedef struct {
    RedisDone *done;
    void *context;
} RedisCommand;

// Copies the text before the first of `stops`, and moves on to that.
static bool take_part(const char **text, const char *stops, char *part, size_t size) {
    size_t length = strcspn(*text, stops);
    snprintf(part, size, "%.*s", (int)length, *text);
    *text += length;
    return length > 0 && length < size;
}

static bool is_number(const char *text) {
    return strspn(text, "0123456789") == strlen(text);
}

// No message repeats the address, which may hold a password.
static bool parse_url(Redis *redis, const char *url, Error *error) {
    static const char SCHEME[] = "redis://";
    bool ok = strncmp(url, SCHEME, strlen(SCHEME)) == 0;
    url += ok ? strlen(SCHEME) : 0;
    if (ok && strchr(url, '@')) {
        if (url[strcspn(url, ":@")] == ':')
            return fail(error, ERROR_INVALID_ARGUMENT, "--remote",
                        "a password in the address would show in every process list; put it in "
                        "WEFT_REMOTE_PASSWORD or --remote-password-file");
        ok = take_part(&url, "@", redis->user, sizeof redis->user) && *url++;
    }
    if (ok && *url == '[' && url++)
        ok = take_part(&url, "]", redis->host, sizeof redis->host) && *url++;
    else
        ok = ok && take_part(&url, ":/@?", redis->host, sizeof redis->host);
    snprintf(redis->port, sizeof redis->port, "6379");
    if (ok && *url == ':' && url++)
        ok = take_part(&url, "/", redis->port, sizeof redis->port) && is_number(redis->port) &&
             strtol(redis->port, NULL, 10) <= UINT16_MAX;
    if (ok && *url == '/' && *++url)
        ok = take_part(&url, "", redis->database, sizeof redis->database) && is_number(redis->database);
    return (ok && !*url) ||
           fail(error, ERROR_INVALID_ARGUMENT, "--remote", "expected redis://[USER@]HOST[:PORT][/DATABASE]");
}

static void attempt(uv_timer_t *timer);

static void attempt_failed(Redis *redis) {
    if (redis->state != REDIS_UP && redis->next_address) { // `localhost` has two, and a server may use one
        uv_timer_start(&redis->timer, attempt, 0, 0);
        return;
    }
    if (redis->state != REDIS_DOWN)
        redis->options.notice("the remote at %s:%s is unavailable (%s); going on without it", redis->host,
                              redis->port, redis->why);
    if (redis->state == REDIS_UP && uv_now(redis->loop) - redis->up_since > STEADY_MS)
        redis->pause_ms = FIRST_PAUSE_MS;
    redis->state = REDIS_DOWN;
    redis->next_address = NULL;
    redis->error_count++;
    // A varied pause, so that a fleet does not come back all at once.
    uv_timer_start(&redis->timer, attempt, redis->pause_ms / 2 + uv_hrtime() / 1000 % (redis->pause_ms / 2),
                   0);
    redis->pause_ms = redis->pause_ms > LONGEST_PAUSE_MS / 2 ? LONGEST_PAUSE_MS : 2 * redis->pause_ms;
}

static void handle_events(Redis *redis, int events) {
    if (redis->context && events & UV_READABLE)
        redisAsyncHandleRead(redis->context);
    if (redis->context && events & UV_WRITABLE)
        redisAsyncHandleWrite(redis->context);
}

static void on_poll(uv_poll_t *poll, int status, int events) {
    Redis *redis = poll->data;
    handle_events(redis, status < 0 ? UV_READABLE | UV_WRITABLE : events);
    if (status < 0) // libuv has stopped watching
        redis_give_up(redis, "the connection failed");
    redis->options.settled(redis->options.context);
}

static void watch(Redis *redis, int add, int remove) {
    int events = (redis->events | add) & ~remove;
    if (events != redis->events)
        uv_poll_start(redis->poll, redis->events = events, on_poll);
}

static void add_read(void *redis) {
    watch(redis, UV_READABLE, 0);
}

static void stop_read(void *redis) {
    watch(redis, 0, UV_READABLE);
}

static void add_write(void *redis) {
    watch(redis, UV_WRITABLE, 0);
}

static void stop_write(void *redis) {
    watch(redis, 0, UV_WRITABLE);
}

static void free_handle(uv_handle_t *handle) {
    free(handle);
}

// hiredis calls it however a connection ends, after failing every command in flight.
static void on_cleanup(void *data) {
    Redis *redis = data;
    if (!redis->context)
        return;
    if (redis->context->err)
        snprintf(redis->why, sizeof redis->why, "%s", redis->context->c.errstr);
    uv_close((uv_handle_t *)redis->poll, free_handle);
    redis->context = NULL;
    redis->events = 0;
    attempt_failed(redis);
}

void redis_give_up(Redis *redis, const char *why) {
    if (!redis->context)
        return;
    snprintf(redis->why, sizeof redis->why, "%s", why);
    redisAsyncFree(redis->context);
}

void redis_catch_up(Redis *redis) {
    struct pollfd ready = {.events = POLLIN};
    for (int reads = 0; reads < 64 && redis->context; reads++) {
        ready.fd = redis->context->c.fd;
        if (poll(&ready, 1, 0) != 1)
            break;
        handle_events(redis, UV_READABLE);
    }
}

// Only the error's first word is kept, since the rest may quote the command, and with it a password.
static void name_refusal(const redisReply *reply, char *name, size_t size) {
    snprintf(name, size, "%.*s", (int)strspn(reply->str, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"), reply->str);
}

// Only the last command of the greeting has `last` set.
static void on_greeting(redisAsyncContext *context, void *answer, void *last) {
    Redis *redis = context->data;
    const redisReply *reply = answer;
    if (reply && reply->type == REDIS_REPLY_ERROR) {
        char name[32], why[96];
        name_refusal(reply, name, sizeof name);
        snprintf(why, sizeof why, "it answers %s; check the password and the database", name);
        redis_give_up(redis, why);
    } else if (reply && last) {
        if (redis->state == REDIS_DOWN)
            redis->options.notice("the remote at %s:%s is back", redis->host, redis->port);
        redis->state = REDIS_UP;
        redis->up_since = uv_now(redis->loop);
        uv_timer_stop(&redis->timer);
    }
}

static void on_greeting_late(uv_timer_t *timer) {
    Redis *redis = timer->data;
    redis_catch_up(redis);
    if (redis->state != REDIS_UP)
        redis_give_up(redis, "it did not answer in time");
    redis->options.settled(redis->options.context);
}

static void greet(Redis *redis) {
    const char *password = redis->options.password;
    uv_update_time(redis->loop);
    uv_timer_start(&redis->timer, on_greeting_late, 2 * redis->options.timeout_ms, 0); // two round trips
    if (password && *redis->user)
        redisAsyncCommand(redis->context, on_greeting, NULL, "AUTH %s %s", redis->user, password);
    else if (password)
        redisAsyncCommand(redis->context, on_greeting, NULL, "AUTH %s", password);
    if (*redis->database)
        redisAsyncCommand(redis->context, on_greeting, NULL, "SELECT %s", redis->database);
    redisAsyncCommand(redis->context, on_greeting, redis, "PING");
}

static void connect_to_next(Redis *redis) {
    const struct addrinfo *address = redis->next_address;
    redis->next_address = address->ai_next;
    char number[NI_MAXHOST] = "";
    getnameinfo(address->ai_addr, address->ai_addrlen, number, sizeof number, NULL, 0, NI_NUMERICHOST);
    redisAsyncContext *context = must(redisAsyncConnect(number, (int)strtol(redis->port, NULL, 10)));
    redis->poll = NEW(uv_poll_t);
    if (context->err || uv_poll_init(redis->loop, redis->poll, context->c.fd) != 0) {
        snprintf(redis->why, sizeof redis->why, "%s", context->c.errstr);
        free(redis->poll);
        redisAsyncFree(context);
        attempt_failed(redis);
        return;
    }
    fcntl(context->c.fd, F_SETFD, FD_CLOEXEC);
    context->data = context->ev.data = redis->poll->data = redis;
    context->ev.addRead = add_read;
    context->ev.delRead = stop_read;
    context->ev.addWrite = add_write;
    context->ev.delWrite = stop_write;
    context->ev.cleanup = on_cleanup;
    redis->context = context;
    greet(redis);
}

static void on_resolved(uv_getaddrinfo_t *lookup, int status, struct addrinfo *addresses) {
    Redis *redis = lookup->data;
    uv_freeaddrinfo(redis->addresses);
    redis->addresses = redis->next_address = addresses;
    if (status == 0) {
        connect_to_next(redis);
    } else {
        snprintf(redis->why, sizeof redis->why, "%s", uv_strerror(status));
        attempt_failed(redis);
    }
    redis->options.settled(redis->options.context);
}

// The name is looked up again for each round, since a failover may move it.
static void attempt(uv_timer_t *timer) {
    Redis *redis = timer->data;
    if (redis->next_address) {
        connect_to_next(redis);
        redis->options.settled(redis->options.context);
        return;
    }
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    int status = uv_getaddrinfo(redis->loop, &redis->lookup, on_resolved, redis->host, redis->port, &hints);
    if (status)
        on_resolved(&redis->lookup, status, NULL);
}

Redis *redis_open(uv_loop_t *loop, const RedisOptions *options, Error *error) {
    Redis *redis = NEW(Redis);
    if (!parse_url(redis, options->url, error)) {
        free(redis);
        return NULL;
    }
    redis->options = *options;
    redis->loop = loop;
    redis->pause_ms = FIRST_PAUSE_MS;
    uv_timer_init(loop, &redis->timer);
    redis->timer.data = redis->lookup.data = redis;
    uv_timer_start(&redis->timer, attempt, 0, 0);
    return redis;
}

static void on_reply(redisAsyncContext *context, void *answer, void *data) {
    Redis *redis = context->data;
    RedisCommand *command = data;
    const redisReply *reply = answer;
    redis->unanswered--;
    if (reply && reply->type == REDIS_REPLY_ERROR) {
        char name[sizeof redis->last_refusal];
        name_refusal(reply, name, sizeof name);
        if (strcmp(name, redis->last_refusal) != 0)
            redis->options.notice("the remote refuses a command with %s; going on without its result", name);
        memcpy(redis->last_refusal, name, sizeof name);
        redis->error_count++;
        reply = NULL;
    }
    if (command->done)
        command->done(command->context, reply);
    free(command);
}

void redis_send(Redis *redis, RedisDone *done, void *context, const char *format, ...) {
    RedisCommand *command = NEW(RedisCommand);
    *command = (RedisCommand){done, context};
    va_list arguments;
    va_start(arguments, format);
    bool sent = redis->state == REDIS_UP &&
                redisvAsyncCommand(redis->context, on_reply, command, format, arguments) == REDIS_OK;
    va_end(arguments);
    redis->unanswered += sent;
    if (sent)
        return; // NOLINT(clang-analyzer-unix.Malloc): on_reply() frees the command
    free(command);
    if (done)
        done(context, NULL);
}

RedisState redis_state(const Redis *redis) {
    return redis->state;
}

size_t redis_unanswered(const Redis *redis) {
    return redis->unanswered;
}

uint64_t redis_error_count(const Redis *redis) {
    return redis->error_count;
}
