#include "daemon/methods/methods.h"

#include "daemon/methods/admin.h"
#include "daemon/methods/bind.h"
#include "daemon/methods/bundles.h"
#include "daemon/methods/kernels.h"
#include "daemon/methods/plans.h"
#include "daemon/methods/upkeep.h"
#include "protocol/base/spelling.h"
#include "protocol/wire/release.h"

#include <string.h>

#define KERNEL_FIELDS "request", "target", "device", "plan", "plan_for", "runtime"

static const Method METHODS[] = {
    {"compile", kernels_compile, true, .fields = {KERNEL_FIELDS, "cache_only", "recompile", "data_size"},
     .is_hot = true},
    {"bind", bind_launch, false, .fields = {"key", "values"}, .is_hot = true},
    {"prefetch", kernels_prefetch, true, .fields = {KERNEL_FIELDS, "wait", "data_size"}},
    {"source", plans_source, true, .fields = {KERNEL_FIELDS, "index_function"}},
    {"explain", plans_explain, true, .fields = {KERNEL_FIELDS}},
    {"plans", plans_list, true, .fields = {KERNEL_FIELDS, "most"}},
    {"record_plan", plans_record, true, .fields = {"request", "target", "device", "plan", "runtime"}},
    {"hello", admin_hello, false, .fields = {0}},
    {"stats", admin_stats, false, .fields = {0}},
    {"compilers", admin_compilers, false, .fields = {"target", "data_size"}},
    {"stop", admin_stop, false, .fields = {0}},
    {"cache_list", upkeep_list, false, .fields = {"after", "requests"}},
    {"cache_verify", upkeep_verify, false, .fields = {0}},
    {"cache_prune", upkeep_prune, false, .fields = {"older_than", "max_bytes", "tuned_plans"}},
    {"export_begin", bundles_export_begin, false, .fields = {"targets"}},
    {"export_select", bundles_export_select, true, .fields = {"request"}},
    {"export_read", bundles_export_read, false, .fields = {0}},
    {"import_write", bundles_import_write, false, .fields = {"data_size"}},
    {"import_commit", bundles_import_commit, false, .fields = {0}},
};
enum { METHOD_COUNT = sizeof METHODS / sizeof *METHODS, LONGEST_DEVICE = 255 };

static const char *const COMMON_FIELDS[] = {"id", "method", "release", "protocol", NULL};

// A field has the same type in every method. Those that are not here are checked where they are read.
static const struct {
    json_type type;
    const char *description, *fields[8];
} TYPES[] = {
    {JSON_STRING, "a string", {"target", "device", "plan", "plan_for", "key", "after", "release"}},
    {JSON_TRUE,
     "true or false",
     {"cache_only", "recompile", "wait", "index_function", "requests", "tuned_plans"}},
    {JSON_INTEGER, "an integer that is not negative", {"protocol", "most", "older_than", "max_bytes"}},
    {JSON_OBJECT, "an object", {"values"}},
    {JSON_ARRAY, "a list", {"targets"}},
};

static bool check_type(const char *name, const json_t *value, Error *error) {
    json_type type = json_is_false(value) ? JSON_TRUE : json_typeof(value);
    for (size_t i = 0; i < sizeof TYPES / sizeof *TYPES; i++)
        if ((type != TYPES[i].type || json_integer_value(value) < 0) &&
            spelling_find(name, TYPES[i].fields) >= 0)
            return fail(error, ERROR_INVALID_ARGUMENT, name, "must be %s", TYPES[i].description);
    return true;
}

static bool check_fields(const Call *call, Error *error) {
    const char *name;
    json_t *value;
    json_object_foreach(call->envelope, name, value) {
        if (json_is_null(value))
            continue;
        const Method *method = call->method;
        if (spelling_find(name, COMMON_FIELDS) < 0 && spelling_find(name, method->fields) < 0)
            return fail(error, ERROR_INVALID_ARGUMENT, spelling_show(name).text,
                        "`%s` has no such field in weftd %s%s", method->name, WEFT_RELEASE,
                        method->fields[0] ? spelling_hint(name, method->fields).text : "");
        if (!check_type(name, value, error))
            return false;
    }
    return true;
}

static bool find_method(Call *call, Error *error) {
    const char *name = call_text(call, "method"), *names[METHOD_COUNT + 1] = {0};
    if (!name)
        return fail(error, ERROR_INVALID_ARGUMENT, "method", "is required, and must be a string");
    for (int i = 0; i < METHOD_COUNT; i++)
        if (strcmp(name, names[i] = METHODS[i].name) == 0) {
            call->method = &METHODS[i];
            return true;
        }
    return fail(error, ERROR_INVALID_ARGUMENT, "method", "weftd %s has no method \"%s\"%s", WEFT_RELEASE,
                spelling_show(name).text, spelling_hint(name, names).text);
}

