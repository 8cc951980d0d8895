// What an operator does to the cache's folder under a running daemon, and imports that strain it.
#include "tests/daemon/kit.h"

#include <fcntl.h>
#include <sys/file.h>

// Makes a stopped cache of kernels `first` to `last` under that name, and a bundle of them beside it.
static Service make_backup(const char *name, int first, int last) {
    Rig rig = rig_start(name, NO_FLAGS);
    compile_range(&rig.peer, first, last, NULL);
    export_all(&rig.peer, scratch_path(text_of("%s.weft", name)));
    rig_stop(&rig);
    return rig.service;
}

static void assert_holds_after_a_kill(Rig *rig, int first, int last) {
    rig_kill(rig);
    rig_resume(rig, NO_FLAGS);
    cr_assert_eq(compile_range(&rig->peer, first, last, NULL), last - first + 1);
    cr_assert_eq(rig_logged(rig, "warning"), 0, "%s", file_read(rig->service.log, NULL));
}

Test(operating, what_is_written_after_the_folder_was_removed_is_on_disk) {
    make_backup("backup", 1, 10);
    Rig rig = rig_start("a", NO_FLAGS);
    for (int way = 0; way < 3; way++) {
        compile_n(&rig.peer, 99);
        shell(text_of("rm -r %s", rig.service.cache));
        cr_assert_eq(rig_stat(&rig, "entries"), 0);
        if (way == 0)
            import_file(&rig.peer, scratch_path("backup.weft"));
        else if (way == 1)
            compile_range(&rig.peer, 1, 10, NULL);
        else
            peer_ok(&rig.peer, "{'method':'record_plan','device':'d','plan':'plain'," KERNEL_N "}", 1);
        cr_assert_eq(rig.peer.error.code, ERROR_NONE, "%s", rig.peer.error.message);
        assert_holds_after_a_kill(&rig, 1, way < 2 ? 10 : 0);
        cr_assert_eq(rig_stat(&rig, "tuned_plans"), way == 2);
    }
    rig_stop(&rig);
}

Test(operating, a_backup_is_kept_however_it_is_restored) {
    static const char *const WAYS[] = {"cp $1/* $2", "cp --remove-destination $1/* $2",
                                       "cp $1/data.mdb $2/new && mv $2/new $2/data.mdb",
                                       "rm -r $2 && cp -a $1 $2"};
    Service backup = make_backup("backup", 1, 10);
    for (int way = 0; way < 4; way++) {
        Rig rig = rig_start(text_of("%d", way), NO_FLAGS);
        compile_range(&rig.peer, 50, 50 + way % 2 * 30, NULL);
        shell(text_of("set %s %s; %s", backup.cache, rig.service.cache, WAYS[way]));
        cr_assert(has_kernel(&rig, 1), "%s", WAYS[way]);
        cr_assert_not(compile_n(&rig.peer, 11));
        peer_ok(&rig.peer, "{'method':'cache_prune'}");
        cr_assert_eq(peer_number(&rig.peer, "entries"), 11, "%s", WAYS[way]);
        assert_holds_after_a_kill(&rig, 1, 11);
        rig_stop(&rig);
    }
}

Test(operating, a_restore_that_is_half_done_is_neither_damage_nor_written_to) {
    size_t size;
    const char *backup = file_read(text_of("%s/data.mdb", make_backup("backup", 1, 10).cache), &size);
    Rig rig = rig_start("a", NO_FLAGS);
    compile_n(&rig.peer, 50);
    int copy = open(text_of("%s/data.mdb", rig.service.cache), O_WRONLY | O_TRUNC | O_CLOEXEC);
    cr_assert_eq(write(copy, backup, 12288), 12288);
    cr_assert(!has_kernel(&rig, 50) && !has_kernel(&rig, 1));
    peer_send(&rig.peer, COMPILE_N, 11, 11);
    WAIT_UNTIL(rig_stat(&rig, "compiles") == 2);
    cr_assert_eq(poll(&(struct pollfd){.fd = rig.peer.fd, .events = POLLIN}, 1, 200), 0, "it did not wait");
    cr_assert(write(copy, backup + 12288, size - 12288) == (ssize_t)size - 12288 && close(copy) == 0);
    cr_assert(peer_receive(&rig.peer) && !rig.peer.error.code);
    assert_holds_after_a_kill(&rig, 1, 11);
    rig_stop(&rig);
}

