// `weft stats` and `weft stop`.
#include "client/cli/command.h"

#include <stdlib.h>

// Whatever the daemon counts is shown, so that a newer daemon needs no newer command.
static void print_counters(json_t *counters, int indent) {
    for (void *at = json_object_iter(counters); at; at = json_object_iter_next(counters, at)) {
        json_t *value = json_object_iter_value(at);
        printf("%*s", indent, "");
        report_text(stdout, json_object_iter_key(at), json_is_object(value) ? 0 : 24 - indent);
        fputs(json_is_object(value) ? "\n" : " ", stdout);
        if (json_is_object(value)) {
            print_counters(value, indent + 2);
            continue;
        }
        if (json_is_string(value))
            report_text(stdout, json_string_value(value), 0);
        else
            json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_REAL_PRECISION(6));
        putchar('\n');
    }
}

int command_stats(const Arguments *arguments) {
    Error error;
    WireMessage reply;
    if (arguments->json && arguments->prometheus) {
        fail(&error, ERROR_INVALID_ARGUMENT, "--prometheus", "cannot go with --json");
        return report_error(NULL, &error);
    }
    if (!service_call(&arguments->options, &(Query){.method = "stats"}, &reply, &error))
        return report_error(NULL, &error);
    json_t *stats = json_object_get(reply.json, "stats");
    if (arguments->json)
        report_json(json_incref(stats));
    else if (arguments->prometheus)
        prometheus_print(stats);
    else
        print_counters(stats, 0);
    wire_message_free(&reply);
    return EXIT_SUCCESS;
}

// The daemon closes this connection last, when its socket is free for another. ERROR_NO_DAEMON either way.
static bool stop_one(const weft_options *options, bool beside, Error *error) {
    Channel channel;
    if (!channel_open_existing(options, beside, service_deadline(options), &channel, error))
        return false;
    channel.takes_any_release = true;
    WireMessage reply;
    bool ok = service_exchange(&channel, &(Query){.method = "stop"}, &reply, error);
    for (; ok; ok = wire_receive(channel.fd, &channel.buffer, service_deadline(options), &reply, error))
        wire_message_free(&reply);
    channel_close(&channel);
    return true;
}

// The daemon on the socket, whatever its release, and this release's beside it.
int command_stop(const Arguments *arguments) {
    Error error;
    int stopped = stop_one(&arguments->options, false, &error);
    if (error.code != ERROR_NO_DAEMON)
        return report_error(NULL, &error);
    if (stop_one(&arguments->options, true, &error) && ++stopped && error.code != ERROR_NO_DAEMON)
        return report_error(NULL, &error);
    puts(stopped ? "the daemon has stopped" : "no daemon is running");
    return EXIT_SUCCESS;
}
