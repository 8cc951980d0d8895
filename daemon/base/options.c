#include "daemon/base/options.h"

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

typedef enum { COMMAND, SWITCH, TEXT, FILE_NAME, COUNT, SIZE, TIME, LEVEL } Kind;

static const char *const PLACEHOLDERS[] = {"", "", "TEXT", "PATH", "N", "SIZE", "TIME", "LEVEL"};

typedef struct {
    const char *flag;
    Kind kind;
    size_t offset;
    const char *fallback, *help;
} Option;

#define AT(field) offsetof(Options, field)
static const Option OPTIONS[] = {
    {"--socket", FILE_NAME, AT(socket), NULL, "where to listen"},
    {"--cache-dir", FILE_NAME, AT(cache_dir), NULL, "the cache's folder"},
    {"--cache-size", SIZE, AT(cache_size), "1G", "the most that the cache's file may take"},
    {"--workers", COUNT, AT(workers), NULL, "compiler processes (one a core, up to 8)"},
    {"--compile-timeout", TIME, AT(compile_timeout_ms), "60s", "after which a worker counts as hung"},
    {"--idle-exit", TIME, AT(idle_exit_ms), NULL, "exit when idle so long (0, never; 10m with --autostart)"},
    {"--log-level", LEVEL, AT(log_level), "info", "error, warning, info or debug"},
    {"--base", FILE_NAME, AT(base), NULL, "a bundle to serve, read-only, beneath the cache"},
    {"--any-generator", SWITCH, AT(any_generator), NULL, "with no compiler, serve other releases' kernels"},
    {"--remote", TEXT, AT(remote.url), NULL, "redis://[USER@]HOST[:PORT][/DATABASE]"},
    {"--remote-secret-file", FILE_NAME, AT(secret_file), NULL, "the fleet's secret; or set " SECRET_VARIABLE},
    {"--remote-password-file", FILE_NAME, AT(password_file), NULL, "the server's; or set " PASSWORD_VARIABLE},
    {"--remote-prefix", TEXT, AT(remote.prefix), "weft:", "of every key"},
    {"--remote-expiry", TIME, AT(remote.expiry_ms), "30d", "of an entry that no one reads; 0 for never"},
    {"--remote-read-only", SWITCH, AT(remote.read_only), NULL, "write no entries and take no leases"},
    {"--remote-timeout", TIME, AT(remote.timeout_ms), "250ms", "for one lookup"},
    {"--remote-wait", TIME, AT(remote_wait_ms), "10s", "for another node's compile"},
    {"--autostart", COMMAND, AT(autostart), NULL, "detach, and return once a daemon answers"},
    {"--version", COMMAND, AT(version), NULL, "print the release"},
    {"--help", COMMAND, AT(help), NULL, "print this"},
};
enum { OPTION_COUNT = sizeof OPTIONS / sizeof *OPTIONS };

typedef struct {
    const char *suffix;
    double factor;
} Unit;

static const Unit COUNT_UNITS[] = {{"", 1}, {0}};
static const Unit SIZE_UNITS[] = {
    {"", 1},         {"K", 0x1p10},   {"M", 0x1p20},   {"G", 0x1p30},   {"T", 0x1p40},
    {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}, {0}};
static const Unit TIME_UNITS[] = {{"", 1e3},   {"ms", 1},    {"s", 1e3}, {"m", 6e4},
                                  {"h", 36e5}, {"d", 864e5}, {0}};

static bool parse_amount(const char *text, const Unit *units, uint64_t *amount) {
    char *suffix;
    double number = strtod(text, &suffix);
    if (suffix == text ||
        strspn(text, units == COUNT_UNITS ? "0123456789" : "0123456789.") != (size_t)(suffix - text))
        return false;
    for (; units->suffix; units++)
        if (strcasecmp(suffix, units->suffix) == 0 && number * units->factor < 0x1p46) {
            *amount = (uint64_t)(number * units->factor);
            return true;
        }
    return false;
}

char *options_absolute(const char *path) {
    char here[PATH_MAX], *whole;
    if (*path == '/' || !getcwd(here, sizeof here))
        return must(strdup(path));
    return must(asprintf(&whole, "%s/%s", here, path) < 0 ? NULL : whole);
}

