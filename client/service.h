// Calls to the daemon. Each call of the library has a connection of its own, so threads share nothing, a
// fork() has nothing to repair, and there is no stale connection after the daemon restarts.
#ifndef WEFT_CLIENT_SERVICE_H
#define WEFT_CLIENT_SERVICE_H

#include "client/channel.h"
#include "client/runtime/runtime.h"

// Fills in what a caller's options, which may be NULL, or of an older or a newer release, leave out.
bool service_options(const weft_options *given, weft_options *options, Error *error);

typedef struct {
    const char *method;
    json_t *fields;      // NULL, or an object; borrowed
    const char *request; // NULL, or text that has been parsed as a request
    const void *data;    // the raw bytes that `fields` announces
    size_t data_size;
    const Device *compiles_for; // NULL, or the data is this process's toolchain for that device's target
} Query;

// When a call that starts now times out.
int64_t service_deadline(const weft_options *options);

// Connects, calls and hangs up, all within the options' time-out. It tries again if the daemon goes away.
// A reply that is not "ok" is a failure.
bool service_call(const weft_options *options, const Query *query, WireMessage *reply, Error *error);

// Which code is wanted: for a device, or for a target id alone, with `runtime` NULL.
bool service_choose_device(const weft_options *options, bool needs_device, Device *device, Error *error);

// The fields that say for which device and with which plan; NULL when memory has run out.
json_t *service_target_fields(const weft_options *options, const Device *device);

// Sets a field, taking over `value`. If either is NULL or memory runs out, frees both and returns NULL.
json_t *service_with(json_t *fields, const char *name, json_t *value);

// Calls `method` on a request, taking over `fields`, which is NULL if memory ran out.
bool service_ask(const weft_options *options, const char *method, json_t *fields, const char *request,
                 WireMessage *reply, Error *error);

// The same, for a method that may compile for `device`.
bool service_ask_compiler(const weft_options *options, const Device *device, const char *method,
                          json_t *fields, const char *request, WireMessage *reply, Error *error);

// A text field of a reply. It lives as long as the reply.
bool service_reply_text(const WireMessage *reply, const char *field, const char **text, Error *error);

// For the exchanges that keep state in their connection. The time-out holds for each call.
bool service_connect(const weft_options *options, Channel *channel, Error *error);
bool service_exchange(Channel *channel, const Query *query, WireMessage *reply, Error *error);

#endif
