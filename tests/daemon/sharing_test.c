// Several daemons on one cache folder. WEFT_TEST_KILLS raises the count of kills.
#include "tests/daemon/kit.h"

#include <fcntl.h>
#include <sys/file.h>

static Rig join(const Rig *first, const char *name, const char *const *flags) {
    Rig rig = {.service = service_new(name)};
    rig.service.cache = first->service.cache;
    rig_resume(&rig, flags);
    return rig;
}

Test(sharing, each_daemon_serves_what_the_other_has_stored) {
    static uint64_t prints[41];
    Rig first = rig_start("a", NO_FLAGS), second = join(&first, "b", NO_FLAGS);
    cr_assert_eq(compile_range(&first.peer, 1, 20, prints), 0);
    cr_assert_eq(compile_range(&second.peer, 1, 40, prints), 20);
    peer_ok(&second.peer, "{'method':'record_plan','device':'d','plan':'plain'," KERNEL_N "}", 1);
    peer_ok(&first.peer, "{'method':'compile','device':'d'," KERNEL_N "}", 1);
    cr_assert(peer_number(&first.peer, "tuned"));
    peer_ok(&first.peer, "{'method':'cache_prune'}"); // which replaces the file
    cr_assert_not(compile_n(&second.peer, 41));
    rig_stop(&second);
    cr_assert(compile_n(&first.peer, 41) && compile_range(&first.peer, 1, 40, prints) == 40);
    cr_assert(rig_logged(&first, "warning") == 0 && rig_logged(&second, "warning") == 0);
    rig_stop(&first);
}

#ifdef __SANITIZE_ADDRESS__
enum { KILLS = 40 }; // each start takes several times as long
#else
enum { KILLS = 200 };
#endif

enum { DAEMONS = 8, BURST = 4, REPEATS = 12 };

typedef struct {
    Rig rigs[DAEMONS];
    int unanswered[DAEMONS];
    uint64_t *prints; // of the kernels that have been answered
    int next_new;
    uint64_t seed;
} Crowd;

// A kernel that has been answered before is asked for with `cache_only`, so its loss is an error.
static void send_load(Crowd *crowd, int d) {
    for (int i = 0; i < BURST; i++, crowd->unanswered[d]++) {
        int n = crowd->next_new++;
        peer_send(&crowd->rigs[d].peer, COMPILE_N, n, n);
    }
    for (int i = 0; i < REPEATS; i++, crowd->unanswered[d]++) {
        int n = 1 + (int)draw(&crowd->seed, (uint64_t)crowd->next_new - 1);
        peer_send(&crowd->rigs[d].peer, "{'id':%d,'method':'compile','cache_only':%s," KERNEL_N "}", n,
                  crowd->prints[n] ? "true" : "false", n);
    }
    if (draw(&crowd->seed, 100) == 0) {
        peer_send(&crowd->rigs[d].peer, "{'id':0,'method':'cache_prune'}");
        crowd->unanswered[d]++;
    }
}

static bool take_reply(Crowd *crowd, int d) {
    Peer *peer = &crowd->rigs[d].peer;
    if (!peer_try_receive(peer))
        return false;
    crowd->unanswered[d]--;
    cr_assert_eq(peer->error.code, ERROR_NONE, "%s", peer->error.message);
    int64_t n = peer_number(peer, "id");
    if (n == 0) {
        cr_assert_eq(peer_number(peer, "removed"), 0);
        return true;
    }
    cr_assert(!crowd->prints[n] || crowd->prints[n] == kernel_print(peer), "wrong code for kernel %d",
              (int)n);
    crowd->prints[n] = kernel_print(peer);
    return true;
}

static void kill_one(Crowd *crowd) {
    int victim = (int)draw(&crowd->seed, DAEMONS);
    send_load(crowd, victim);
    for (int i = 0; i < 2; i++)
        send_load(crowd, (int)draw(&crowd->seed, DAEMONS));
    for (uint64_t left = draw(&crowd->seed, BURST + 1); crowd->unanswered[victim] > (int)left;)
        cr_assert(take_reply(crowd, victim));
    usleep((useconds_t)draw(&crowd->seed, 1000));
    kill(crowd->rigs[victim].service.pid, SIGKILL);
    while (take_reply(crowd, victim)) {
    }
    crowd->unanswered[victim] = 0;
    rig_kill(&crowd->rigs[victim]);
    rig_resume(&crowd->rigs[victim], FLAGS("--workers", "1"));
    for (int d = 0; d < DAEMONS; d++)
        while (crowd->unanswered[d] > BURST)
            cr_assert(take_reply(crowd, d), "daemon %d was harmed", d);
}

