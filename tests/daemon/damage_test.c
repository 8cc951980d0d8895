// Damaged files, and trouble that must not be taken for damage. WEFT_TEST_DAMAGES raises the count.
#include "protocol/wire/paths.h"
#include "tests/daemon/kit.h"

enum { ENTRIES = 40 };

static const char *in_cache(const Rig *rig, const char *name) {
    return text_of("%s/%s", rig->service.cache, name);
}

// Fills a cache, stops its daemon, and returns the file's bytes.
static char *make_cache(Rig *rig, uint64_t *prints, size_t *size) {
    *rig = rig_start("a", NO_FLAGS);
    compile_range(&rig->peer, 1, ENTRIES, prints);
    rig_stop(rig);
    return file_read(in_cache(rig, "data.mdb"), size);
}

// A daemon whose heap LMDB has spoiled may die later, outside LMDB.
static bool reconnect(Rig *rig) {
    if (service_has_exited(&rig->service)) {
        service_wait(&rig->service);
        service_spawn(&rig->service, NO_FLAGS);
    }
    return paths_connect(rig->service.socket, WIRE_NEVER, &rig->peer.fd, &rig->peer.error);
}

// Asks as a client does, which connects again, and starts a daemon if need be. Returns whether it was cached.
static bool ask_patiently(Rig *rig, int n, uint64_t *prints) {
    for (int tries = 0; !peer_send(&rig->peer, COMPILE_N, n, n) || !peer_try_receive(&rig->peer); tries++) {
        cr_assert_lt(tries, 10, "%s", file_read(rig->service.log, NULL));
        peer_close(&rig->peer);
        rig->peer = (Peer){0};
        WAIT_UNTIL(reconnect(rig));
    }
    cr_assert_eq(rig->peer.error.code, ERROR_NONE, "%s", rig->peer.error.message);
    cr_assert(!prints[n] || kernel_print(&rig->peer) == prints[n], "wrong code for kernel %d", n);
    return peer_number(&rig->peer, "cached");
}

// Every answer is right, and soon everything is cached again. Returns how many kernels were compiled.
static int assert_recovers(Rig *rig, uint64_t *prints) {
    int cached = 0, compiled = 0;
    for (int round = 0; round < 6 && cached <= ENTRIES; round++) {
        cached = 0;
        for (int n = 1; n <= ENTRIES + 1; n++) // the last is new, so that the file is written to
            cached += ask_patiently(rig, n, prints);
        compiled += ENTRIES + 1 - cached;
    }
    cr_assert_eq(cached, ENTRIES + 1, "%s", file_read(rig->service.log, NULL));
    return compiled;
}

// A spoiled heap may show only now, as the daemon frees it.
static void stop_after_damage(Rig *rig) {
    peer_close(&rig->peer);
    kill(rig->service.pid, SIGTERM);
    int status = service_wait(&rig->service);
    cr_assert(status == 0 || status == 128 + SIGABRT || status == 128 + SIGSEGV, "it ended with %d", status);
}

Test(damage, flipped_bits_never_give_wrong_code) {
    static uint64_t prints[ENTRIES + 2];
    Rig rig;
    size_t size;
    char *sound = make_cache(&rig, prints, &size), *copy = must(malloc(size));
    // A damaged page can make LMDB's memcpy overrun. Under AddressSanitizer that must be a fatal signal like
    // any other.
    setenv("ASAN_OPTIONS", text_of("abort_on_error=1:detect_leaks=0:log_path=%s", scratch_path("asan")), 1);
    int rounds = count_from("WEFT_TEST_DAMAGES", 40), noticed = 0;
    for (int round = 0; round < rounds; round++) {
        uint64_t seed = (uint64_t)round;
        memcpy(copy, sound, size);
        // Anywhere; among the pointers that begin a page; or in the two pages that describe the file.
        for (int flips = round % 3 == 2 ? 1 : 12; flips; flips--) {
            size_t page = draw(&seed, round % 3 == 2 ? 2 : size / 4096), span = round % 3 == 0   ? 4096
                                                                                : round % 3 == 1 ? 32
                                                                                                 : 152;
            ((unsigned char *)copy)[page * 4096 + draw(&seed, span)] ^= (1 << draw(&seed, 8));
        }
        file_write(in_cache(&rig, "data.mdb"), copy, size);
        unlink(rig.service.log);
        rig_resume(&rig, NO_FLAGS);
        noticed += assert_recovers(&rig, prints) > 1;
        stop_after_damage(&rig);
    }
    cr_assert_gt(noticed, rounds / 4);
    free(copy);
}

