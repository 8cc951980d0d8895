// Shared objects for the `host` target, through the system's C++ compiler.
//
// Opening compiles host/runtime.hip, the only part that reads a header, and keeps the object in memory. A
// kernel is its source followed by host/entry.hip, linked with that object. Each run has a folder of its own.
#include "jit/compiler/backend.h"
#include "jit/compiler/identity.h"
#include "protocol/wire/toolchain.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

extern const char HOST_RUNTIME_SOURCE[], HOST_ENTRY_SOURCE[];

enum { MOST_FLAGS = 32, MOST_ARGUMENTS = 2 * MOST_FLAGS };

// The indices of masked-off threads may wrap, and memory is read as whatever type is widest.
static const char *const OPTIONS[] = {"-std=c++17",
                                      "-O1",
                                      "-fwrapv",
                                      "-fno-strict-aliasing",
                                      "-ffp-contract=off",
                                      "-fno-exceptions",
                                      "-fno-rtti",
                                      "-fPIC",
                                      "-fvisibility=hidden",
                                      "-pipe",
                                      "-w",
                                      NULL};
static const char *const TO_OBJECT[] = {"-c", "source.cc", "-o", "output", NULL};
static const char *const TO_LIBRARY[] = {
    "-shared", "-nostdlib", "source.cc", "runtime.o", "-o", "output", "-Wl,--as-needed,-z,noexecstack",
    "-lgcc",   "-lm",       "-lc",       NULL};
static const char *const FILES[] = {"source.cc", "runtime.o", "output", "log", NULL};

typedef struct {
    Compiler base;
    char program[PATH_MAX];
    char *flag_text; // WEFT_HOST_FLAGS, cut into `flags`
    const char *flags[MOST_FLAGS + 1];
    CodeObject runtime;
} Host;

static bool write_file(int folder, const char *name, const void *bytes, size_t size, const char *more) {
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!file) {
        if (fd >= 0)
            close(fd);
        return false;
    }
    bool ok = fwrite(bytes, 1, size, file) == size && fputs(more, file) >= 0;
    return fclose(file) == 0 && ok;
}

// The bytes are followed by a zero.
static bool read_file(int folder, const char *name, CodeObject *content) {
    struct stat status;
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    void *bytes = fstat(fd, &status) == 0 ? calloc((size_t)status.st_size + 1, 1) : NULL;
    bool ok = bytes && read(fd, bytes, (size_t)status.st_size) == status.st_size;
    close(fd);
    if (ok)
        *content = (CodeObject){bytes, (size_t)status.st_size};
    else
        free(bytes);
    return ok;
}

// Returns an errno value, or 0. A shell enters the folder, since posix_spawn() cannot before glibc 2.29.
static int spawn(const Host *host, const char *folder, const char *const *job, pid_t *child) {
    const char *arguments[MOST_ARGUMENTS] = {"sh", "-c", "cd \"$0\" && exec \"$@\" </dev/null >log 2>&1",
                                             folder, host->program};
    const char *const *lists[] = {OPTIONS, host->flags, job};
    int count = 5;
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        for (const char *const *argument = lists[i]; *argument; argument++)
            arguments[count++] = *argument;
    if (access(host->program, X_OK) != 0)
        return errno;
    return posix_spawn(child, "/bin/sh", NULL, NULL, (char *const *)arguments, environ);
}

static bool run_in(const Host *host, const char *path, int folder, const char *source, CodeObject *code,
                   Error *error) {
    bool links = host->runtime.bytes != NULL;
    if (!write_file(folder, "source.cc", source, strlen(source), links ? HOST_ENTRY_SOURCE : "") ||
        (links && !write_file(folder, "runtime.o", host->runtime.bytes, host->runtime.size, "")))
        return fail(error, ERROR_IO, NULL, "cannot write the compiler's input: %s", strerror(errno));

    pid_t child;
    int status, failure = spawn(host, path, links ? TO_LIBRARY : TO_OBJECT, &child);
    if (failure)
        return fail(error, ERROR_NO_COMPILER, NULL, "cannot run %s: %s", host->program, strerror(failure));
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR)
            return fail(error, ERROR_INTERNAL, NULL, "lost %s: %s", host->program, strerror(errno));
    if (WIFSIGNALED(status))
        return fail(error, ERROR_COMPILE_FAILED, NULL, "%s was ended by signal %d", host->program,
                    WTERMSIG(status));
    if (status == 0 && read_file(folder, "output", code))
        return true;

    CodeObject log = {0};
    compiler_rejected(host->program, read_file(folder, "log", &log) ? log.bytes : "", error);
    free(log.bytes);
    return false;
}

