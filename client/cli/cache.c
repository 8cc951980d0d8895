// `weft cache ls`, `verify` and `prune`. The daemon owns the cache, so each is a call to it.
#include "client/cli/arguments.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { REQUEST_DIGITS = 32 }; // that the keys of one request share

static void print_row(const json_t *entry) {
    char used[32] = "-";
    struct tm calendar;
    time_t seconds = number_in(entry, "last_used");
    if (seconds && localtime_r(&seconds, &calendar))
        strftime(used, sizeof used, "%Y-%m-%d %H:%M", &calendar);
    const char *key = text_in(entry, "key");
    printf("%.8s..%-8s  ", key, key + (strlen(key) > 8 ? strlen(key) - 8 : 0));
    report_text(stdout, text_in(entry, "target"), 23);
    printf(" %8lld  %-16s  ", number_in(entry, "bytes"), used);
    report_text(stdout, text_in(entry, "origin"), 10);
    report_text(stdout, text_in(entry, "name"), 0);
    putchar('\n');
}

// With its label in front. Reals keep all their digits, or it would be another request.
static void print_request(const json_t *entry) {
    json_t *line =
        *text_in(entry, "name") ? json_pack("{ss}", "name", text_in(entry, "name")) : json_object();
    json_object_update(line, json_object_get(entry, "request"));
    json_dumpf(line, stdout, JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(line);
}

static void print_page(const json_t *entries, const Arguments *arguments, char previous[REQUEST_DIGITS + 1]) {
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        if (!arguments->requests && arguments->json)
            report_json(json_incref(entry));
        else if (!arguments->requests)
            print_row(entry);
        else if (strncmp(previous, text_in(entry, "key"), REQUEST_DIGITS) != 0)
            print_request(entry);
        snprintf(previous, REQUEST_DIGITS + 1, "%s", text_in(entry, "key"));
    }
}

int command_cache_ls(const Arguments *arguments) {
    char previous[REQUEST_DIGITS + 1] = "";
    json_t *after = json_null();
    for (bool is_first = true; after; is_first = false) {
        Error error;
        WireMessage reply;
        json_t *fields = json_pack("{sb so}", "requests", arguments->requests, "after", after);
        if (!service_ask(&arguments->options, "cache_list", fields, NULL, &reply, &error))
            return report_error(NULL, &error);
        const json_t *entries = json_object_get(reply.json, "entries");
        if (*text_in(reply.json, "unread"))
            report_warning(NULL, "the cache's file is not listed: %s", text_in(reply.json, "unread"));
        if (is_first && json_array_size(entries) && !arguments->requests && !arguments->json)
            printf("%-18s  %-23s %8s  %-16s  %-10s%s\n", "key", "target", "bytes", "last used", "origin",
                   "name");
        print_page(entries, arguments, previous);
        after = json_object_get(reply.json, "next");
        after = json_is_string(after) ? json_incref(after) : NULL;
        wire_message_free(&reply);
    }
    return EXIT_SUCCESS;
}

int command_cache_verify(const Arguments *arguments) {
    Error error;
    WireMessage reply;
    if (!service_call(&arguments->options, &(Query){.method = "cache_verify"}, &reply, &error))
        return report_error(NULL, &error);
    long long damaged = number_in(reply.json, "damaged");
    printf("%lld checked, %lld damaged%s\n", number_in(reply.json, "checked"), damaged,
           damaged ? " and removed" : "");
    wire_message_free(&reply);
    return damaged ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_cache_prune(const Arguments *arguments) {
    Error error;
    json_t *fields = json_object();
    if (arguments->older_than >= 0)
        fields = service_with(fields, "older_than", json_integer(arguments->older_than));
    if (arguments->max_size >= 0)
        fields = service_with(fields, "max_bytes", json_integer(arguments->max_size));
    if (arguments->tuned_plans)
        fields = service_with(fields, "tuned_plans", json_true());
    WireMessage reply;
    if (!service_ask(&arguments->options, "cache_prune", fields, NULL, &reply, &error))
        return report_error(NULL, &error);
    printf("%lld removed; %lld entries and %lld bytes are left\n", number_in(reply.json, "removed"),
           number_in(reply.json, "entries"), number_in(reply.json, "bytes"));
    wire_message_free(&reply);
    return EXIT_SUCCESS;
}
