#include "client/autostart.h"

#include "client/status.h"
#include "protocol/wire/paths.h"
#include "protocol/wire/wire.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

// Looks near `anchor`: in its folder, and in the bin/ that goes with lib/ or lib/x86_64-linux-gnu/. Those may
// lie in a place like /tmp, so a stranger's file is passed over.
static bool find_near(const char *anchor, char path[PATH_MAX]) {
    static const char *const PLACES[] = {"weftd", "../bin/weftd", "../../bin/weftd"};
    char folder[PATH_MAX];
    struct stat own, found;
    if (!realpath(anchor, folder) || stat(folder, &own) != 0)
        return false;
    *strrchr(folder, '/') = '\0';
    for (size_t i = 0; i < sizeof PLACES / sizeof *PLACES; i++)
        if (snprintf(path, PATH_MAX, "%s/%s", folder, PLACES[i]) < PATH_MAX && stat(path, &found) == 0 &&
            S_ISREG(found.st_mode) && access(path, X_OK) == 0 &&
            (found.st_uid == own.st_uid || found.st_uid == geteuid() || found.st_uid == 0))
            return true;
    return false;
}

static const char *find_daemon(char path[PATH_MAX]) {
    static const char IN_THIS_LIBRARY = 0;
    Dl_info info;
    struct link_map *library;
    bool is_shared = dladdr1(&IN_THIS_LIBRARY, &info, (void **)&library, RTLD_DL_LINKMAP) && *library->l_name;
    return (is_shared && find_near(library->l_name, path)) || find_near("/proc/self/exe", path) ? path
                                                                                                : "weftd";
}

// This process's environment, with `setting` in place of its WEFT_SOCKET.
static char **environment_with(char *setting) {
    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **variables = calloc(count + 2, sizeof *variables), **next = variables;
    if (!variables)
        return NULL;
    *next++ = setting;
    for (size_t i = 0; i < count; i++)
        if (strncmp(environ[i], "WEFT_SOCKET=", strlen("WEFT_SOCKET=")) != 0)
            *next++ = environ[i];
    return variables;
}

// Returns an errno value. The child gets neither this program's standard streams nor its signal settings.
static int spawn(const char *program, char **environment, int report, pid_t *pid) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&files);
    char *arguments[] = {(char *)program, "--autostart", NULL};
    int cause = posix_spawn_file_actions_adddup2(&files, report, STDERR_FILENO);
    cause = cause ? cause : posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    cause = cause ? cause : posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    cause = cause ? cause : posix_spawnp(pid, program, &files, &attributes, arguments, environment);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return cause;
}

// Appends what can be read now, dropping what does not fit. False once the pipe has closed.
static bool read_report(int report, int wait_ms, char *text, size_t size) {
    for (char chunk[256]; poll(&(struct pollfd){.fd = report, .events = POLLIN}, 1, wait_ms) > 0;
         wait_ms = 0) {
        ssize_t count = read(report, chunk, sizeof chunk);
        if (count <= 0)
            return count < 0 && errno == EINTR;
        size_t used = strlen(text);
        snprintf(text + used, size - used, "%.*s", (int)count, chunk);
        if (used == size - 1)
            break;
    }
    return true;
}

// The end of the pipe is not waited for: a fork() in another thread may hold it open. And the program may
// have reaped the child itself, in which case the text is all there is to go by.
static bool await_verdict(pid_t pid, int report, int64_t deadline, Error *error) {
    char text[800] = "";
    int status = 0;
    while (waitpid(pid, &status, WNOHANG) == 0) {
        bool is_late = wire_now() >= deadline;
        if (is_late || !wire_pause(0, error)) {
            kill(pid, SIGKILL);
            while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
                continue;
            return is_late && fail(error, ERROR_TIMEOUT, NULL, "weftd did not start in time");
        }
        if (!read_report(report, 20, text, sizeof text))
            poll(NULL, 0, 1);
    }
    read_report(report, 0, text, sizeof text);
    for (size_t end = strlen(text); end > 0 && text[end - 1] == '\n';)
        text[--end] = '\0';
    if (*text)
        return fail(error, ERROR_NO_DAEMON, NULL, "weftd could not start: %s", text);
    if (WIFSIGNALED(status))
        return fail(error, ERROR_NO_DAEMON, NULL, "weftd could not start: signal %d ended it",
                    WTERMSIG(status));
    return status == 0 ||
           fail(error, ERROR_NO_DAEMON, NULL, "weftd could not start: exit status %d", WEXITSTATUS(status));
}

Autostart autostart_daemon(const char *program, const char *socket, int64_t deadline, Error *error) {
    char found[PATH_MAX], setting[sizeof "WEFT_SOCKET=" + SOCKET_PATH_SIZE];
    program = program ? program : find_daemon(found);
    snprintf(setting, sizeof setting, "WEFT_SOCKET=%s", socket);
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0) {
        fail(error, ERROR_IO, NULL, "cannot start weftd: %m");
        return AUTOSTART_FAILED;
    }
    pid_t pid = 0;
    char **environment = environment_with(setting);
    int cause = environment ? spawn(program, environment, report[1], &pid) : ENOMEM;
    free(environment);
    close(report[1]);
    bool ok = cause == 0 && await_verdict(pid, report[0], deadline, error);
    close(report[0]);
    if (cause == 0)
        return ok ? AUTOSTART_DONE : AUTOSTART_FAILED;
    errno = cause;
    fail(error, cause == ENOMEM ? ERROR_OUT_OF_MEMORY : ERROR_NO_DAEMON, NULL,
         "no daemon answers at %s, and %s cannot be run: %m", socket, program);
    return cause == ENOENT ? AUTOSTART_IMPOSSIBLE : AUTOSTART_FAILED;
}