static Rig start_with_meddler(const char *name) {
    setenv("LD_PRELOAD", BUILD_DIR "/tests/libmeddler.so", 1);
    setenv("ASAN_OPTIONS", "verify_asan_link_order=0", 1);
    Rig rig = rig_start(name, NO_FLAGS);
    unsetenv("LD_PRELOAD");
    return rig;
}

static void meddle(const char *when, const char *script) {
    file_write(text_of("%s/%s", getenv("STAND_IN_FOLDER"), when), script, strlen(script));
}

// A daemon that has crashed in a write starts over, and the client asks again.
static void compile_despite_restarts(Rig *rig, int n) {
    while (!peer_send(&rig->peer, COMPILE_N, n, n) || !peer_try_receive(&rig->peer)) {
        peer_close(&rig->peer);
        WAIT_UNTIL(service_answers(&rig->service));
        rig->peer = peer_connect(&rig->service);
    }
}

static void assert_keeps(Rig *rig, int first, int last) {
    cr_assert_not(file_exists(text_of("%s/data.mdb.damaged-1", rig->service.cache)));
    rig_kill(rig);
    rig_resume(rig, NO_FLAGS);
    cr_assert_eq(compile_range(&rig->peer, first, last, NULL), last - first + 1);
    rig_stop(rig);
}

Test(operating, a_backup_that_arrives_in_the_middle_of_a_write_is_kept) {
    Service backup = make_backup("backup", 1, 10);
    for (int way = 0; way < 3; way++) {
        Rig rig = start_with_meddler(text_of("%d", way));
        compile_range(&rig.peer, 50, way == 1 ? 90 : 50, NULL); // a larger file than the backup, or a smaller
        meddle(way == 2 ? "at-copy" : "at-put",
               text_of("cp %s/data.mdb %s", backup.cache, rig.service.cache));
        if (way == 2)
            peer_ok(&rig.peer, "{'method':'cache_prune'}");
        compile_despite_restarts(&rig, 11);
        assert_keeps(&rig, 1, 11);
    }
}

// `cp backup/* folder` empties it for a moment, just after it has let go of the data.
Test(operating, lmdbs_lock_file_emptied_in_the_middle_of_a_write_is_no_damage) {
    Rig rig = start_with_meddler("a");
    compile_range(&rig.peer, 1, 10, NULL);
    meddle("at-put", text_of(": >%s/lock.mdb", rig.service.cache));
    compile_despite_restarts(&rig, 11);
    assert_keeps(&rig, 1, 11);
}

// As when one of LMDB's own tools was stopped while it set that file up.
Test(operating, a_spoiled_lock_file_that_another_program_holds_is_no_damage) {
    Rig rig = rig_start("a", NO_FLAGS);
    compile_range(&rig.peer, 1, 10, NULL);
    int held = open(text_of("%s/lock.mdb", rig.service.cache), O_RDWR | O_TRUNC | O_CLOEXEC);
    cr_assert_eq(fcntl(held, F_SETLK, &(struct flock){.l_type = F_RDLCK, .l_len = 1}), 0);
    cr_assert(!compile_n(&rig.peer, 11) && rig_logged(&rig, "lock.mdb") == 1);
    close(held);
    compile_n(&rig.peer, 12);
    assert_keeps(&rig, 1, 12);
}

