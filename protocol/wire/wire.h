// The framing of docs/protocol.md: a message is one line of JSON, and then as many raw bytes as its
// `code_size` or `data_size` says. These calls block, until a deadline, on a blocking or a non-blocking
// socket. They never raise SIGPIPE. After a failure the stream is out of step: close it.
#ifndef WEFT_PROTOCOL_WIRE_WIRE_H
#define WEFT_PROTOCOL_WIRE_WIRE_H

#include "protocol/base/error.h"

#include <jansson.h>
#include <stdint.h>

enum {
    WIRE_VERSION = 1,                              // the protocol that this build speaks
    WIRE_OLDEST_VERSION = 1,                       // and the oldest that it still understands
    WIRE_MAX_ENVELOPE = 64 << 10,                  // a call's line, less its `request`
    WIRE_MAX_CALL = (1 << 20) + WIRE_MAX_ENVELOPE, // a call's line
    WIRE_MAX_CALL_DATA = 1 << 20,                  // the raw bytes after a call
    WIRE_MAX_REPLY = 64 << 20,                     // a reply's line, and its raw bytes
};

// A deadline is a time in milliseconds on the clock of wire_now(), or WIRE_NEVER.
#define WIRE_NEVER INT64_MAX
int64_t wire_now(void);

// While a thread waits in any of these calls, its `cancelled` is asked after each signal and twenty times a
// second. If that says so, the call fails with ERROR_CANCELLED. Returns the one before; either may be NULL.
typedef bool WireCancelled(void);
WireCancelled *wire_watch(WireCancelled *cancelled);

// Waits for `events` on `fd`. False with ERROR_TIMEOUT at the deadline.
bool wire_await(int fd, short events, int64_t deadline, Error *error);

// False only if it is cancelled.
bool wire_pause(int milliseconds, Error *error);

// Sends `line` (JSON with no line end in it), a line end, and `data`, which may be NULL if it is empty.
// A peer that has gone is ERROR_NO_DAEMON, here and in wire_receive(), and a late one ERROR_TIMEOUT.
bool wire_send(int fd, const char *line, size_t line_size, const void *data, size_t data_size,
               int64_t deadline, Error *error);
bool wire_send_json(int fd, const json_t *message, const void *data, size_t data_size, int64_t deadline,
                    Error *error);

// Bytes that were read past the end of a message. Zeroed, it is empty and ready.
typedef struct {
    char *bytes;
    size_t start, end, capacity;
} WireBuffer;

typedef struct {
    json_t *json; // an object
    void *data;   // from malloc, with a zero byte after it; NULL if the message announced none
    size_t data_size;
} WireMessage;

// On failure `message` is left empty.
bool wire_receive(int fd, WireBuffer *buffer, int64_t deadline, WireMessage *message, Error *error);
void wire_message_free(WireMessage *message);
void wire_buffer_free(WireBuffer *buffer);

// How many raw bytes follow `message`. More than `most` is ERROR_PROTOCOL.
bool wire_data_size(const json_t *message, size_t most, size_t *size, Error *error);

// Whether a reply says "ok": true. If not, `error` is the one that it carries.
bool wire_reply_ok(const json_t *reply, Error *error);

// {"code": ..., "path": ..., "message": ...}, or NULL when memory has run out.
json_t *wire_error_to_json(const Error *error);

// A JSON string of any bytes: if they are not UTF-8, those outside ASCII become '?'.
json_t *wire_string(const char *text);

#endif
