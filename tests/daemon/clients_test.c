// Clients that are slow, silent, half closed or deaf cost bounded memory and delay no one.
#include "tests/daemon/kit.h"

#include <sys/resource.h>

// AddressSanitizer holds on to freed memory, so there the bound says nothing.
static void assert_small(const Rig *rig) {
#ifndef __SANITIZE_ADDRESS__
    int64_t bytes = process_memory(rig->service.pid, "VmHWM");
    cr_assert_lt(bytes, 64 << 20, "the daemon has held %lld bytes", (long long)bytes);
#else
    (void)rig;
#endif
}

// Sends what the socket takes now.
static size_t offer(Peer *peer, const char *bytes, size_t size) {
    ssize_t sent = send(peer->fd, bytes, size, MSG_NOSIGNAL);
    return sent > 0 ? (size_t)sent : 0;
}

static const char *line_for(const char *format, int n) {
    char *line = text_of(format, n, n);
    for (char *quote = line; (quote = strchr(quote, '\''));)
        *quote = '"';
    return line;
}

static void close_all(Peer *peers, int count) {
    for (int i = 0; i < count; i++)
        peer_close(&peers[i]);
}

Test(clients, a_call_may_come_a_byte_at_a_time) {
    Rig rig = rig_start("a", NO_FLAGS);
    Peer slow = peer_connect(&rig.service);
    for (const char *c = line_for(COMPILE_N "\n", 5); *c; c++) {
        peer_ok(&rig.peer, "{'method':'hello'}");
        peer_send_bytes(&slow, c, 1);
    }
    peer_receive(&slow);
    cr_assert(!slow.error.code && peer_number(&slow, "id") == 5);
    peer_close(&slow);
    rig_stop(&rig);
}

Test(clients, a_half_closed_one_gets_all_its_replies) {
    Rig rig = rig_start("a", NO_FLAGS);
    stand_in_set("hold", true);
    for (int n = 1; n < 100; n++)
        peer_send(&rig.peer, COMPILE_N, n, n);
    const char *last = line_for(COMPILE_N, 100); // with no line end
    peer_send_bytes(&rig.peer, last, strlen(last));
    shutdown(rig.peer.fd, SHUT_WR);
    WAIT_UNTIL(stand_in_compiles() > 0);
    stand_in_set("hold", false);
    int64_t sum = 0;
    while (peer_try_receive(&rig.peer) && !rig.peer.error.code)
        sum += peer_number(&rig.peer, "id");
    cr_assert_eq(sum, 100 * 101 / 2);
    rig_stop(&rig);
}

Test(clients, those_that_never_read_are_not_read_either) {
    enum { DEAF = 200, LINES = 1000 };
    Rig rig = rig_start("a", NO_FLAGS);
    compile_n(&rig.peer, 1);
    Bytes calls = {0};
    for (int i = 0; i < LINES; i++)
        bytes_append_text(&calls, line_for(COMPILE_N "\n", 1));
    static Peer deaf[DEAF];
    for (int i = 0; i < DEAF; i++) { // a gigabyte of replies
        deaf[i] = peer_connect(&rig.service);
        peer_send_bytes(&deaf[i], calls.data, calls.size);
        cr_assert(compile_n(&rig.peer, 1));
    }
    for (int i = 0; i < 1000; i++)
        cr_assert(compile_n(&rig.peer, 1));
    assert_small(&rig);
    for (int i = 0; i < LINES; i++) // and one that wakes up has lost nothing
        cr_assert(peer_receive(&deaf[DEAF - 1]) && !deaf[DEAF - 1].error.code);
    close_all(deaf, DEAF);
    WAIT_UNTIL(rig_stat(&rig, "connections") == 2);
    bytes_free(&calls);
    rig_stop(&rig);
}