Test(damage, a_file_that_is_cut_short_is_set_aside_whole) {
    static uint64_t prints[ENTRIES + 2];
    Rig rig;
    size_t size;
    const char *sound = make_cache(&rig, prints, &size);
    const size_t cuts[] = {100, 4096, 8192, size / 3 + 5, size / 2};
    for (size_t i = 0; i < sizeof cuts / sizeof *cuts; i++) {
        file_write(in_cache(&rig, "data.mdb"), sound, cuts[i]);
        rig_resume(&rig, NO_FLAGS);
        assert_recovers(&rig, prints);
        size_t kept_size;
        const char *kept = file_read(in_cache(&rig, "data.mdb.damaged-1"), &kept_size);
        cr_assert(kept_size == cuts[i] && memcmp(kept, sound, kept_size) == 0, "cut at %zu", cuts[i]);
        cr_assert_eq(rig_logged(&rig, "set aside"), (int)i + 1);
        rig_stop(&rig);
    }
}

Test(damage, a_file_that_is_cut_under_the_daemon_is_set_aside_and_no_death_does_that) {
    static uint64_t prints[ENTRIES + 2];
    Rig rig;
    make_cache(&rig, prints, NULL);
    rig_resume(&rig, NO_FLAGS);
    kill(rig.service.pid, SIGABRT);
    cr_assert_eq(service_wait(&rig.service), 128 + SIGABRT);
    peer_close(&rig.peer);
    rig_resume(&rig, NO_FLAGS);
    cr_assert_eq(compile_range(&rig.peer, 1, ENTRIES, prints), ENTRIES);
    cr_assert_eq(truncate(in_cache(&rig, "data.mdb"), 8192), 0); // under the running daemon: SIGBUS
    assert_recovers(&rig, prints);
    cr_assert(rig_logged(&rig, "set aside") == 1 && file_exists(in_cache(&rig, "data.mdb.damaged-1")));
    cr_assert_eq(rig_logged(&rig, "listens on"), 3, "a fault in a read needs no restart");
    rig_stop(&rig);
}

Test(damage, a_damaged_file_in_a_read_only_folder_is_left_and_memory_serves) {
    static uint64_t prints[ENTRIES + 2];
    obey_permissions();
    Rig rig;
    make_cache(&rig, prints, NULL);
    cr_assert(truncate(in_cache(&rig, "data.mdb"), 8192) == 0 && chmod(rig.service.cache, 0500) == 0);
    for (int start = 1; start <= 2; start++) {
        rig_resume(&rig, NO_FLAGS);
        cr_assert_eq(assert_recovers(&rig, prints), ENTRIES + 1);
        cr_assert_eq(rig_logged(&rig, "is read-only"), start);
        rig_stop(&rig);
    }
    size_t size;
    file_read(in_cache(&rig, "data.mdb"), &size);
    cr_assert(size == 8192 && chmod(rig.service.cache, 0700) == 0);
}

Test(damage, a_crash_while_stopping_does_not_bring_the_daemon_back) {
    Rig rig = rig_start("a", NO_FLAGS);
    cr_assert(!compile_n(&rig.peer, 1) && compile_n(&rig.peer, 1)); // a use, to be written at the end
    cr_assert_eq(truncate(in_cache(&rig, "data.mdb"), 8192), 0);
    rig_stop(&rig);
    rig_resume(&rig, NO_FLAGS);
    cr_assert(!compile_n(&rig.peer, 1) && rig_logged(&rig, "set aside") == 1);
    rig_stop(&rig);
}

