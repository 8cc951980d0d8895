// Starting, stopping, and who may connect.
#include "protocol/wire/paths.h"
#include "tests/daemon/kit.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/un.h>

enum { NOBODY = 65534 };

// Runs weftd to its end. It must have said `part`.
static int run_refused(Service *service, const char *const *flags, const char *part) {
    unlink(service->log);
    service_spawn(service, flags);
    int status = service_wait(service);
    cr_assert_eq(file_count_lines(service->log, part), 1, "%s", file_read(service->log, NULL));
    return status;
}

static pid_t autostart(const Service *service, const char *idle) {
    service_export(service);
    setenv("WEFT_IDLE_EXIT", idle, 1);
    return child_start(FLAGS(service->program, "--autostart"), scratch_path("autostart.out"));
}

Test(lifecycle, thirty_two_starts_over_a_stale_socket_make_one_daemon) {
    enum { STARTS = 32 };
    Rig rig = rig_start("a", NO_FLAGS);
    rig_kill(&rig);
    cr_assert(file_exists(rig.service.socket));
    pid_t starts[STARTS], daemon = 0;
    for (int i = 0; i < STARTS; i++)
        starts[i] = autostart(&rig.service, "10m");
    for (int i = 0; i < STARTS; i++) {
        cr_assert_eq(child_wait(starts[i]), 0);
        Peer peer = peer_connect(&rig.service);
        cr_assert_eq(compile_n(&peer, 1), i > 0);
        peer_ok(&peer, "{'method':'hello'}");
        cr_assert(!daemon || daemon == peer_number(&peer, "pid"));
        daemon = (pid_t)peer_number(&peer, "pid");
        peer_close(&peer);
    }
    cr_assert_str_empty(file_read(scratch_path("autostart.out"), NULL));
    cr_assert_eq(rig_logged(&rig, "listens on"), 2);
    Peer peer = peer_connect(&rig.service);
    peer_ok(&peer, "{'method':'stop'}");
    cr_assert_null(peer_try_receive(&peer));
    cr_assert(!file_exists(rig.service.socket) && rig_logged(&rig, "stopped") == 1);
    peer_close(&peer);
}

Test(lifecycle, a_started_daemon_holds_nothing_of_its_client_and_exits_when_idle) {
    stand_in_use();
    Service service = service_new("a");
    int ends[2];
    cr_assert_eq(pipe(ends), 0); // inherited
    cr_assert_eq(child_wait(autostart(&service, "3s")), 0);
    Peer peer = peer_connect(&service);
    stand_in_set("hold", true);
    peer_send(&peer, COMPILE_N, 1, 1);
    peer_ok(&peer, "{'method':'hello'}");
    pid_t daemon = (pid_t)peer_number(&peer, "pid");
    close(ends[1]);
    char byte;
    cr_assert_eq(read(ends[0], &byte, 1), 0);
    cr_assert_neq(getsid(daemon), getsid(0));
    WAIT_UNTIL(service_stat(&service, "workers_busy") == 1);
    stand_in_set("hold", false);
    cr_assert(peer_receive(&peer) && !peer.error.code);
    WAIT_UNTIL(!process_is_alive(daemon));
    cr_assert(file_count_lines(service.log, "stopping: idle") == 1 && !file_exists(service.socket));
    peer_close(&peer);
}

// As a forked worker leaves them for a moment when its daemon is killed.
Test(lifecycle, a_socket_and_a_lock_that_linger_do_not_pass_for_a_daemon) {
    Service service = service_new("a");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", service.socket);
    int lock = open(text_of("%s.lock", service.socket), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    cr_assert(flock(lock, LOCK_EX) == 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
              listen(fd, 8) == 0);
    service_spawn(&service, NO_FLAGS);
    cr_assert_eq(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PATIENCE_MS), 1);
    close(fd);
    close(lock);
    WAIT_UNTIL(service_answers(&service) || service_has_exited(&service));
    service_stop(&service);
}

Test(lifecycle, a_start_that_fails_tells_its_client_why) {
    Service service = service_new("a");
    setenv("WEFT_BASE", scratch_path("no-bundle"), 1);
    cr_assert_eq(child_wait(autostart(&service, "1s")), 1);
    cr_assert_eq(file_count_lines(scratch_path("autostart.out"), "cannot open the base"), 1);
    cr_assert_not(file_exists(service.socket));
}

Test(lifecycle, sigterm_drains) {
    Rig rig = rig_start("a", FLAGS("--workers", "1"));
    Peer silent = peer_connect(&rig.service);
    stand_in_set("hold", true);
    for (int n = 1; n <= 300; n++) // more than it reads at once
        peer_send(&rig.peer, COMPILE_N, n, n);
    WAIT_UNTIL(stand_in_compiles() == 1);
    kill(rig.service.pid, SIGTERM);
    WAIT_UNTIL(!file_exists(rig.service.socket));
    stand_in_set("hold", false);
    for (int n = 1; n <= 300; n++)
        cr_assert(peer_receive(&rig.peer) && !rig.peer.error.code);
    cr_assert_eq(service_wait(&rig.service), 0);
    cr_assert_not(file_exists(text_of("%s.work", rig.service.socket)));
    peer_close(&silent);
    peer_close(&rig.peer);
}

