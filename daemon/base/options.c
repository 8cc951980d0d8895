#include "daemon/base/options.h"

#include "protocol/base/flags.h"
#include "protocol/base/spelling.h"
#include "protocol/wire/paths.h"

#include <ctype.h>
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#define SECRET_VARIABLE "WEFT_REMOTE_SECRET"
#define PASSWORD_VARIABLE "WEFT_REMOTE_PASSWORD"

enum { SMALLEST_CACHE = 1 << 20, MOST_WORKERS = 256, USUAL_MOST_WORKERS = 8, AUTOSTART_IDLE_MS = 600000 };

static char *absolute(const char *path) {
    char here[PATH_MAX], *whole;
    if (*path == '/' || !getcwd(here, sizeof here))
        return must(strdup(path));
    return must(asprintf(&whole, "%s/%s", here, path) < 0 ? NULL : whole);
}

static const char *read_path(const char *text, void *field) {
    free(*(char **)field);
    *(char **)field = absolute(text);
    return *text ? NULL : "a path";
}

static bool read_amount(const char *text, AmountKind kind, double least, double most, void *field) {
    double amount;
    bool ok = flag_amount(text, kind, least, most, &amount);
    *(uint64_t *)field = (uint64_t)amount;
    return ok;
}

static const char *read_workers(const char *text, void *field) {
    return read_amount(text, AMOUNT_COUNT, 1, MOST_WORKERS, field) ? NULL : "a number from 1 to 256";
}

static const char *read_size(const char *text, void *field) {
    bool ok = read_amount(text, AMOUNT_BYTES, SMALLEST_CACHE, 0x1p46, field);
    return ok ? NULL : "a size of at least 1M, such as 8M or 2G";
}

static const char *read_time(const char *text, void *field) {
    bool ok = read_amount(text, AMOUNT_MILLISECONDS, 0, 0x1p46, field);
    return ok ? NULL : "a time such as 250ms, 30s, 10m or 7d";
}

static const char *read_level(const char *text, void *field) {
    int level = spelling_find(text, LOG_LEVEL_NAMES);
    *(LogLevel *)field = level < 0 ? LOG_INFO : (LogLevel)level;
    return level < 0 ? "error, warning, info or debug" : NULL;
}

// A switch that the environment cannot set.
static const char *read_command(const char *text, void *field) {
    return flag_switch(text, field);
}

#define AT(field) offsetof(Options, field)
static const Flag FLAGS[] = {
    {"--socket", "PATH", read_path, AT(socket), "where to listen", NULL},
    {"--cache-dir", "PATH", read_path, AT(cache_dir), "the cache's folder", NULL},
    {"--cache-size", "SIZE", read_size, AT(cache_size), "the most that the cache's file may take (1G)", NULL},
    {"--workers", "N", read_workers, AT(workers), "compiler processes (one a core, up to 8)", NULL},
    {"--compile-timeout", "TIME", read_time, AT(compile_timeout_ms), "after which a worker counts as hung",
     "60s"},
    {"--idle-exit", "TIME", read_time, AT(idle_exit_ms),
     "exit when idle so long (0, never; 10m with --autostart)", NULL},
    {"--log-level", "LEVEL", read_level, AT(log_level), "error, warning, info or debug", "info"},
    {"--base", "PATH", read_path, AT(base), "a bundle to serve, read-only, beneath the cache", NULL},
    {"--any-generator", NULL, flag_switch, AT(any_generator),
     "with no compiler, serve other releases' kernels", NULL},
    {"--remote", "TEXT", flag_text, AT(remote.url), "redis://[USER@]HOST[:PORT][/DATABASE]", NULL},
    {"--remote-secret-file", "PATH", read_path, AT(secret_file),
     "the fleet's secret; or set " SECRET_VARIABLE, NULL},
    {"--remote-password-file", "PATH", read_path, AT(password_file),
     "the server's; or set " PASSWORD_VARIABLE, NULL},
    {"--remote-prefix", "TEXT", flag_text, AT(remote.prefix), "of every key", "weft:"},
    {"--remote-expiry", "TIME", read_time, AT(remote.expiry_ms), "of an entry that no one reads; 0 for never",
     "30d"},
    {"--remote-read-only", NULL, flag_switch, AT(remote.read_only), "write no entries and take no leases",
     NULL},
    {"--remote-timeout", "TIME", read_time, AT(remote.timeout_ms), "for one lookup", "250ms"},
    {"--remote-wait", "TIME", read_time, AT(remote_wait_ms), "for another node's compile", "10s"},
    {"--autostart", NULL, read_command, AT(autostart), "detach, and return once a daemon answers", NULL},
    {"--version", NULL, read_command, AT(version), "print the release", NULL},
    {"--help", NULL, read_command, AT(help), "print this", NULL},
    {0},
};

