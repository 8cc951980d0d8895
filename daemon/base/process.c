#include "daemon/base/process.h"

#include "cache/trap.h"
#include "daemon/base/options.h"
#include "protocol/wire/toolchain.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define RESTARTED "WEFTD_RESTARTED"
#define ON_SAME_FILE "same-file"

enum { WANTED_DESCRIPTORS = 8192, REAPING_TRIES = 200 };

static char **start_arguments, **start_environment, **restart_entry;
static char start_folder[PATH_MAX];
static int ready_pipe = -1;
static atomic_bool stopping;

// In a signal handler. Every descriptor closes on exec, which lets go of the locks and ends the workers.
static void start_over(bool is_set_aside) {
    const char *message =
        is_set_aside ? "weftd: LMDB crashed on the cache's file again: it is set aside as " FOLDER_ASIDE "\n"
                     : "weftd: LMDB crashed while it wrote to the cache\n";
    if (write(log_descriptor(), message, strlen(message)) < 0 || chdir(start_folder) != 0)
        errno = 0; // neither is a reason to stay down
    if (stopping)
        _exit(0);
    *restart_entry = is_set_aside ? RESTARTED "=" : RESTARTED "=" ON_SAME_FILE;
    execve("/proc/self/exe", start_arguments, start_environment);
}

void process_stay_down(void) {
    stopping = true;
}

static void remember_start(char **arguments) {
    size_t count = 0;
    while (environ[count])
        count++;
    start_environment = must(calloc(count + 2, sizeof *environ));
    memcpy(start_environment, environ, count * sizeof *environ);
    restart_entry = &start_environment[count];
    start_arguments = arguments;
    if (!getcwd(start_folder, sizeof start_folder))
        start_folder[0] = '\0';
}

// The workers from before the exec are still this process's children, and libuv does not know them.
static void reap_old_workers(void) {
    for (int tries = 0; tries < REAPING_TRIES && waitpid(-1, NULL, WNOHANG) >= 0; tries++)
        poll(NULL, 0, 2);
}

void process_prepare(char **arguments) {
    // With a standard descriptor closed, the log would be written into whatever took its number.
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            break;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); // a limit on file sizes is one more kind of full disk
    umask(077);
    prctl(PR_SET_NAME, "weftd");
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < WANTED_DESCRIPTORS) {
        limit.rlim_cur = limit.rlim_max < WANTED_DESCRIPTORS ? limit.rlim_max : WANTED_DESCRIPTORS;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    const char *restarted = getenv(RESTARTED);
    bool has_crashed = restarted && strcmp(restarted, ON_SAME_FILE) == 0;
    if (restarted)
        reap_old_workers();
    unsetenv(RESTARTED);
    remember_start(arguments);
    trap_install(start_over, has_crashed);
}

void process_close_from(int first) {
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd >= first && fd != dirfd(folder))
            close(fd);
    }
    closedir(folder);
}

// So that the daemon keeps no file system busy. Relative paths to the compilers must go on meaning the same.
static void leave_folder(void) {
    for (const Setting *setting = TOOLCHAIN_SETTINGS; setting->name; setting++) {
        const char *path = setting->kind <= SETTING_PLACE ? getenv(setting->name) : NULL;
        if (path && toolchain_is_relative(path))
            return;
    }
    if (chdir("/") != 0)
        log_warning("cannot leave the working folder: %s", strerror(errno));
}

static _Noreturn void await_child(pid_t child, int pipe_end) {
    char ready;
    int status;
    if (read(pipe_end, &ready, 1) == 1)
        _exit(0);
    if (waitpid(child, &status, 0) == child && WIFEXITED(status))
        _exit(WEXITSTATUS(status));
    fputs("weftd: the daemon died while it was starting\n", stderr);
    _exit(1);
}

// The client may be one rank, pinned to one core. Asked for all, the kernel grants those of the job's cpuset.
static void unpin(void) {
    cpu_set_t cores;
    memset(&cores, 0xFF, sizeof cores);
    sched_setaffinity(0, sizeof cores, &cores);
}

// What one client chose for itself must not hold for the others' compiles.
static void shed_clients_settings(void) {
    static const int RESOURCES[] = {RLIMIT_AS, RLIMIT_CPU, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_NPROC};
    for (size_t i = 0; i < sizeof RESOURCES / sizeof *RESOURCES; i++) {
        struct rlimit limit;
        if (getrlimit(RESOURCES[i], &limit) == 0)
            setrlimit(RESOURCES[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
    }
    unsetenv("LD_PRELOAD");
    unsetenv("LD_AUDIT");
}

bool process_detach(Error *error) {
    process_close_from(STDERR_FILENO + 1);
    int nothing = open("/dev/null", O_RDWR), ends[2];
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    close(nothing);
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        return fail(error, ERROR_IO, NULL, "cannot start a process: %s", strerror(errno));
    close(ends[child ? 1 : 0]);
    if (child)
        await_child(child, ends[0]);
    ready_pipe = ends[1];
    setsid();
    leave_folder();
    unpin();
    shed_clients_settings();
    return true;
}

void process_announce(void) {
    dup2(log_descriptor() == STDERR_FILENO ? STDOUT_FILENO : log_descriptor(), STDERR_FILENO);
    if (write(ready_pipe, "", 1) != 1)
        log_at(LOG_DEBUG, "the command that started this daemon is gone");
    close(ready_pipe);
}
