// A connection to Redis or Valkey that looks after itself, on a libuv loop and without blocking it. When it
// fails, or its owner gives up on it, it tries again after a pause that doubles; it is up once the server has
// answered the greeting within the time-out.
#ifndef WEFT_CACHE_REDIS_H
#define WEFT_CACHE_REDIS_H

#include "cache/notice.h"
#include "protocol/base/error.h"

#include <uv.h>

typedef struct Redis Redis;
struct redisReply;

typedef enum {
    REDIS_STARTING, // the first attempt is under way
    REDIS_UP,
    REDIS_DOWN,
} RedisState;

typedef struct {
    const char *url;      // redis://[USER@]HOST[:PORT][/DATABASE]
    const char *password; // or NULL
    uint64_t timeout_ms;
    Notice *notice;
    // Called after replies have come or the state has changed. Unlike a RedisDone, it may send commands.
    void (*settled)(void *context);
    void *context;
} RedisOptions;

// Fails only for a malformed address. It lives as long as the process, and so must the options' texts.
Redis *redis_open(uv_loop_t *loop, const RedisOptions *options, Error *error);
RedisState redis_state(const Redis *redis);

// `reply` is NULL if the connection was lost or the server answered with an error.
typedef void RedisDone(void *context, const struct redisReply *reply);

// Sends a command in hiredis's notation (%s, %b). `done` may be NULL. If the connection is not up, it is
// called at once.
void redis_send(Redis *redis, RedisDone *done, void *context, const char *format, ...);

size_t redis_unanswered(const Redis *redis);
uint64_t redis_error_count(const Redis *redis);

// Reads what has arrived. A process that was kept off the CPU calls it before it blames the server.
void redis_catch_up(Redis *redis);
void redis_give_up(Redis *redis, const char *why);

#endif
