#include "client/cli/arguments.h"

#include "client/status.h"
#include "protocol/base/integers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *read_number(const char *text, void *field) {
    double number;
    bool ok = flag_amount(text, AMOUNT_COUNT, 0, 1 << 20, &number);
    *(int *)field = (int)number;
    return ok ? NULL : "a whole number from 0 to 1048576";
}

static const char *read_plans(const char *text, void *field) {
    double number;
    bool ok = flag_amount(text, AMOUNT_COUNT, 1, 64, &number);
    *(int *)field = (int)number;
    return ok ? NULL : "a whole number from 1 to 64";
}

static const char *read_timeout(const char *text, void *field) {
    double milliseconds;
    bool ok = flag_amount(text, AMOUNT_MILLISECONDS, 0, INT32_MAX, &milliseconds);
    *(int32_t *)field = milliseconds > 0 ? (int32_t)ceil(milliseconds) : -1;
    return ok ? NULL : "seconds, or a time such as 250ms or 10m, of at most 24d";
}

static const char *read_age(const char *text, void *field) {
    double milliseconds;
    bool ok = flag_amount(text, AMOUNT_MILLISECONDS, 0, INFINITY, &milliseconds);
    *(int64_t *)field = (int64_t)smaller(ceil(milliseconds / 1000), 0x1p62);
    return ok ? NULL : "a time such as 90s, 30m, 12h or 7d";
}

static const char *read_size(const char *text, void *field) {
    double bytes;
    bool ok = flag_amount(text, AMOUNT_BYTES, 0, INFINITY, &bytes);
    *(int64_t *)field = (int64_t)smaller(bytes, 0x1p62);
    return ok ? NULL : "a size such as 0, 512K, 8M or 1G";
}

static const char *read_cache_only(const char *text, void *field) {
    bool on;
    const char *expected = flag_switch(text, &on);
    *(uint32_t *)field = on ? WEFT_CACHE_ONLY : 0;
    return expected;
}

#define AT(field) offsetof(Arguments, field)

static const Flag FLAGS[] = {
    {"--target", "T", flag_list, AT(targets),
     .help = "gfx942, gfx90a:xnack-, sm_90, host; hip or cuda for that runtime's GPU"},
    {"--device", "N", read_number, AT(options.device), .help = "the GPU's number (0)"},
    {"-o", "FILE", flag_text, AT(output), .help = "where the result goes; - for standard output"},
    {"--var", "NAME=VALUE", flag_list, AT(variables), .help = "a variable's value"},
    {"--in", "BUFFER=FILE", flag_list, AT(inputs),
     .help = "a buffer's contents: .npy, or raw little-endian elements"},
    {"--out", "BUFFER=FILE", flag_list, AT(outputs), .help = "where to save a buffer afterwards"},
    {"--misalign", "K", read_number, AT(misalign),
     .help = "put every buffer K elements past an aligned address"},
    {"--plan", "TEXT", flag_text, AT(options.plan),
     .help = "use this plan, or `plain`, instead of the planner's choice"},
    {"--plan-for", "T", flag_text, AT(options.plan_for), .help = "plan as for another target"},
    {"--plans", "N", read_plans, AT(plans), .help = "try the planner's N best plans, up to 64"},
    {"--graph", NULL, flag_switch, AT(graph),
     .help = "time replays of a captured graph, as suits small jobs"},
    {"--tier", "WHAT", flag_text, AT(tier),
     .help = "time the tier for the job's `pointers` (the default), also its `values`, or `none`"},
    {"--untuned", NULL, flag_switch, AT(untuned), .help = "ignore the plans that `weft tune` recorded"},
    {"--index-function", NULL, flag_switch, AT(index_function),
     .help = "print each view's offset and validity as a device function"},
    {"--self-test", NULL, flag_switch, AT(self_test), .help = "check and time built-in jobs on the GPU"},
    {"--requests", NULL, flag_switch, AT(requests),
     .help = "print the requests, as JSON Lines for `weft warm`"},
    {"--only", "FILE.jsonl", flag_list, AT(request_files), .help = "only the requests in this file"},
    {"--older-than", "AGE", read_age, AT(older_than),
     .help = "remove what was not used for this long: 90s, 30m, 12h, 7d"},
    {"--max-size", "SIZE", read_size, AT(max_size),
     .help = "remove the least recently used down to this size: 0, 512K, 8M, 1G"},
    {"--tuned-plans", NULL, flag_switch, AT(tuned_plans), .help = "remove the tuned plans"},
    {"--cache-only", NULL, read_cache_only, AT(options.flags), .help = "fail rather than compile"},
    {"--json", NULL, flag_switch, AT(json), .help = "print JSON"},
    {"--prometheus", NULL, flag_switch, AT(prometheus), .help = "print Prometheus's text format"},
    {"--timeout", "SECONDS", read_timeout, AT(options.timeout_ms),
     .help = "for each call to the daemon (120); 0 for no limit"},
    {"--help", NULL, flag_switch, AT(help), .help = "print this"},
};
enum { FLAG_COUNT = sizeof FLAGS / sizeof *FLAGS };

// `flags` has room for all of them and the last row.
static void select_flags(const char *allowed, Flag *flags) {
    for (const Flag *flag = FLAGS; flag < FLAGS + FLAG_COUNT; flag++) {
        char word[32];
        snprintf(word, sizeof word, " %s ", flag->name);
        if (strstr(allowed, word) || strstr(" --timeout --help ", word))
            *flags++ = *flag;
    }
    *flags = (Flag){0};
}

void arguments_print_help(const char *allowed) {
    Flag flags[FLAG_COUNT + 1];
    select_flags(allowed, flags);
    flags_print_help(flags, stdout);
}

// One allocation gives the operands, and then each list, room for every word.
static bool make_lists(Arguments *arguments, int word_count) {
    size_t each = (size_t)word_count + 1;
    const char **room = arguments->operands.items = calloc(each * (1 + FLAG_COUNT), sizeof *room);
    for (size_t i = 0; room && i < FLAG_COUNT; i++)
        if (FLAGS[i].read == flag_list)
            ((Words *)((char *)arguments + FLAGS[i].offset))->items = room + (1 + i) * each;
    return room;
}

bool arguments_parse(char **words, int count, const char *allowed, Arguments *arguments, Error *error) {
    *arguments = (Arguments){.options = WEFT_OPTIONS_INIT, .older_than = -1, .max_size = -1};
    Flag flags[FLAG_COUNT + 1];
    select_flags(allowed, flags);
    if (!make_lists(arguments, count))
        return status_no_memory(error);
    if (!flags_parse(flags, words, count, arguments, &arguments->operands, error))
        return false;
    if (arguments->targets.count > 1 && !strstr(allowed, " --target --target "))
        return fail(error, ERROR_INVALID_ARGUMENT, "--target", "this command takes one target");
    arguments->options.target = arguments->targets.count ? arguments->targets.items[0] : NULL;
    return true;
}

void arguments_free(Arguments *arguments) {
    free(arguments->operands.items);
}
