#include "daemon/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { LONGEST_MESSAGE = 1500, LARGEST_FILE = 4 << 20 };

const char *const LOG_LEVEL_NAMES[] = {"error", "warning", "info", "debug", NULL};

static LogLevel threshold = LOG_INFO;
static int descriptor = STDERR_FILENO;
static char file_path[PATH_MAX];

void log_set_level(LogLevel level) {
    threshold = level;
}

int log_descriptor(void) {
    return descriptor;
}

static int open_file(void) {
    return open(file_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
}

bool log_to_file(const char *path, Error *error) {
    snprintf(file_path, sizeof file_path, "%s", path);
    int fd = open_file();
    struct stat status;
    if (fd < 0)
        return fail(error, ERROR_IO, NULL, "cannot open the log %s: %s", path, strerror(errno));
    if (fstat(fd, &status) != 0 || status.st_uid != geteuid()) {
        close(fd);
        return fail(error, ERROR_ACCESS, NULL, "the log %s is refused: another user owns it", path);
    }
    descriptor = fd;
    return true;
}

void log_rotate(void) {
    struct stat status;
    if (descriptor == STDERR_FILENO || fstat(descriptor, &status) != 0 || status.st_size < LARGEST_FILE)
        return;
    char older[PATH_MAX + 2];
    snprintf(older, sizeof older, "%s.1", file_path);
    int fd = rename(file_path, older) == 0 ? open_file() : -1;
    if (fd >= 0) {
        dup3(fd, descriptor, O_CLOEXEC);
        dup2(fd, STDERR_FILENO);
        close(fd);
    }
}

static void write_line(LogLevel level, const char *format, va_list arguments) {
    char message[LONGEST_MESSAGE], line[4 * LONGEST_MESSAGE + 64];
    vsnprintf(message, sizeof message, format, arguments);
    time_t now = time(NULL);
    size_t size = strftime(line, sizeof line, "%FT%TZ ", gmtime_r(&now, &(struct tm){0}));
    size += (size_t)sprintf(line + size, "%s: ", LOG_LEVEL_NAMES[level]);
    for (const unsigned char *c = (const unsigned char *)message; *c; c++)
        if (*c < ' ' || *c > '~')
            size += (size_t)sprintf(line + size, "\\x%02x", *c);
        else
            line[size++] = (char)*c;
    line[size++] = '\n';
    if (write(descriptor, line, size) < 0)
        return; // there is nowhere else to say so
}

void log_at(LogLevel level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (level <= threshold)
        write_line(level, format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (LOG_WARNING <= threshold)
        write_line(LOG_WARNING, format, arguments);
    va_end(arguments);
}