// "6.3", "6.3.42134" or 6003.
static bool read_runtime(const json_t *field, int *runtime, Error *error) {
    long long number = field && !json_is_integer(field) ? -1 : json_integer_value(field);
    const char *text = json_string_value(field);
    if (text && *text >= '0' && *text <= '9') {
        char *rest;
        unsigned long major = strtoul(text, &rest, 10),
                      minor = *rest == '.' ? strtoul(rest + 1, &rest, 10) : 0;
        if (major < 1000 && minor < 1000 && (!*rest || *rest == '.'))
            number = (long long)major * 1000 + (long long)minor;
    }
    if (number != 0 && (number < 1000 || number >= 1000000))
        return fail(error, ERROR_INVALID_ARGUMENT, "runtime",
                    "must be a version such as \"6.3\", or 1000 x major + minor (6003)");
    *runtime = (int)number;
    return true;
}

static bool read_target(const char *field, const char *text, Target *target, Error *error) {
    return target_parse(text, target, error) || fail(error, error->code, field, "%s", error->message);
}

static bool read_wish(const Call *call, Wish *wish, Error *error) {
    const char *target = call_text(call, "target"), *plan_for = call_text(call, "plan_for");
    const char *device = call_text(call, "device"), *plan = call_text(call, "plan");
    Target chip;
    *wish = (Wish){.device = device ? device : "", .plan = plan ? plan : ""};
    wish->target_assumed = !target && spelling_find("target", call->method->fields) >= 0;
    if (!call->request_text.size)
        return fail(error, ERROR_INVALID_ARGUMENT, "request", "is required");
    if (strlen(wish->device) > LONGEST_DEVICE)
        return fail(error, ERROR_INVALID_ARGUMENT, "device", "is longer than %d bytes", LONGEST_DEVICE);
    if (!read_target("target", target ? target : "host", &wish->target, error) ||
        (plan_for && !read_target("plan_for", plan_for, &chip, error)))
        return false;
    if (plan_for && strcmp(chip.id, wish->target.id) != 0)
        memcpy(wish->plan_for, chip.id, sizeof chip.id);
    return read_runtime(call_field(call, "runtime"), &wish->runtime, error);
}

static bool check_release(const Call *call, Error *error) {
    const char *wanted = call_text(call, "release");
    size_t length = sizeof RELEASE_PREFIX - 1;
    return !wanted ||
           (strncmp(wanted, RELEASE_PREFIX, length) == 0 && strcmp(wanted + length, JIT_GENERATOR) == 0) ||
           fail(error, ERROR_PROTOCOL, "release", "this daemon is " RELEASE_PREFIX "%s", JIT_GENERATOR);
}

// The raw bytes of a call about a target are the client's toolchain.
static bool read_toolchain(Call *call, Error *error) {
    Toolchains *toolchains = &call->daemon->toolchains;
    Vendor vendor = call->wish.target.vendor;
    if (!call_field(call, "data_size"))
        call->toolchain = toolchains_own(toolchains, vendor);
    else if (!call->data_size)
        call->toolchain = toolchains_find(toolchains, vendor, "", 0);
    else if (call->data_size <= TOOLCHAIN_MAX_SIZE && call->data[call->data_size - 1] == '\0')
        call->toolchain = toolchains_find(toolchains, vendor, call->data, call->data_size);
    return call->toolchain ||
           fail(error, ERROR_INVALID_ARGUMENT, "data_size",
                "a toolchain is at most 100 KiB of NAME=value, each followed by a zero byte");
}

static bool read_subject(Call *call, Error *error) {
    const char *target = call_text(call, "target");
    if (call->method->takes_request)
        return read_wish(call, &call->wish, error) && read_toolchain(call, error);
    if (target)
        return read_target("target", target, &call->wish.target, error) && read_toolchain(call, error);
    return call->method->handle != admin_compilers || !call_field(call, "data_size") ||
           fail(error, ERROR_INVALID_ARGUMENT, "target", "is required with a toolchain");
}

// Finds the call's method, checks its fields, and fills in `wish`.
static bool check(Call *call, Error *error) {
    if (!check_release(call, error))
        return false;
    long long version = json_integer_value(call_field(call, "protocol"));
    if (version > WIRE_VERSION)
        return fail(error, ERROR_PROTOCOL, "protocol",
                    "the call needs protocol %lld, but this daemon (weftd %s) speaks %d; run `weft stop`, so "
                    "that a newer one starts",
                    version, WEFT_RELEASE, WIRE_VERSION);
    return find_method(call, error) && check_fields(call, error) && read_subject(call, error);
}

void methods_dispatch(Call *call, const char *data) {
    Error error;
    call->data = data;
    if (!check(call, &error)) {
        call_fail(call, &error);
        return;
    }
    if (!call->method->is_hot)
        cache_refresh(call->daemon->cache);
    if (call->method->takes_request)
        call_find_key(call, call->method->handle);
    else
        call->method->handle(call);
}
