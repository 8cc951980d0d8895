#include "tests/support/service.h"

#include "protocol/wire/paths.h"
#include "tests/support/peer.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_ARGUMENTS = 32 };

Service service_new(const char *name) {
    const char *folder = scratch_path(name);
    mkdir(folder, 0700);
    return (Service){.program = WEFTD,
                     .socket = text_of("%s/socket", folder),
                     .cache = text_of("%s/cache", folder),
                     .log = text_of("%s/socket.log", folder)};
}

void service_export(const Service *service) {
    setenv("WEFT_SOCKET", service->socket, 1);
    setenv("WEFT_CACHE_DIR", service->cache, 1);
}

void service_spawn(Service *service, const char *const *flags) {
    const char *arguments[MOST_ARGUMENTS] = {service->program, "--socket", service->socket, "--cache-dir",
                                             service->cache};
    for (int count = 5; *flags; flags++) {
        REQUIRE(count < MOST_ARGUMENTS - 1);
        arguments[count++] = *flags;
    }
    service->pid = child_start(arguments, service->log);
}

bool service_answers(const Service *service) {
    Peer peer = {0};
    Error error;
    if (!paths_connect(service->socket, wire_now() + PATIENCE_MS, &peer.fd, &error))
        return false;
    bool answered = peer_send(&peer, "{'method':'hello'}") && peer_try_receive(&peer);
    peer_close(&peer);
    return answered;
}

// Not by /proc, where it can look dead for a moment while one of its threads calls exec.
bool service_has_exited(const Service *service) {
    pid_t pid = service->pid;
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == pid;
}

void service_start(Service *service, const char *const *flags) {
    service_spawn(service, flags);
    WAIT_UNTIL(service_answers(service) || service_has_exited(service));
    if (service_has_exited(service))
        give_up("weftd did not start:\n%s", file_read(service->log, NULL));
}

int service_wait(Service *service) {
    int status = child_wait(service->pid);
    service->pid = 0;
    if (file_count_lines(service->log, "Sanitizer:") || file_count_lines(service->log, "runtime error:"))
        give_up("%s", file_read(service->log, NULL));
    return status;
}

void service_stop(Service *service) {
    REQUIRE(service->pid > 0 && kill(service->pid, SIGTERM) == 0);
    int status = service_wait(service);
    if (status)
        give_up("weftd ended with %d:\n%s", status, file_read(service->log, NULL));
}

void service_kill(Service *service) {
    REQUIRE(service->pid > 0 && kill(service->pid, SIGKILL) == 0);
    service_wait(service);
}

int64_t service_stat(const Service *service, const char *name) {
    Peer peer = peer_connect(service);
    const json_t *value =
        json_object_get(json_object_get(peer_ok(&peer, "{'method':'stats'}"), "stats"), name);
    if (!value)
        give_up("there is no statistic \"%s\"", name);
    int64_t number = json_is_true(value) ? 1 : (int64_t)json_number_value(value);
    peer_close(&peer);
    return number;
}

void stand_in_use(void) {
    mkdir(scratch_path("stand-in"), 0700);
    setenv("STAND_IN_FOLDER", scratch_path("stand-in"), 1);
    setenv("WEFT_NVRTC", STAND_IN_COMPILER, 1);
}

void stand_in_set(const char *behaviour, bool on) {
    const char *path = text_of("%s/%s", scratch_path("stand-in"), behaviour);
    if (on)
        file_write(path, "", 0);
    else
        unlink(path);
}

int stand_in_compiles(void) {
    return file_count_lines(scratch_path("stand-in/compiles"), "");
}