Test(sharing, eight_daemons_that_are_killed_under_load_lose_nothing_that_they_answered) {
    int kills = count_from("WEFT_TEST_KILLS", KILLS), most = kills * 3 * BURST + 1;
    Crowd crowd = {.prints = must(calloc((size_t)most + 1, sizeof(uint64_t))), .next_new = 1, .seed = 1};
    crowd.rigs[0] = rig_start("0", FLAGS("--workers", "1"));
    for (int d = 1; d < DAEMONS; d++)
        crowd.rigs[d] = join(&crowd.rigs[0], text_of("%d", d), FLAGS("--workers", "1"));
    for (int round = 0; round < kills; round++)
        kill_one(&crowd);
    for (int d = 0; d < DAEMONS; d++) {
        while (crowd.unanswered[d])
            cr_assert(take_reply(&crowd, d));
        rig_kill(&crowd.rigs[d]);
        cr_assert_eq(rig_logged(&crowd.rigs[d], "warning"), 0, "%s",
                     file_read(crowd.rigs[d].service.log, NULL));
    }
    Rig last = join(&crowd.rigs[0], "last", NO_FLAGS), alone = rig_start("alone", NO_FLAGS);
    int answered = 0;
    for (int n = 1; n <= most; n++) {
        answered += crowd.prints[n] != 0;
        cr_assert(!crowd.prints[n] || (has_kernel(&last, n) && kernel_print(&last.peer) == crowd.prints[n]),
                  "kernel %d was lost", n);
    }
    peer_ok(&last.peer, "{'method':'cache_verify'}");
    cr_assert(answered > 8 * kills && peer_number(&last.peer, "damaged") == 0);
    // The right code is what a daemon with a cache of its own compiles.
    cr_assert_eq(compile_range(&alone.peer, 1, most, crowd.prints), 0);
    cr_log_info("%d kills, %d kernels answered", kills, answered);
    rig_stop(&alone);
    free(crowd.prints);
    rig_stop(&last);
}

// As in two containers, where LMDB's own table of readers would take the two for one.
Test(sharing, daemons_with_the_same_process_id) {
    if (child_wait(child_start(FLAGS("unshare", "--pid", "--fork", "true"), scratch_path("unshare.log"))) !=
        0)
        SKIP("this user cannot make a PID namespace");
    stand_in_use();
    Rig rigs[2] = {{.service = service_new("a")}, {.service = service_new("b")}};
    rigs[1].service.cache = rigs[0].service.cache;
    for (int i = 0; i < 2; i++) {
        rig_resume_under(&rigs[i], "exec unshare --pid --mount-proc --kill-child \"$0\" \"$@\"");
        peer_ok(&rigs[i].peer, "{'method':'hello'}");
        cr_assert_eq(peer_number(&rigs[i].peer, "pid"), 1);
    }
    for (int n = 1; n <= 20; n++)
        cr_assert(!compile_n(&rigs[n % 2].peer, n) && has_kernel(&rigs[1 - n % 2], n));
    for (int i = 0; i < 2; i++) {
        cr_assert_eq(rig_logged(&rigs[i], "warning"), 0);
        rig_kill(&rigs[i]);
    }
}

// Every page is soon used again in so small a cache, under the reader too, which is stopped in mid-read.
Test(sharing, a_reader_that_is_overtaken_by_a_writer_reads_again) {
    static uint64_t prints[2];
    Rig writer = rig_start("a", FLAGS("--cache-size", "1M")),
        reader = join(&writer, "b", FLAGS("--cache-size", "1M"));
    compile_range(&writer.peer, 1, 1, prints);
    for (int round = 0; round < 40; round++) {
        for (int i = 0; i < 150; i++)
            peer_send(&reader.peer, "{'method':'compile','cache_only':true," KERNEL_N "}", 1);
        peer_receive(&reader.peer);
        kill(reader.service.pid, SIGSTOP);
        for (int n = 2; n < 10; n++)
            cr_assert(!compile_n(&writer.peer, round * 8 + n) && compile_n(&writer.peer, 1));
        kill(reader.service.pid, SIGCONT);
        for (int i = 1; i < 150; i++)
            cr_assert(peer_receive(&reader.peer) && !reader.peer.error.code &&
                      kernel_print(&reader.peer) == prints[1]);
    }
    cr_assert(rig_stat(&reader, "damaged") == 0 && rig_stat(&writer, "evictions") > 200);
    rig_stop(&reader);
    rig_stop(&writer);
}

Test(sharing, a_daemon_that_is_paused_while_it_writes_stops_no_other) {
    Rig rig = rig_start("a", NO_FLAGS);
    compile_n(&rig.peer, 1);
    int lock = open(text_of("%s/writer.lock", rig.service.cache), O_RDWR | O_CLOEXEC);
    cr_assert_eq(flock(lock, LOCK_EX), 0);
    cr_assert(compile_n(&rig.peer, 1) && compile_range(&rig.peer, 2, 30, NULL) == 0 &&
              compile_n(&rig.peer, 2));
    cr_assert(rig_logged(&rig, "another daemon is writing") == 1 && !rig_stat(&rig, "cache_writable"));
    close(lock);
    WAIT_UNTIL(rig_stat(&rig, "cache_writable"));
    rig_kill(&rig);
    rig_resume(&rig, NO_FLAGS);
    cr_assert_eq(compile_range(&rig.peer, 1, 30, NULL), 30);
    rig_stop(&rig);
}

Test(sharing, a_daemon_with_the_default_size_keeps_to_a_larger_one_that_another_was_given) {
    Rig large = rig_start("a", FLAGS("--cache-size", "3G")), usual = join(&large, "b", NO_FLAGS);
    cr_assert_eq(rig_stat(&usual, "cache_size"), 3LL << 30);
    rig_stop(&large);
    rig_stop(&usual);
}
