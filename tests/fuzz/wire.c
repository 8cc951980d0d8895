// Any bytes from the socket: as the line of a call, which the daemon takes apart, and as a client's replies.
#include "daemon/server/envelope.h"
#include "protocol/launch/launch.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

// Whatever went wrong must be fit to send back.
static void check_error(const Error *error) {
    json_t *json = wire_error_to_json(error);
    INSIST(json && error->code != ERROR_NONE, error->message);
    json_decref(json);
}

// Where the whole line is a JSON object, taking it apart must find the request that parsing it finds.
static void try_call(const char *line, size_t size) {
    json_t *envelope, *whole = json_loadb(line, size, JSON_REJECT_DUPLICATES, NULL);
    Bytes request = {0};
    Error error;
    static Envelopes recent;
    if (envelope_open(&recent, line, size, &envelope, &request, &error)) {
        json_t *wanted = json_object_get(whole, "request");
        json_t *found = request.size ? json_loadb(request.data, request.size, JSON_DECODE_ANY, NULL) : NULL;
        INSIST(!whole || (wanted ? json_equal(wanted, found) : request.size == 0), "the request differs");
        json_decref(found);
        size_t data_size;
        wire_data_size(envelope, WIRE_MAX_CALL_DATA, &data_size, &error);
    } else {
        INSIST(!json_is_object(whole) || strstr(error.message, "limit"), error.message);
        check_error(&error);
    }
    json_decref(envelope);
    json_decref(whole);
    bytes_free(&request);
}

static void try_replies(const uint8_t *data, size_t size) {
    int ends[2];
    INSIST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "no socket");
    INSIST(send(ends[1], data, size, MSG_DONTWAIT) >= 0, "not sent");
    close(ends[1]);
    WireBuffer buffer = {0};
    Error error;
    for (WireMessage reply; wire_receive(ends[0], &buffer, WIRE_NEVER, &reply, &error);
         wire_message_free(&reply)) {
        Arena arena = {0};
        Launch launch;
        INSIST(!reply.data || ((char *)reply.data)[reply.data_size] == '\0', "the data has no end");
        if (!wire_reply_ok(reply.json, &error) ||
            !launch_from_json(&arena, json_object_get(reply.json, "launch"), &launch, &error))
            INSIST(memchr(error.message, '\0', sizeof error.message), "the message has no end");
        arena_free(&arena);
    }
    check_error(&error);
    wire_buffer_free(&buffer);
    close(ends[0]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *end = memchr(data, '\n', size);
    try_call((const char *)data, end ? (size_t)(end - data) : size);
    try_replies(data, size);
    return 0;
}