// Makes the runtime's object if there is none yet, and otherwise a kernel's library.
static bool run(const Host *host, const char *source, CodeObject *code, Error *error) {
    char path[PATH_MAX];
    const char *parent = compiler_setting("TMPDIR");
    snprintf(path, sizeof path, "%s/weft-host-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(path))
        return fail(error, ERROR_IO, NULL, "cannot make the folder %s: %s", path, strerror(errno));
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = folder >= 0 ? run_in(host, path, folder, source, code, error)
                          : fail(error, ERROR_IO, NULL, "cannot open %s: %s", path, strerror(errno));
    if (folder >= 0) {
        for (const char *const *name = FILES; *name; name++)
            unlinkat(folder, *name, 0);
        close(folder);
    }
    rmdir(path);
    return ok;
}

// Finds a program as a shell would, except in relative folders, since the compiler runs in another.
static bool find_program(Host *host, const char *name) {
    if (strchr(name, '/')) {
        char here[PATH_MAX / 2] = "";
        bool relative = *name != '/' && getcwd(here, sizeof here);
        snprintf(host->program, sizeof host->program, "%s%s%s", here, relative ? "/" : "", name);
        return access(host->program, X_OK) == 0;
    }
    const char *path = compiler_setting("PATH");
    for (path = path ? path : "/usr/bin:/bin"; *path; path += *path == ':') {
        size_t length = strcspn(path, ":");
        snprintf(host->program, sizeof host->program, "%.*s/%s", (int)length, path, name);
        if (*path == '/' && access(host->program, X_OK) == 0)
            return true;
        path += length;
    }
    return false;
}

static bool find_compiler(Host *host, Error *error) {
    const char *chosen = compiler_setting("WEFT_HOST_CXX");
    if (chosen)
        return find_program(host, chosen) ||
               fail(error, ERROR_NO_COMPILER, NULL, "WEFT_HOST_CXX=%s is not a program that can be run",
                    chosen);
    return find_program(host, "c++") || find_program(host, "g++") || find_program(host, "clang++") ||
           fail(error, ERROR_NO_COMPILER, NULL,
                "a C++ compiler" TOOLCHAIN_ABSENT
                ": the host target needs c++, g++ or clang++ on PATH. Install one, or set WEFT_HOST_CXX");
}

static bool read_flags(Host *host, Error *error) {
    const char *text = compiler_setting("WEFT_HOST_FLAGS");
    host->flag_text = strdup(text ? text : "");
    if (!host->flag_text)
        return fail(error, ERROR_OUT_OF_MEMORY, NULL, "out of memory");
    char *rest = NULL;
    int count = 0;
    for (char *flag = strtok_r(host->flag_text, " \t", &rest); flag; flag = strtok_r(NULL, " \t", &rest)) {
        if (count == MOST_FLAGS)
            return fail(error, ERROR_NO_COMPILER, NULL, "WEFT_HOST_FLAGS holds more than %d flags",
                        MOST_FLAGS);
        host->flags[count++] = flag;
    }
    return true;
}

static bool open_host(Compiler *compiler, Error *error) {
    Host *host = (Host *)compiler;
    Identity identity;
    CodeObject driver = {0};
    if (!find_compiler(host, error) || !read_flags(host, error) || !identity_begin(&identity, error) ||
        !run(host, HOST_RUNTIME_SOURCE, &host->runtime, error))
        return false;
    if (read_file(AT_FDCWD, host->program, &driver))
        identity_add(&identity, "driver", driver.bytes, driver.size);
    free(driver.bytes);
    // The runtime's object is the probe: it holds the compiler's version and the kind of CPU.
    identity_add(&identity, "runtime", host->runtime.bytes, host->runtime.size);
    identity_add(&identity, "entry", HOST_ENTRY_SOURCE, strlen(HOST_ENTRY_SOURCE));
    identity_add_options(&identity, OPTIONS);
    identity_add_options(&identity, host->flags);
    identity_add_options(&identity, TO_LIBRARY);
    identity_add_environment(
        &identity, (const char *const[]){"GCC_EXEC_PREFIX", "COMPILER_PATH", "CCC_OVERRIDE_OPTIONS", NULL});
    identity_end(&identity, &compiler->info);
    snprintf(compiler->info.name, sizeof compiler->info.name, "host C++ (%.360s)", host->program);
    return true;
}

static bool compile_host(Compiler *compiler, const Target *target, const char *source, CodeObject *code,
                         Error *error) {
    (void)target;
    return run((const Host *)compiler, source, code, error);
}

static void close_host(Compiler *compiler) {
    Host *host = (Host *)compiler;
    free(host->flag_text);
    free(host->runtime.bytes);
}

const Backend HOST_BACKEND = {sizeof(Host), open_host, compile_host, close_host};
