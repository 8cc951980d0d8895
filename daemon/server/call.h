// A call, from its line to its reply. A method's handler either ends the call at once or arranges to be
// called back; either way each call ends exactly once, in one of the functions at the bottom.
#ifndef WEFT_DAEMON_SERVER_CALL_H
#define WEFT_DAEMON_SERVER_CALL_H

#include "daemon/server/connection.h"
#include "protocol/wire/wire.h"

typedef struct Call Call;
typedef void Handler(Call *call);
struct Outcome;

typedef struct {
    const char *name;
    Handler *handle; // with `request_key` and `wish` filled in, if it takes a request
    bool takes_request;
    const char *fields[10]; // ends with NULL
    bool is_hot;            // it calls cache_refresh() itself, and only after a miss
} Method;

// The fields that say which kernel is meant. The texts are "" if they were left out.
typedef struct {
    Target target;
    bool target_assumed;
    char plan_for[sizeof((Target *)0)->id]; // also "" if it is the target
    const char *device, *plan;
    int runtime; // 0 if it was left out
} Wish;

// How far a call has come.
typedef struct {
    char *tuned_plan; // the plan being tried in place of the default, or NULL
    Key tuning;       // where that came from
    bool plan_chosen, probed, asked_remote, lost_compiler;
    bool prefetches, recompiles, missed, compiled;
    bool has_key; // a prefetch has its own kernel, and goes on to the tuned ones
    Key key;
    json_t *compilers; // that `compilers` has described so far
    int file;          // the bundle that `import_commit` has taken over
} Progress;

struct Call {
    Daemon *daemon;
    Connection *connection; // NULL once it has gone into the background
    json_t *envelope;
    const Method *method;
    size_t data_size;
    const char *data;   // valid only while the handler first runs
    size_t charge;      // its part of the daemon's count of bytes
    Bytes request_text; // until it is parsed
    Key request_key;
    char *request, *name; // canonical, and its label; NULL until call_parse_request()
    Wish wish;
    Toolchain *toolchain; // for the vendor in hand; NULL until there is one
    pid_t client;
    Progress progress;
    Call *next_waiter; // for the same task
    void (*resume)(Call *call, const struct Outcome *outcome);
};

// NULL if the line was answered with an error. Otherwise `data_size` raw bytes follow it.
Call *call_read(Connection *connection, const char *line, size_t size, size_t *data_size);

// Fills in `request_key`, with no parsing if these bytes came before, and goes on with `then`.
void call_find_key(Call *call, Handler *then);

// Fills in `request`, `name` and `request_key`, and goes on with `then`; or ends the call with the error.
void call_parse_request(Call *call, Handler *then);

// The envelope's fields, whose types have been checked. One that is left out is NULL, false or `fallback`.
json_t *call_field(const Call *call, const char *name);
const char *call_text(const Call *call, const char *name);
bool call_flag(const Call *call, const char *name);
int64_t call_integer(const Call *call, const char *name, int64_t fallback);

// A warm-up makes the very target that it names, if it can. For other calls any that serves it will do.
bool call_wants_exact_target(const Call *call);

// Whether anyone still cares for its result.
bool call_is_wanted(const Call *call);

// Sends the reply `fields`, which it takes over, but lets the call go on with no client. False, with nothing
// sent, if too many are in the background.
bool call_go_on_alone(Call *call, json_t *fields);

// For a reply that is put together as text: begins it, up to the last common field. Append the others, each
// after a comma, then "}\n" and any raw bytes, and then call call_end(). NULL if there is no client.
Bytes *call_begin_reply(Call *call);
void call_append_members(Bytes *out, const char *object); // those of a JSON object's text
void call_end(Call *call);

// Runs `answer` on the serial queue, and replies with its fields, or with its error if it gives NULL.
void call_answer_on(SerialQueue *queue, Call *call, json_t *(*answer)(Call *call, Error *error));

void call_reply(Call *call, json_t *fields); // takes them over
void call_reply_data(Call *call, json_t *fields, const void *data, size_t size);
void call_fail(Call *call, const Error *error);
void call_refuse(Call *call, ErrorCode code, const char *path, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

#endif
