// Sharing the workers, and what happens when they fail.
#include "tests/daemon/kit.h"

#include <glob.h>

static size_t count_files(const char *pattern) {
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static size_t temporary_files(const Rig *rig) {
    return count_files(text_of("%s.work/*/*", rig->service.socket));
}

// Starts kernel N's compile and leaves it stuck. Returns its worker.
static pid_t hold_compile(Rig *rig, int n) {
    int before = stand_in_compiles();
    stand_in_set("hold", true);
    peer_send(&rig->peer, COMPILE_N, n, n);
    WAIT_UNTIL(stand_in_compiles() > before);
    char *list = file_read(scratch_path("stand-in/compiles"), NULL);
    long pid = 0;
    for (int i = 0; i <= before; i++)
        pid = strtol(list, &list, 10);
    return (pid_t)pid;
}

Test(workers, sixty_four_clients_share_one_compile) {
    enum { CLIENTS = 64 };
    Rig rig = rig_start("a", FLAGS("--workers", "4"));
    static Peer peers[CLIENTS];
    stand_in_set("hold", true);
    for (int i = 0; i < CLIENTS; i++) {
        peers[i] = peer_connect(&rig.service);
        peer_send(&peers[i], COMPILE_N, 1, 77);
        peer_ok(&peers[i], "{'method':'hello'}");
    }
    stand_in_set("hold", false);
    for (int i = 0; i < CLIENTS; i++) {
        peer_receive(&peers[i]);
        cr_assert(json_equal(peers[i].reply.json, peers[0].reply.json));
        cr_assert_eq(kernel_print(&peers[i]), kernel_print(&peers[0]));
    }
    cr_assert(stand_in_compiles() == 1 && rig_stat(&rig, "compiles") == 1);
    for (int i = 0; i < CLIENTS; i++)
        peer_close(&peers[i]);
    rig_stop(&rig);
}

Test(workers, hits_do_not_wait_behind_compiles) {
    Rig rig = rig_start("a", FLAGS("--workers", "1"));
    compile_n(&rig.peer, 1);
    peer_ok(&rig.peer, "{'method':'compile','target':'host','request':" REQUEST_N "}", 1);
    rig_stop(&rig);
    rig_resume(&rig, FLAGS("--workers", "1"));
    hold_compile(&rig, 2);
    peer_send(&rig.peer, COMPILE_N, 3, 3);
    cr_assert(compile_n(&rig.peer, 1));
    // Not even the first hit for a compiler whose identity is still unknown.
    peer_ok(&rig.peer, "{'method':'compile','target':'host','request':" REQUEST_N "}", 1);
    cr_assert(peer_number(&rig.peer, "cached"));
    cr_assert(rig_stat(&rig, "queue_depth") == 1 && rig_stat(&rig, "workers_busy") == 1);
    stand_in_set("hold", false);
    rig_stop(&rig);
}

Test(workers, a_killed_worker_is_replaced_and_its_waiters_are_served) {
    Rig rig = rig_start("a", FLAGS("--workers", "1"));
    pid_t worker = hold_compile(&rig, 1);
    kill(worker, SIGKILL);
    stand_in_set("hold", false);
    peer_receive(&rig.peer);
    cr_assert_eq(rig.peer.error.code, ERROR_NONE, "%s", rig.peer.error.message);
    cr_assert(rig_stat(&rig, "worker_failures") == 1 && temporary_files(&rig) == 0);
    pid_t idle;
    cr_assert_eq(process_children(rig.service.pid, &idle, 1), 1);
    kill(idle, SIGKILL);
    cr_assert_not(compile_n(&rig.peer, 2));
    rig_stop(&rig);
}

Test(workers, a_passing_failure_is_not_cached) {
    Rig rig = rig_start("a", NO_FLAGS);
    stand_in_set("crash", true);
    peer_call(&rig.peer, COMPILE_N, 1, 1);
    ASSERT_ERROR(&rig.peer, ERROR_COMPILE_FAILED, "the worker died (Killed)");
    cr_assert_eq(stand_in_compiles(), 2);
    stand_in_set("crash", false);
    stand_in_set("fail", true);
    peer_call(&rig.peer, COMPILE_N, 1, 1);
    ASSERT_ERROR(&rig.peer, ERROR_COMPILE_FAILED, "told to fail");
    stand_in_set("fail", false);
    cr_assert_not(compile_n(&rig.peer, 1));
    cr_assert_eq(rig_stat(&rig, "compile_failures"), 2);
    rig_stop(&rig);
}

Test(workers, a_hung_worker_is_killed_in_bounded_time) {
    Rig rig = rig_start("a", FLAGS("--workers", "1", "--compile-timeout", "3s"));
    pid_t worker = hold_compile(&rig, 1);
    peer_receive(&rig.peer);
    ASSERT_ERROR(&rig.peer, ERROR_TIMEOUT, "within 3 s");
    WAIT_UNTIL(!process_is_alive(worker) && temporary_files(&rig) == 0);
    stand_in_set("hold", false);
    cr_assert_not(compile_n(&rig.peer, 1));
    rig_stop(&rig);
}

// The worker is stopped along with it or not, as in a job that is suspended, or under a debugger.
Test(workers, a_pause_of_the_daemon_is_no_hang_of_its_worker) {
    Rig rig = rig_start("a", FLAGS("--compile-timeout", "2s"));
    for (int n = 1; n <= 2; n++) {
        pid_t worker = hold_compile(&rig, n);
        kill(rig.service.pid, SIGSTOP);
        kill(worker, n == 1 ? SIGCONT : SIGSTOP);
        stand_in_set("hold", false);
        poll(NULL, 0, 2200);
        kill(rig.service.pid, SIGCONT);
        kill(worker, SIGCONT);
        cr_assert(peer_receive(&rig.peer) && !rig.peer.error.code, "%s", rig.peer.error.message);
    }
    rig_stop(&rig);
}

Test(workers, a_worker_whose_folder_was_cleaned_away_is_replaced) {
    Rig rig = rig_start("a", NO_FLAGS);
    peer_ok(&rig.peer, "{'method':'compile','target':'host','request':" REQUEST_N "}", 1);
    cr_assert_eq(child_wait(child_start(FLAGS("rm", "-r", text_of("%s.work", rig.service.socket)),
                                        scratch_path("rm.log"))),
                 0);
    peer_ok(&rig.peer, "{'method':'compile','target':'host','request':" REQUEST_N "}", 2);
    rig_stop(&rig);
}

Test(workers, they_die_with_the_daemon_and_leave_no_files) {
    Rig rig = rig_start("a", FLAGS("--workers", "2"));
    pid_t hung = hold_compile(&rig, 1), stopped = hold_compile(&rig, 2);
    kill(stopped, SIGSTOP);
    cr_assert_eq(temporary_files(&rig), 2);
    rig_kill(&rig);
    WAIT_UNTIL(!process_is_alive(hung) && !process_is_alive(stopped));
    cr_assert_eq(count_files(text_of("%s.work/*", rig.service.socket)), 0);
}

Test(workers, the_queue_is_fair_and_prefetches_go_last) {
    Rig rig = rig_start("a", FLAGS("--workers", "1", "--log-level", "debug"));
    hold_compile(&rig, 1);
    for (int n = 100; n < 110; n++)
        peer_ok(&rig.peer,
                "{'method':'prefetch','target':'sm_90','request':{'name':'later','src':{'dtype':'u8','shape':"
                "[%d]}}}",
                n);
    for (int n = 2; n <= 50; n++)
        peer_send(&rig.peer, COMPILE_N, n, n);
    WAIT_UNTIL(rig_stat(&rig, "queue_depth") == 59);
    Peer modest = peer_connect(&rig.service);
    peer_send(&modest, "{'method':'compile','target':'sm_90','request':{'name':'modest','src':{'dtype':'u8','"
                       "shape':[51]}}}");
    WAIT_UNTIL(rig_stat(&rig, "queue_depth") == 60);
    stand_in_set("hold", false);
    WAIT_UNTIL(rig_stat(&rig, "entries") == 61);
    char *at = file_read(rig.service.log, NULL);
    for (int place = 0; place < 61; place++) {
        at = strstr(at, "compiled \"") + strlen("compiled \"");
        cr_assert_eq(*at, place == 2 ? 'm' : place > 50 ? 'l' : '"', "in place %d", place);
    }
    peer_close(&modest);
    rig_stop(&rig);
}

Test(workers, jobs_that_no_one_waits_for_are_dropped) {
    Rig rig = rig_start("a", FLAGS("--workers", "1"));
    hold_compile(&rig, 1);
    Peer gone = peer_connect(&rig.service);
    for (int n = 2; n <= 20; n++)
        peer_send(&gone, COMPILE_N, n, n);
    WAIT_UNTIL(rig_stat(&rig, "queue_depth") == 19);
    peer_send(&rig.peer, COMPILE_N, 7, 7);
    peer_ok(&rig.peer, "{'method':'hello'}");
    peer_close(&gone);
    stand_in_set("hold", false);
    peer_receive(&rig.peer);
    peer_receive(&rig.peer);
    cr_assert(!rig.peer.error.code && peer_number(&rig.peer, "id") == 7);
    WAIT_UNTIL(rig_stat(&rig, "queue_depth") == 0);
    cr_assert_eq(stand_in_compiles(), 2);
    rig_stop(&rig);
}
