#include "client/cli/file.h"

#include "client/status.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool read_stream(FILE *stream, const char *path, char **bytes, size_t *size, Error *error) {
    struct stat status;
    size_t room =
        fstat(fileno(stream), &status) == 0 && S_ISREG(status.st_mode) ? (size_t)status.st_size + 1 : BUFSIZ;
    for (;; room *= 2) {
        char *larger = realloc(*bytes, room);
        if (!larger)
            return status_no_memory(error);
        *bytes = larger;
        *size += fread(larger + *size, 1, room - *size, stream);
        if (*size < room)
            return !ferror(stream) || fail(error, ERROR_INVALID_ARGUMENT, NULL, "cannot read %s: %m", path);
    }
}

bool file_load(const char *path, char **bytes, size_t *size, Error *error) {
    *bytes = NULL;
    *size = 0;
    FILE *stream = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
    if (!stream)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL, "cannot read %s: %m", path);
    bool ok = read_stream(stream, path, bytes, size, error);
    if (stream != stdin)
        fclose(stream);
    if (!ok) {
        free(*bytes);
        *bytes = NULL;
    }
    return ok;
}

bool file_create(const char *path, Output *output, Error *error) {
    *output = (Output){.path = path};
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (strcmp(path, "-") == 0) {
        output->stream = stdout;
    } else if (exists && !S_ISREG(status.st_mode)) {
        output->stream = fopen(path, "wbe");
    } else if (!exists || access(path, W_OK) == 0) {
        if (!realpath(path, output->final)) // so that a symbolic link stays one
            snprintf(output->final, sizeof output->final, "%s", path);
        snprintf(output->temporary, sizeof output->temporary, "%s.%d.part", output->final, getpid());
        output->stream = fopen(output->temporary, "wbxe");
        if (output->stream && exists)
            fchmod(fileno(output->stream), status.st_mode & ACCESSPERMS);
    }
    return output->stream || fail(error, ERROR_IO, NULL, "cannot write %s: %m", path);
}

// The file need not exist. False for a stream or a device, which takes one output after another.
static bool resolve_output(const char *path, char resolved[2 * PATH_MAX]) {
    struct stat status;
    char copy[PATH_MAX], folder[PATH_MAX];
    if (strcmp(path, "-") == 0)
        return false;
    if (stat(path, &status) == 0)
        return S_ISREG(status.st_mode) && realpath(path, resolved);
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    snprintf(copy, sizeof copy, "%.*s.", (int)(name - path), path);
    return realpath(copy, folder) && snprintf(resolved, 2 * PATH_MAX, "%s/%s", folder, name) > 0;
}

bool file_is_same_output(const char *first, const char *second) {
    char a[2 * PATH_MAX], b[2 * PATH_MAX];
    return resolve_output(first, a) && resolve_output(second, b) && strcmp(a, b) == 0;
}

bool file_commit(Output *output, Error *error) {
    bool ok = fflush(output->stream) == 0 && !ferror(output->stream);
    ok = (output->stream == stdout || fclose(output->stream) == 0) && ok;
    output->stream = NULL;
    if (ok && (!*output->temporary || rename(output->temporary, output->final) == 0))
        return true;
    fail(error, ERROR_IO, NULL, "cannot write %s: %m", output->path);
    file_discard(output);
    return false;
}

void file_discard(Output *output) {
    if (output->stream && output->stream != stdout)
        fclose(output->stream);
    if (*output->temporary)
        unlink(output->temporary);
}
