// The Redis tier, against a real redis-server on loopback.
#include "tests/daemon/kit.h"
#include "tests/support/redis_server.h"

#define SECRET "the-fleet-secret"
#define PASSWORD "the-server-password"

// A time-out that a loaded machine cannot reach, for the tests that are not about time-outs.
#define PATIENT "--remote-timeout", "60s", "--remote-wait", "100s"

static RedisServer server;

static void start_server(void) {
    stand_in_use();
    setenv("WEFT_REMOTE_SECRET", SECRET, 1);
    server = redis_server_start();
    setenv("WEFT_REMOTE", server.url, 1);
}

static void stop_server(void) {
    redis_server_kill(&server);
}

TestSuite(remote, .init = start_server, .fini = stop_server);

static int count_keys(const char *pattern) {
    return (int)redis_server_ask(&server, "KEYS %s", pattern)->elements;
}

// Has a node that then leaves compile kernels 1 to `count` into the remote.
static void publish(int count, uint64_t *prints) {
    Rig rig = rig_start("publisher", FLAGS(PATIENT));
    compile_range(&rig.peer, 1, count, prints);
    WAIT_UNTIL(rig_stat(&rig, "remote_writes") == count && count_keys("weft:l:*") == 0);
    rig_stop(&rig);
}

Test(remote, eight_daemons_compile_the_thirty_workloads_once) {
    enum { NODES = 8, WORKLOADS = 30 };
    Rig rigs[NODES];
    for (int i = 0; i < NODES; i++)
        rigs[i] = rig_start(text_of("node%d", i), FLAGS(PATIENT, "--workers", "1"));
    char *rest = NULL;
    int count = 0;
    for (const char *line =
             strtok_r(file_read(SOURCE_DIR "/bench/workloads/requests.jsonl", NULL), "\n", &rest);
         line; line = strtok_r(NULL, "\n", &rest), count++)
        for (int i = 0; i < NODES; i++)
            peer_send(&rigs[i].peer, "{'id':%d,'method':'compile','target':'gfx90a','request':%s}", count,
                      line);
    cr_assert_eq(count, WORKLOADS);
    uint64_t prints[WORKLOADS] = {0};
    int64_t compiles = 0;
    for (int i = 0; i < NODES; i++) {
        for (int reply = 0; reply < WORKLOADS; reply++) {
            peer_receive(&rigs[i].peer);
            uint64_t *print = &prints[peer_number(&rigs[i].peer, "id")];
            cr_assert(i == 0 || *print == kernel_print(&rigs[i].peer));
            *print = kernel_print(&rigs[i].peer);
        }
        compiles += rig_stat(&rigs[i], "compiles");
        cr_assert_eq(rig_stat(&rigs[i], "entries"), WORKLOADS);
    }
    cr_assert_eq(compiles, WORKLOADS);
    for (int i = 0; i < NODES; i++)
        rig_stop(&rigs[i]);
}

// Leaves `holder` stuck in kernel 1's compile, and `waiter` waiting for it.
static void contend(Rig *holder, Rig *waiter) {
    stand_in_set("hold", true);
    peer_send(&holder->peer, COMPILE_N, 1, 1);
    WAIT_UNTIL(stand_in_compiles() == 1);
    peer_send(&waiter->peer, COMPILE_N, 1, 1);
    WAIT_UNTIL(strstr(redis_server_ask(&server, "INFO commandstats")->str, "cmdstat_pexpire"));
}

static void assert_compiles_it_itself(Rig *waiter) {
    WAIT_UNTIL(stand_in_compiles() == 2);
    stand_in_set("hold", false);
    cr_assert(peer_receive(&waiter->peer) && !waiter->peer.error.code &&
              !peer_number(&waiter->peer, "cached"));
    rig_stop(waiter);
}

Test(remote, a_dead_holders_lease_lapses) {
    Rig holder = rig_start("a", FLAGS(PATIENT)), waiter = rig_start("b", FLAGS(PATIENT));
    contend(&holder, &waiter);
    cr_assert_eq(stand_in_compiles(), 1);
    rig_kill(&holder);
    assert_compiles_it_itself(&waiter);
}

Test(remote, the_wait_for_a_living_holder_is_bounded) {
    Rig holder = rig_start("a", FLAGS(PATIENT)),
        waiter = rig_start("b", FLAGS(PATIENT, "--remote-wait", "300ms"));
    contend(&holder, &waiter);
    assert_compiles_it_itself(&waiter);
    rig_stop(&holder);
}