static bool set(Options *options, const Option *option, const char *source, const char *text, Error *error) {
    void *field = (char *)options + option->offset;
    const char *expected = NULL;
    int level = spelling_find(text, LOG_LEVEL_NAMES);
    switch (option->kind) {
    case COMMAND:
    case SWITCH:
        *(bool *)field = strcmp(text, "1") == 0;
        expected = *(bool *)field || strcmp(text, "0") == 0 ? NULL : "0 or 1";
        break;
    case TEXT: *(const char **)field = text; break;
    case FILE_NAME:
        free(*(char **)field);
        *(char **)field = options_absolute(text);
        expected = *text ? NULL : "a path";
        break;
    case COUNT:
        if (!parse_amount(text, COUNT_UNITS, field) || *(uint64_t *)field < 1 ||
            *(uint64_t *)field > MOST_WORKERS)
            expected = "a number from 1 to 256";
        break;
    case SIZE:
        if (!parse_amount(text, SIZE_UNITS, field) || *(uint64_t *)field < SMALLEST_CACHE)
            expected = "a size of at least 1M, such as 8M or 2G";
        break;
    case TIME:
        expected = parse_amount(text, TIME_UNITS, field) ? NULL : "a time such as 250ms, 30s, 10m or 7d";
        break;
    case LEVEL:
        *(LogLevel *)field = level < 0 ? LOG_INFO : (LogLevel)level;
        expected = level < 0 ? option->help : NULL;
        break;
    }
    return !expected || fail(error, ERROR_INVALID_ARGUMENT, source, "expected %s, not \"%s\"", expected,
                             spelling_show(text).text);
}

static bool read_environment(Options *options, Error *error) {
    for (const Option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        char name[64];
        snprintf(name, sizeof name, "WEFT%s", option->flag + 1);
        for (char *c = name; *c; c++)
            *c = (char)(*c == '-' ? '_' : toupper(*c));
        const char *text = option->kind == COMMAND ? NULL : getenv(name);
        text = text && *text ? text : option->fallback;
        if (text && !set(options, option, name, text, error))
            return false;
    }
    return true;
}

static bool read_flags(Options *options, char **next, char **end, Error *error) {
    const char *flags[OPTION_COUNT + 1] = {0};
    for (int i = 0; i < OPTION_COUNT; i++)
        flags[i] = OPTIONS[i].flag;
    while (next < end) {
        const char *word = *next++, *value = strchr(word, '=');
        char flag[64];
        snprintf(flag, sizeof flag, "%.*s", (int)strcspn(word, "="), word);
        int index = spelling_find(strcmp(flag, "-h") == 0 ? "--help" : flag, flags);
        if (index < 0 && *flag != '-') // not repeated: it may be a stray address with a password
            return fail(error, ERROR_INVALID_ARGUMENT, NULL, "a value follows no option; see weftd --help");
        if (index < 0)
            return fail(error, ERROR_INVALID_ARGUMENT, NULL, "unknown option %s%s", spelling_show(flag).text,
                        spelling_hint(flag, flags).text);
        const Option *option = &OPTIONS[index];
        value = value ? value + 1 : option->kind <= SWITCH ? "1" : next < end ? *next++ : NULL;
        if (!value)
            return fail(error, ERROR_INVALID_ARGUMENT, flag, "needs a value");
        if (!set(options, option, flag, value, error))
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

static uint64_t usual_workers(void) {
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : USUAL_MOST_WORKERS;
    return count < USUAL_MOST_WORKERS ? (uint64_t)count : USUAL_MOST_WORKERS;
}

bool options_parse(int count, char **arguments, Options *options, Error *error) {
    *options = (Options){.workers = usual_workers(), .idle_exit_ms = UINT64_MAX};
    if (!read_environment(options, error) || !read_flags(options, arguments + 1, arguments + count, error))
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
        options->socket = options_absolute(path);
    if (!options->cache_dir && paths_cache(path, error))
        options->cache_dir = options_absolute(path);
    return !options->remote.url || finish_remote(options, error);
}

void options_print_help(FILE *out) {
    fputs("usage: weftd [OPTION]...\n\n"
          "Compiles kernels for weft's clients and caches them. It runs in the foreground.\n"
          "An option can also be set in the environment: --cache-size as WEFT_CACHE_SIZE.\n\n",
          out);
    for (const Option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        int width = fprintf(out, "  %s %s", option->flag, PLACEHOLDERS[option->kind]);
        fprintf(out, "%*s%s", 31 - width, "", option->help);
        if (option->fallback)
            fprintf(out, " (%s)", option->fallback);
        fputc('\n', out);
    }
}

bool options_is_secret(const char *entry) {
    return strncmp(entry, SECRET_VARIABLE "=", sizeof SECRET_VARIABLE) == 0 ||
           strncmp(entry, PASSWORD_VARIABLE "=", sizeof PASSWORD_VARIABLE) == 0;
}