Test(clients, those_that_stall_in_long_lines_lose_their_place) {
    enum { STALLED = 100, SIZE = 1000000, LEFT = 12 };
    Rig rig = rig_start("a", NO_FLAGS);
    const char *unended = text_of("{%*s", SIZE, "");
    static Peer stalled[STALLED];
    static size_t sent[STALLED];
    for (int i = 0; i < STALLED; i++)
        stalled[i] = peer_connect(&rig.service);
    for (int round = 0; round < 200; round++) {
        for (int i = 0; i < STALLED; i++)
            sent[i] += offer(&stalled[i], unended + sent[i], SIZE - sent[i]);
        compile_n(&rig.peer, 1);
    }
    assert_small(&rig);
    close_all(stalled + LEFT, STALLED - LEFT);
    Peer late = peer_connect(&rig.service);
    peer_ok(&late, "{'method':'compile','target':'sm_90','request':%*s{%*s'src':{'dtype':'u8','shape':[1]}}}",
            1, "", 500000, "");
    cr_assert_gt(rig_logged(&rig, "stalled in a long message"), 0);
    peer_close(&late);
    close_all(stalled, LEFT);
    rig_stop(&rig);
}

Test(clients, the_queue_is_bounded_and_refuses_no_one) {
    enum { GREEDY = 20, EACH = 300 };
    Rig rig = rig_start("a", FLAGS("--workers", "1"));
    compile_n(&rig.peer, 1);
    stand_in_set("hold", true);
    static Peer greedy[GREEDY];
    for (int i = 0; i < GREEDY; i++) {
        Bytes calls = {0};
        for (int n = 0; n < EACH; n++)
            bytes_append_text(&calls, line_for(COMPILE_N "\n", 2 + i * EACH + n));
        greedy[i] = peer_connect(&rig.service);
        peer_send_bytes(&greedy[i], calls.data, calls.size);
        bytes_free(&calls);
    }
    WAIT_UNTIL(rig_stat(&rig, "queue_depth") >= 2040);
    for (int i = 0; i < 500; i++)
        cr_assert(compile_n(&rig.peer, 1));
    cr_assert_leq(rig_stat(&rig, "queue_depth"), 2048 + GREEDY);
    int accepted = 0;
    while (peer_call(&rig.peer, "{'method':'prefetch'," KERNEL_N "}", 10000 + accepted) &&
           !rig.peer.error.code)
        cr_assert_lt(++accepted, 10000);
    ASSERT_ERROR(&rig.peer, ERROR_BUSY, "too many prefetches");
    assert_small(&rig);
    close_all(greedy + 1, GREEDY - 1);
    stand_in_set("hold", false);
    for (int n = 0; n < EACH; n++)
        cr_assert(peer_receive(&greedy[0]) && !greedy[0].error.code);
    peer_close(&greedy[0]);
    rig_stop(&rig);
}

static Rig start_with_few_descriptors(void) {
    stand_in_use();
    Rig rig = {.service = service_new("a")};
    rig_resume_under(&rig, "ulimit -n 128; export WEFT_WORKERS=1");
    return rig;
}

Test(clients, silent_ones_cannot_use_up_the_descriptors) {
    enum { SILENT = 200 };
    Rig rig = start_with_few_descriptors();
    static Peer silent[SILENT];
    for (int i = 0; i < SILENT; i++)
        silent[i] = peer_connect(&rig.service);
    Peer peer = peer_connect(&rig.service);
    cr_assert_not(compile_n(&peer, 1));
    cr_assert_null(peer_try_receive(&silent[0]));
    close_all(silent, SILENT);
    peer_close(&peer);
    rig_stop(&rig);
}

Test(clients, more_than_there_are_descriptors_wait_their_turn_even_in_a_drain) {
    enum { WAITING = 150 };
    Rig rig = start_with_few_descriptors();
    static Peer peers[WAITING];
    for (int n = 1; n <= 2; n++) {
        stand_in_set("hold", true);
        for (int i = 0; i < WAITING; i++) {
            peers[i] = peer_connect(&rig.service);
            cr_assert(peer_send(&peers[i], COMPILE_N, n, n));
        }
        WAIT_UNTIL(stand_in_compiles() == n);
        if (n == 2)
            kill(rig.service.pid, SIGTERM);
        stand_in_set("hold", false);
        for (int i = 0; i < WAITING; i++)
            cr_assert(peer_try_receive(&peers[i]) && !peers[i].error.code, "client %d", i);
        close_all(peers, WAITING);
    }
    cr_assert(service_wait(&rig.service) == 0 && stand_in_compiles() == 2);
    peer_close(&rig.peer);
}