Test(lifecycle, it_stops_when_no_one_can_reach_it) {
    Rig rig = rig_start("a", NO_FLAGS);
    Service second = rig.service;
    second.log = scratch_path("second.log");
    cr_assert_eq(run_refused(&second, NO_FLAGS, "already answers"), 1);
    unlink(rig.service.socket);
    service_start(&second, NO_FLAGS);
    cr_assert_eq(service_wait(&rig.service), 0);
    cr_assert_eq(file_count_lines(second.log, "warning"), 0);
    service_stop(&second);
    peer_close(&rig.peer);
}

Test(lifecycle, bad_options_and_paths_are_refused) {
    Service service = service_new("a");
    cr_assert_eq(run_refused(&service, FLAGS("--cache-size", "lots"), "--cache-size: expected a size"), 2);
    cr_assert_eq(run_refused(&service, FLAGS("--cache-size=-8M"), "--cache-size: expected a size"), 2);
    cr_assert_eq(run_refused(&service, FLAGS("--workers", "0"), "from 1 to 256"), 2);
    cr_assert_eq(run_refused(&service, FLAGS("--workers"), "needs a value"), 2);
    cr_assert_eq(run_refused(&service, FLAGS("--workrs", "2"), "did you mean \"--workers\""), 2);
    cr_assert_eq(run_refused(&service, FLAGS("--socket", scratch_path(text_of("%0100d", 0))), "too long"), 1);
    file_write(service.socket, "notes", 5);
    cr_assert_eq(run_refused(&service, NO_FLAGS, "is not a socket"), 1);
    cr_assert_str_eq(file_read(service.socket, NULL), "notes");
}

Test(lifecycle, the_socket_and_the_cache_are_private) {
    umask(0);
    Rig rig = rig_start("a", NO_FLAGS);
    compile_n(&rig.peer, 1);
    const char *paths[] = {rig.service.socket, rig.service.cache, text_of("%s/data.mdb", rig.service.cache),
                           text_of("%s.work", rig.service.socket)};
    for (int i = 0; i < 4; i++) {
        struct stat status;
        cr_assert(stat(paths[i], &status) == 0 && (status.st_mode & 077) == 0, "%s", paths[i]);
    }
    rig_stop(&rig);
}

Test(lifecycle, folders_of_another_user_are_refused) {
    Service service = service_new("a");
    if (mkdir(service.cache, 0700) != 0 || chown(service.cache, NOBODY, NOBODY) != 0)
        SKIP("only root can make another user's folder");
    Rig rig = rig_start("a", NO_FLAGS);
    cr_assert(!compile_n(&rig.peer, 1) && compile_n(&rig.peer, 1));
    cr_assert(rig_logged(&rig, "owned by user 65534") == 1 && rmdir(service.cache) == 0);
    rig_stop(&rig);
    cr_assert_eq(chown(scratch_path("a"), NOBODY, NOBODY), 0);
    cr_assert_eq(run_refused(&service, NO_FLAGS, "owned by user 65534"), 1);
    Error error;
    int fd;
    cr_assert(!paths_connect(service.socket, WIRE_NEVER, &fd, &error) && error.code == ERROR_ACCESS);
}

Test(lifecycle, each_end_refuses_another_user) {
    Rig rig = rig_start("a", NO_FLAGS);
    cr_assert(chmod(scratch_path(""), 0755) == 0 && chmod(scratch_path("a"), 0755) == 0 &&
              chmod(rig.service.socket, 0666) == 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", rig.service.socket);
    Peer stranger = {.fd = socket(AF_UNIX, SOCK_STREAM, 0)};
    if (geteuid() != 0 || seteuid(NOBODY) != 0)
        SKIP("only root can act as another user");
    Error error;
    bool connected = connect(stranger.fd, (struct sockaddr *)&address, sizeof address) == 0;
    bool trusted = paths_check_peer(stranger.fd, NULL, &error);
    cr_assert(seteuid(0) == 0 && connected && !trusted && error.code == ERROR_ACCESS);
    peer_send(&stranger, "{'method':'hello'}");
    cr_assert_null(peer_try_receive(&stranger));
    cr_assert_eq(rig_logged(&rig, "belongs to user 65534"), 1);
    peer_close(&stranger);
    rig_stop(&rig);
}

Test(lifecycle, default_paths_follow_the_environment) {
    char socket[SOCKET_PATH_SIZE], cache[PATH_MAX];
    Error error;
    unsetenv("WEFT_SOCKET");
    setenv("WEFT_CACHE_DIR", "", 1);
    setenv("XDG_RUNTIME_DIR", scratch_path("."), 1);
    setenv("XDG_CACHE_HOME", "/xdg", 1);
    cr_assert(paths_socket(socket, &error) && paths_cache(cache, &error));
    cr_assert_str_eq(socket, scratch_path("./weft/weftd.sock"));
    cr_assert_str_eq(cache, "/xdg/weft");
    setenv("XDG_RUNTIME_DIR", scratch_path("missing"), 1);
    unsetenv("XDG_CACHE_HOME");
    setenv("HOME", "/home/u", 1);
    cr_assert(paths_socket(socket, &error) && paths_cache(cache, &error));
    cr_assert_str_eq(socket, text_of("/tmp/weft-%u/weftd.sock", geteuid()));
    cr_assert_str_eq(cache, "/home/u/.cache/weft");
    setenv("WEFT_SOCKET", text_of("/%0106d", 0), 1);
    cr_assert(paths_socket(socket, &error) && strlen(socket) == 107);
    setenv("WEFT_SOCKET", text_of("/%0107d", 0), 1);
    cr_assert(!paths_socket(socket, &error) && strstr(error.message, "108 bytes"));
}
