// What the commands print. Text from users or the daemon is escaped, so that it cannot steer a terminal.
#include "client/cli/command.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static int print_escaped(FILE *stream, const char *text, bool keep_lines) {
    int columns = 0;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool is_c1 = at[0] == 0xC2 && at[1] >= 0x80 && at[1] < 0xA0;
        at += is_c1;
        if (is_c1 || *at == 0x7F || (*at < ' ' && !(keep_lines && (*at == '\n' || *at == '\t')))) {
            columns += fprintf(stream, "\\x%02x", *at);
        } else {
            fputc(*at, stream);
            columns += (*at & 0xC0) != 0x80;
        }
    }
    return columns;
}

void report_text(FILE *stream, const char *text, int width) {
    int columns = print_escaped(stream, text, false);
    fprintf(stream, "%*s", columns < width ? width - columns : 0, "");
}

int report_error(const char *place, const Error *error) {
    fflush(stdout);
    const char *prefixes[] = {place ? place : *error->path ? "" : "weft", error->path};
    for (int i = 0; i < 2; i++)
        if (print_escaped(stderr, prefixes[i], false))
            fputs(": ", stderr);
    print_escaped(stderr, error->message, error->code != ERROR_INVALID_REQUEST);
    fputc('\n', stderr);
    bool is_users = error->code == ERROR_INVALID_REQUEST || error->code == ERROR_INVALID_ARGUMENT ||
                    error->code == ERROR_UNKNOWN_TARGET;
    return is_users ? EXIT_USAGE : EXIT_FAILURE;
}

void report_warning(const char *place, const char *format, ...) {
    Error warning = {.code = ERROR_IO, .path = "warning"};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(warning.message, sizeof warning.message, format, arguments);
    va_end(arguments);
    report_error(place ? place : "weft", &warning);
}

int report_worse(int status, int other) {
    return status == EXIT_FAILURE || other == EXIT_SUCCESS ? status : other;
}

void report_json(json_t *json) {
    json_dumpf(json, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(json);
}

bool report_choose_device(const weft_options *options, bool needs_device, Device *device, Error *error) {
    if (!service_choose_device(options, needs_device, device, error))
        return false;
    if (!options->target && device->runtime == &HOST_RUNTIME)
        fputs("weft: no GPU was found, so the target is host, which is for checking and not for speed\n",
              stderr);
    return true;
}