static bool read_environment(Options *options, Error *error) {
    for (const Flag *flag = FLAGS; flag->name; flag++) {
        char name[64];
        snprintf(name, sizeof name, "WEFT%s", flag->name + 1);
        for (char *c = name; *c; c++)
            *c = (char)(*c == '-' ? '_' : toupper(*c));
        const char *text = flag->read == read_command ? NULL : getenv(name);
        text = text && *text ? text : flag->fallback;
        if (text && !flag_set(flag, name, text, options, error))
            return false;
    }
    return true;
}

// The file's contents without their line end, else the variable's, else NULL.
static bool read_secret(const char *path, const char *variable, const char **secret, Error *error) {
    const char *text = getenv(variable);
    if (!path) {
        *secret = text && *text ? text : NULL;
        return true;
    }
    char contents[4096];
    FILE *file = fopen(path, "re");
    if (!file)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL, "cannot read %s: %s", path, strerror(errno));
    size_t size = fread(contents, 1, sizeof contents, file);
    fclose(file);
    bool fits = size < sizeof contents;
    while (size && (contents[size - 1] == '\n' || contents[size - 1] == '\r'))
        size--;
    if (!fits || size == 0 || memchr(contents, '\0', size))
        return fail(error, ERROR_INVALID_ARGUMENT, NULL, "%s must hold from 1 to 4095 bytes of text", path);
    *secret = must(strndup(contents, size));
    return true;
}

static bool finish_remote(Options *options, Error *error) {
    RemoteOptions *remote = &options->remote;
    remote->notice = log_warning;
    if (!read_secret(options->secret_file, SECRET_VARIABLE, &remote->secret, error) ||
        !read_secret(options->password_file, PASSWORD_VARIABLE, &remote->password, error))
        return false;
    if (!remote->timeout_ms)
        return fail(error, ERROR_INVALID_ARGUMENT, "--remote-timeout", "must be at least 1ms");
    return remote->secret || fail(error, ERROR_INVALID_ARGUMENT, "--remote",
                                  "entries are code, so the nodes must share a secret that signs them: "
                                  "set " SECRET_VARIABLE " or give --remote-secret-file");
}

uint64_t options_usual_workers(void) {
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : USUAL_MOST_WORKERS;
    return count < USUAL_MOST_WORKERS ? (uint64_t)count : USUAL_MOST_WORKERS;
}

bool options_parse(int count, char **arguments, Options *options, Error *error) {
    *options = (Options){.idle_exit_ms = UINT64_MAX};
    if (!read_environment(options, error) ||
        !flags_parse(FLAGS, arguments + 1, count - 1, options, NULL, error))
        return false;
    if (options->help || options->version)
        return true;
    if (options->idle_exit_ms == UINT64_MAX)
        options->idle_exit_ms = options->autostart ? AUTOSTART_IDLE_MS : 0;
    if (!options->compile_timeout_ms)
        return fail(error, ERROR_INVALID_ARGUMENT, "--compile-timeout", "must be at least 1ms");
    char path[PATH_MAX];
    if (!options->socket && !paths_socket(path, error))
        return false;
    if (!options->socket)
        options->socket = absolute(path);
    if (!options->cache_dir && paths_cache(path, error))
        options->cache_dir = absolute(path);
    return !options->remote.url || finish_remote(options, error);
}

void options_print_help(FILE *out) {
    fputs("usage: weftd [OPTION]...\n\n"
          "Compiles kernels for weft's clients and caches them. It runs in the foreground.\n"
          "An option can also be set in the environment: --cache-size as WEFT_CACHE_SIZE.\n\n",
          out);
    flags_print_help(FLAGS, out);
}

bool options_is_secret(const char *entry) {
    return strncmp(entry, SECRET_VARIABLE "=", sizeof SECRET_VARIABLE) == 0 ||
           strncmp(entry, PASSWORD_VARIABLE "=", sizeof PASSWORD_VARIABLE) == 0;
}