Test(remote, a_failed_compile_gives_up_its_lease_and_stores_nothing) {
    Rig rig = rig_start("a", FLAGS(PATIENT));
    stand_in_set("fail", true);
    peer_call(&rig.peer, COMPILE_N, 1, 1);
    cr_assert_eq(rig.peer.error.code, ERROR_COMPILE_FAILED);
    WAIT_UNTIL(count_keys("*") == 0);
    stand_in_set("fail", false);
    stand_in_set("crash-once", true); // nor does its second attempt wait for its own lease
    cr_assert_not(compile_n(&rig.peer, 1));
    rig_stop(&rig);
}

Test(remote, it_may_stop_in_the_middle_and_come_back) {
    Rig holder = rig_start("a", FLAGS(PATIENT)), waiter = rig_start("b", FLAGS(PATIENT));
    contend(&holder, &waiter);
    redis_server_kill(&server);
    assert_compiles_it_itself(&waiter);
    cr_assert(peer_receive(&holder.peer) && !holder.peer.error.code);
    cr_assert_eq(compile_range(&holder.peer, 2, 30, NULL), 0);
    cr_assert(!rig_stat(&holder, "remote_connected") && rig_logged(&holder, "is unavailable") == 1);
    redis_server_resume(&server);
    WAIT_UNTIL(rig_stat(&holder, "remote_connected"));
    compile_n(&holder.peer, 31);
    WAIT_UNTIL(count_keys("weft:k:*") == 1);
    rig_stop(&holder);
}

Test(remote, one_that_is_absent_frozen_or_full_fails_no_request) {
    redis_server_kill(&server);
    Rig rig = rig_start("a", NO_FLAGS);
    cr_assert_eq(compile_range(&rig.peer, 1, 10, NULL), 0);
    redis_server_resume(&server);
    WAIT_UNTIL(rig_stat(&rig, "remote_connected"));
    kill(server.pid, SIGSTOP);
    cr_assert(compile_range(&rig.peer, 11, 20, NULL) == 0 && !rig_stat(&rig, "remote_connected"));
    cr_assert_gt(rig_logged(&rig, "did not answer in time"), 0);
    kill(server.pid, SIGCONT);
    rig_stop(&rig);
    redis_server_ask(&server, "CONFIG SET maxmemory 1");
    rig_resume(&rig, FLAGS(PATIENT));
    cr_assert(compile_range(&rig.peer, 21, 30, NULL) == 0 &&
              rig_logged(&rig, "refuses a command with OOM") == 1);
    rig_stop(&rig);
}

Test(remote, altered_moved_and_foreign_entries_are_ignored_and_counted) {
    uint64_t prints[5] = {0};
    publish(4, prints);
    const redisReply *keys = redis_server_ask(&server, "KEYS weft:k:*");
    const char *names[4];
    for (int i = 0; i < 4; i++)
        names[i] = text_of("%s", keys->element[i]->str);
    const redisReply *pair = redis_server_ask(&server, "HGETALL %s", names[0]);
    const char *field = text_of("%s", pair->element[0]->str);
    Bytes value = {0};
    bytes_append(&value, pair->element[1]->str, pair->element[1]->len);
    redis_server_ask(&server, "HSET %s %s %b", names[1], field, value.data,
                     value.size); // sound, but another's
    value.data[value.size - 1] ^= 1;
    redis_server_ask(&server, "HSET %s %s %b", names[0], field, value.data, value.size);
    redis_server_ask(&server, "HSET %s %s short", names[2], field);
    bytes_free(&value);

    Rig rig = rig_start("a", FLAGS(PATIENT));
    cr_assert_eq(compile_range(&rig.peer, 1, 4, prints), 1);
    cr_assert_eq(rig_stat(&rig, "remote_rejected"), 3);
    WAIT_UNTIL(rig_stat(&rig, "remote_writes") == 3);
    rig_stop(&rig);
    rig = rig_start("b", FLAGS(PATIENT)); // they have been mended
    cr_assert_eq(compile_range(&rig.peer, 1, 4, prints), 4);
    rig_stop(&rig);
    setenv("WEFT_REMOTE_SECRET", "another", 1);
    rig = rig_start("c", FLAGS(PATIENT));
    cr_assert(compile_range(&rig.peer, 1, 4, prints) == 0 && rig_logged(&rig, "fails its MAC") == 1);
    rig_stop(&rig);
}