Test(operating, a_verify_does_not_blame_the_file_for_a_restore_that_has_since_finished) {
    Rig rig = rig_start("a", NO_FLAGS);
    compile_range(&rig.peer, 1, 10, NULL);
    size_t size;
    const char *path = text_of("%s/data.mdb", rig.service.cache), *backup = file_read(path, &size);
    int lock = open(text_of("%s/writer.lock", rig.service.cache), O_RDWR | O_CLOEXEC);
    cr_assert(flock(lock, LOCK_EX) == 0 && truncate(path, 8192) == 0 && !has_kernel(&rig, 1));
    file_write(path, backup, size);
    peer_ok(&rig.peer, "{'method':'cache_verify'}");
    cr_assert(peer_number(&rig.peer, "checked") == 10 && peer_number(&rig.peer, "damaged") == 0);
    close(lock);
    rig_stop(&rig);
}

Test(operating, an_export_that_could_not_read_everything_fails) {
    Rig rig = rig_start("a", NO_FLAGS);
    compile_range(&rig.peer, 1, 10, NULL);
    peer_ok(&rig.peer, "{'method':'export_begin'}");
    cr_assert_eq(truncate(text_of("%s/data.mdb", rig.service.cache), 8192), 0);
    peer_call(&rig.peer, "{'method':'export_read'}");
    ASSERT_ERROR(&rig.peer, ERROR_IO, "could not be read");
    rig_stop(&rig);
}

Test(operating, an_import_or_a_tuned_plan_that_the_disk_does_not_confirm_is_an_error) {
    make_backup("backup", 1, 2);
    Rig rig = start_with_meddler("a");
    meddle("fail-sync", "");
    import_file(&rig.peer, scratch_path("backup.weft"));
    ASSERT_ERROR(&rig.peer, ERROR_IO, "Input/output error");
    peer_call(&rig.peer, "{'method':'record_plan','device':'d','plan':'plain'," KERNEL_N "}", 1);
    ASSERT_ERROR(&rig.peer, ERROR_IO, "Input/output error");
    rig_stop(&rig);
}

// From bundles that fit with room to spare to those that do not fit at all.
Test(operating, an_import_that_nearly_fills_the_cache_is_all_or_nothing) {
    enum { OLD = 1000, OLD_COUNT = 50 };
    Rig source = rig_start("source", NO_FLAGS);
    int taken = 0, refused = 0;
    for (int count = 50; count <= 110; count += 6) {
        compile_range(&source.peer, 1, count, NULL);
        export_all(&source.peer, scratch_path("bundle"));
        Rig rig = rig_start(text_of("%d", count), FLAGS("--cache-size", "1M"));
        compile_range(&rig.peer, OLD, OLD + OLD_COUNT - 1, NULL);
        import_file(&rig.peer, scratch_path("bundle"));
        if (rig.peer.error.code) {
            ASSERT_ERROR(&rig.peer, ERROR_IO, "nothing was imported");
            cr_assert(rig_stat(&rig, "entries") == OLD_COUNT && has_kernel(&rig, OLD) &&
                      !has_kernel(&rig, 1));
            refused++;
        } else {
            cr_assert_eq(compile_range(&rig.peer, 1, count, NULL), count);
            taken += !has_kernel(&rig, OLD);
        }
        struct stat file;
        cr_assert(stat(text_of("%s/data.mdb", rig.service.cache), &file) == 0 && file.st_size <= 1 << 20);
        rig_stop(&rig);
    }
    cr_assert(taken >= 3 && refused >= 3, "%d taken with evictions, %d refused", taken, refused);
    rig_stop(&source);
}

Test(operating, the_memory_of_an_import_returns) {
#ifdef __SANITIZE_ADDRESS__
    SKIP("AddressSanitizer holds on to freed memory");
#endif
    make_backup("backup", 1, 1000);
    Rig rig = rig_start("a", NO_FLAGS);
    int64_t before = process_memory(rig.service.pid, "RssAnon");
    import_file(&rig.peer, scratch_path("backup.weft"));
    cr_assert_eq(peer_number(&rig.peer, "entries"), 1000);
    int64_t growth = process_memory(rig.service.pid, "RssAnon") - before;
    cr_assert_lt(growth, 2 << 20, "%d bytes of a transaction of 10 MB stay", (int)growth);
    rig_stop(&rig);
}