Test(damage, one_damaged_entry_is_found_by_verify_or_compiled_again) {
    static uint64_t prints[ENTRIES + 2];
    Rig rig;
    size_t size;
    char *file = make_cache(&rig, prints, &size);
    rig_resume(&rig, NO_FLAGS);
    for (int n = 1; n <= 2; n++) {
        compile_n(&rig.peer, n);
        char *code = memmem(file, size, rig.peer.reply.data, rig.peer.reply.data_size);
        cr_assert_not_null(code);
        code[1000] ^= 4;
    }
    rig_stop(&rig);
    file_write(in_cache(&rig, "data.mdb"), file, size);
    rig_resume(&rig, NO_FLAGS);
    cr_assert(!ask_patiently(&rig, 1, prints) && ask_patiently(&rig, 1, prints));
    for (int damaged = 1; damaged >= 0; damaged--) {
        peer_ok(&rig.peer, "{'method':'cache_verify'}");
        cr_assert(peer_number(&rig.peer, "damaged") == damaged &&
                  peer_number(&rig.peer, "checked") == ENTRIES - 1 + damaged);
    }
    cr_assert_eq(compile_range(&rig.peer, 1, ENTRIES, prints), ENTRIES - 1);
    cr_assert_eq(rig_logged(&rig, "set aside"), 0);
    rig_stop(&rig);
}

Test(damage, a_crash_in_a_write_sets_the_file_aside_and_the_daemon_starts_over) {
    static uint64_t prints[ENTRIES + 2];
    Rig rig;
    size_t size;
    char *file = make_cache(&rig, prints, &size);
    // Only a writer reads the list of free pages, whose root each of the first two pages names.
    enum { PAGE = 4096, FREE_ROOT_AT = 80 };
    for (size_t meta = 0; meta < 2; meta++) {
        uint64_t root = bytes_read_number(file + meta * PAGE + FREE_ROOT_AT, 8);
        cr_assert_lt(root, size / PAGE);
        memset(file + root * PAGE, 0xA5, PAGE);
    }
    file_write(in_cache(&rig, "data.mdb"), file, size);
    rig_resume(&rig, NO_FLAGS);
    cr_assert_eq(compile_range(&rig.peer, 1, ENTRIES, prints), ENTRIES);
    assert_recovers(&rig, prints);
    cr_assert_eq(rig_logged(&rig, "set aside"), 1, "%s", file_read(rig.service.log, NULL));
    stop_after_damage(&rig);
}

Test(damage, a_limit_on_the_address_space_is_no_damage) {
#ifdef __SANITIZE_ADDRESS__
    SKIP("AddressSanitizer needs all of the address space");
#endif
    static uint64_t prints[ENTRIES + 2];
    Rig rig;
    make_cache(&rig, prints, NULL);
    rig_resume_under(&rig, "ulimit -v 800000");
    cr_assert_eq(compile_range(&rig.peer, 1, ENTRIES + 1, prints), ENTRIES);
    rig_stop(&rig);
    rig_resume(&rig, NO_FLAGS);
    cr_assert_eq(compile_range(&rig.peer, 1, ENTRIES + 1, prints), ENTRIES + 1);
    cr_assert_eq(rig_logged(&rig, "warning"), 0, "%s", file_read(rig.service.log, NULL));
    rig_stop(&rig);
}

// It may be a later LMDB's, or the version may be a flipped bit. Neither is evidence.
Test(damage, a_file_of_another_version_of_lmdb_is_left_and_fails_a_verify) {
    enum { VERSION_AT = 20 };
    Rig rig;
    size_t size;
    char *file = make_cache(&rig, NULL, &size);
    file[VERSION_AT]++;
    file_write(in_cache(&rig, "data.mdb"), file, size);
    rig_resume(&rig, NO_FLAGS);
    cr_assert(!compile_n(&rig.peer, 1) && compile_n(&rig.peer, 1));
    peer_call(&rig.peer, "{'method':'cache_verify'}");
    ASSERT_ERROR(&rig.peer, ERROR_IO, "is left as it is");
    cr_assert_eq(memcmp(file_read(in_cache(&rig, "data.mdb"), NULL), file, size), 0);
    unlink(in_cache(&rig, "data.mdb"));
    cr_assert(!compile_n(&rig.peer, 2) && rig_stat(&rig, "cache_writable") && rig_stat(&rig, "entries") == 2);
    rig_stop(&rig);
}