Test(remote, it_serves_nodes_that_may_not_or_cannot_compile) {
    uint64_t prints[4] = {0};
    publish(2, prints);
    Rig rig = rig_start("a", FLAGS(PATIENT, "--remote-read-only"));
    peer_ok(&rig.peer, "{'method':'compile','cache_only':true," KERNEL_N "}", 1);
    peer_call(&rig.peer, "{'method':'compile','cache_only':true," KERNEL_N "}", 3);
    cr_assert_eq(rig.peer.error.code, ERROR_NOT_CACHED);
    cr_assert_eq(compile_range(&rig.peer, 1, 3, prints), 2);
    rig_stop(&rig);
    cr_assert_eq(count_keys("*"), 2);
    setenv("STAND_IN_MAJOR", "13", 1);
    rig = rig_start("b", FLAGS(PATIENT));
    cr_assert_not(compile_n(&rig.peer, 1), "another compiler's entry");
    rig_stop(&rig);
    lose_compiler();
    rig = rig_start("c", FLAGS(PATIENT));
    peer_ok(&rig.peer, "{'method':'compile','runtime':12000," KERNEL_N "}", 1);
    cr_assert_eq(kernel_print(&rig.peer), prints[1]);
    peer_call(&rig.peer, COMPILE_N, 3, 3);
    cr_assert_eq(rig.peer.error.code, ERROR_NO_COMPILER);
    rig_stop(&rig);
}

Test(remote, password_prefix_database_and_expiry_and_no_secret_shows) {
    redis_server_ask(&server, "CONFIG SET requirepass " PASSWORD);
    redis_server_ask(&server, "SELECT 3");
    file_write(scratch_path("password"), PASSWORD "\n", sizeof PASSWORD);
    setenv("WEFT_REMOTE_PASSWORD", "the-wrong-password", 1);
    Rig rig = rig_start("a", FLAGS(PATIENT, "--log-level", "debug"));
    cr_assert(!compile_n(&rig.peer, 1) && rig_logged(&rig, "WRONGPASS") == 1);
    rig_stop(&rig);
    rig_resume(&rig, FLAGS(PATIENT, "--log-level", "debug", "--remote",
                           text_of("redis://default@localhost:%d/3", server.port), "--remote-password-file",
                           scratch_path("password"), "--remote-prefix", "a %s:", "--remote-expiry", "1h"));
    compile_n(&rig.peer, 2);
    WAIT_UNTIL(count_keys("a %s:k:*") == 1 && count_keys("*") == 1);
    const char *key = text_of("%s", redis_server_ask(&server, "KEYS *")->element[0]->str);
    long long seconds = redis_server_ask(&server, "TTL %s", key)->integer;
    cr_assert(seconds > 3000 && seconds <= 3600);

    pid_t worker;
    size_t size;
    cr_assert_eq(process_children(rig.service.pid, &worker, 1), 1);
    const char *environment = file_read(text_of("/proc/%d/environ", worker), &size);
    char *stats = json_dumps(peer_ok(&rig.peer, "{'method':'stats'}"), 0);
    static const char *const SECRETS[] = {SECRET, PASSWORD, "the-wrong-password"};
    for (int i = 0; i < 3; i++)
        cr_assert(!rig_logged(&rig, SECRETS[i]) && !strstr(stats, SECRETS[i]) &&
                  !memmem(environment, size, SECRETS[i], strlen(SECRETS[i])));
    free(stats);
    rig_stop(&rig);
}

Test(remote, a_bad_setup_is_refused_without_repeating_it) {
    static const char *const URLS[] = {"redis://:" PASSWORD "@127.0.0.1", "http://" PASSWORD, "redis://",
                                       "redis://127.0.0.1:" PASSWORD, "redis://127.0.0.1:99999"};
    Service service = service_new("a");
    for (int i = 0; i < 5; i++) {
        service_spawn(&service, FLAGS("--remote", URLS[i]));
        cr_assert(service_wait(&service) == 2 && file_count_lines(service.log, "--remote: ") == i + 1, "%s",
                  URLS[i]);
    }
    unsetenv("WEFT_REMOTE_SECRET");
    service_spawn(&service, NO_FLAGS);
    cr_assert(service_wait(&service) == 2 && file_count_lines(service.log, "set WEFT_REMOTE_SECRET") == 1);
    cr_assert_eq(file_count_lines(service.log, PASSWORD), 0);
}

Test(remote, a_processor_that_was_warmed_elsewhere_serves_a_card) {
    Rig builder = rig_start("builder", FLAGS(PATIENT)), node = rig_start("node", FLAGS(PATIENT));
    peer_ok(&builder.peer, "{'method':'prefetch','wait':true,'target':'gfx90a','request':" TRANSPOSE "}");
    WAIT_UNTIL(rig_stat(&builder, "remote_writes") == 1 && count_keys("weft:k:*") == 1);
    peer_ok(&node.peer, "{'method':'compile','target':'gfx90a:sramecc+:xnack-','request':" TRANSPOSE "}");
    cr_assert(rig_stat(&node, "remote_hits") == 1 && rig_stat(&node, "compiles") == 0);
    rig_stop(&builder);
    rig_stop(&node);
}
