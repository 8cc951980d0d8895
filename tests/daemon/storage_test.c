// The cache's size, its upkeep, and folders that cannot be used.
#include "tests/daemon/kit.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

static const char *data_of(const Rig *rig) {
    return text_of("%s/data.mdb", rig->service.cache);
}

static int64_t size_of(const char *path) {
    struct stat status;
    cr_assert_eq(stat(path, &status), 0, "%s", path);
    return status.st_size;
}

Test(storage, five_thousand_entries_stay_within_8_mib) {
    Rig rig = rig_start("a", FLAGS("--cache-size", "8M"));
    compile_n(&rig.peer, 1);
    for (int first = 2; first < 5000; first += 250) {
        cr_assert_eq(compile_range(&rig.peer, first, first + 249, NULL), 0);
        cr_assert(has_kernel(&rig, 1), "the one in steady use was evicted");
        cr_assert_leq(size_of(data_of(&rig)), 8 << 20);
    }
    int64_t entries = rig_stat(&rig, "entries");
    cr_assert(entries > 400 && entries + rig_stat(&rig, "evictions") == 5001, "%d entries", (int)entries);
    cr_assert_eq(compile_range(&rig.peer, 4700, 5001, NULL), 302);
    cr_assert(!has_kernel(&rig, 2) && !has_kernel(&rig, 4000) && rig_logged(&rig, "warning") == 0);
    rig_stop(&rig);

    rig_resume(&rig, FLAGS("--cache-size", "1M")); // a lower limit shrinks the file, and keeps the newest
    cr_assert_leq(size_of(data_of(&rig)), 1 << 20);
    cr_assert(has_kernel(&rig, 5001) && !has_kernel(&rig, 4700));
    cr_assert_eq(compile_range(&rig.peer, 1, 300, NULL), 0);
    cr_assert(size_of(data_of(&rig)) <= 1 << 20 && rig_logged(&rig, "warning") == 0);
    rig_stop(&rig);
}

Test(storage, hits_write_nothing) {
    Rig rig = rig_start("a", NO_FLAGS);
    compile_n(&rig.peer, 1);
    int changes = 0;
    struct stat before = {0}, after;
    for (int i = 0; i < 2000; i++, before = after) {
        cr_assert(compile_n(&rig.peer, 1) && stat(data_of(&rig), &after) == 0);
        changes += i && memcmp(&before.st_mtim, &after.st_mtim, sizeof after.st_mtim) != 0;
    }
    cr_assert_leq(changes, 2, "only the times of use may be written, once a minute");
    rig_stop(&rig);
}

Test(storage, the_list_comes_in_pages_and_its_requests_warm_another_cache) {
    Rig rig = rig_start("a", NO_FLAGS), other = rig_start("b", NO_FLAGS);
    compile_range(&rig.peer, 1, 298, NULL);
    for (int i = 0; i < 2; i++)
        peer_ok(
            &rig.peer,
            "{'method':'compile','target':'sm_90','request':{'dst':{'dtype':'f64','shape':[4]},'value':%s}}",
            i ? "-0.0" : "0.12345678901234566");
    int pages = 0;
    for (const char *after = "null"; after; pages++) {
        const json_t *page = peer_ok(&rig.peer, "{'method':'cache_list','requests':true,'after':%s}", after),
                     *entry;
        size_t i;
        json_array_foreach(json_object_get(page, "entries"), i, entry) {
            char *request = json_dumps(json_object_get(entry, "request"), 0);
            peer_ok(&other.peer, "{'method':'prefetch','wait':true,'target':'sm_90','request':%s}", request);
            cr_assert_str_eq(peer_text(&other.peer, "key"), json_string_value(json_object_get(entry, "key")));
            cr_assert_eq(json_integer_value(json_object_get(entry, "bytes")), 5000);
            free(request);
        }
        after = json_object_get(page, "next") ? text_of("'%s'", peer_text(&rig.peer, "next")) : NULL;
    }
    cr_assert(pages == 2 && rig_stat(&other, "compiles") == 300 && rig_stat(&other, "hits") == 0);
    rig_stop(&rig);
    rig_stop(&other);
}

static int64_t prune(Rig *rig, const char *fields) {
    peer_ok(&rig->peer, "{'method':'cache_prune'%s}", fields);
    return peer_number(&rig->peer, "removed");
}

Test(storage, prune_removes_what_it_is_told_to_and_shrinks_the_file) {
    Rig rig = rig_start("a", NO_FLAGS);
    compile_range(&rig.peer, 1, 10, NULL);
    rig_stop(&rig);
    rig.service.program = OLDER_WEFTD;
    rig_resume(&rig, NO_FLAGS);
    compile_range(&rig.peer, 1, 100, NULL);
    peer_ok(&rig.peer, "{'method':'record_plan','device':'d','plan':'plain'," KERNEL_N "}", 1);
    cr_assert_eq(prune(&rig, ",'older_than':3600"), 0);
    cr_assert_eq(prune(&rig, ""), 10);
    cr_assert_eq(compile_range(&rig.peer, 1, 100, NULL), 100, "code that two records shared must stay");
    compile_n(&rig.peer, 1);
    cr_assert_gt(prune(&rig, ",'max_bytes':300000"), 50);
    cr_assert(has_kernel(&rig, 1) && !has_kernel(&rig, 2) && size_of(data_of(&rig)) < 400000);
    cr_assert(prune(&rig, ",'older_than':0") > 0 && rig_stat(&rig, "entries") == 0 &&
              rig_stat(&rig, "tuned_plans") == 1);
    cr_assert(prune(&rig, ",'tuned_plans':true") == 1 && rig_stat(&rig, "bytes") == 0);
    cr_assert(!compile_n(&rig.peer, 1) && compile_n(&rig.peer, 1));
    rig_stop(&rig);
}

// New kernels are compiled once and then hit, and the reason is given once.
static void assert_serves_and_says(Rig *rig, const char *why) {
    static uint64_t prints[301];
    cr_assert_eq(compile_range(&rig->peer, 101, 300, prints), 0);
    cr_assert_eq(compile_range(&rig->peer, 101, 300, prints), 200);
    cr_assert(rig_logged(rig, why) == 1 && rig_logged(rig, "warning") == 1, "%s",
              file_read(rig->service.log, NULL));
    const json_t *stats = json_object_get(peer_ok(&rig->peer, "{'method':'stats'}"), "stats");
    cr_assert(strstr(json_string_value(json_object_get(stats, "cache_note")), why));
}

Test(storage, a_read_only_folder_is_still_read) {
    obey_permissions();
    Rig rig = rig_start("a", NO_FLAGS);
    compile_n(&rig.peer, 1);
    rig_stop(&rig);
    cr_assert_eq(chmod(rig.service.cache, 0500), 0);
    rig_resume(&rig, NO_FLAGS);
    cr_assert(compile_n(&rig.peer, 1));
    assert_serves_and_says(&rig, "is read-only");
    peer_ok(&rig.peer, "{'method':'cache_verify'}");
    cr_assert(peer_number(&rig.peer, "checked") == 201 && peer_number(&rig.peer, "damaged") == 0);
    peer_call(&rig.peer, "{'method':'record_plan','device':'d','plan':'plain'," KERNEL_N "}", 1);
    ASSERT_ERROR(&rig.peer, ERROR_IO, "holds only until this daemon stops");
    peer_call(&rig.peer, "{'method':'cache_prune','max_bytes':0}");
    ASSERT_ERROR(&rig.peer, ERROR_IO, "is read-only");
    rig_stop(&rig);
    rig = rig_start("b", FLAGS("--cache-dir", text_of("%s/inner", rig.service.cache)));
    assert_serves_and_says(&rig, "cannot create the folder");
    rig_stop(&rig);
}

Test(storage, a_newer_format_is_left_untouched) {
    Service service = service_new("a");
    const char *data = text_of("%s/data.mdb", service.cache);
    mkdir(service.cache, 0700);
    file_write(text_of("%s/format", service.cache), "weft cache format 2\n", 20);
    file_write(data, "the future", 10);
    Rig rig = rig_start("a", NO_FLAGS);
    assert_serves_and_says(&rig, "has format 2, which is newer");
    rig_stop(&rig);
    cr_assert_str_eq(file_read(data, NULL), "the future");
    cr_assert_not(file_exists(text_of("%s/lock.mdb", service.cache)));
}

Test(storage, a_network_folder_gets_a_local_stand_in) {
    mkdir(scratch_path("local"), 0700);
    mkdir(scratch_path("nfs"), 0700);
    setenv("TMPDIR", scratch_path("local"), 1);
    setenv("LD_PRELOAD", BUILD_DIR "/tests/libpretend_nfs.so", 1);
    setenv("ASAN_OPTIONS", "verify_asan_link_order=0", 1);
    Rig rig = rig_start("a", FLAGS("--cache-dir", scratch_path("nfs/home/cache")));
    assert_serves_and_says(&rig, "network file system");
    rig_stop(&rig);
    rig_resume(&rig, FLAGS("--cache-dir", scratch_path("nfs/home/cache")));
    cr_assert(compile_n(&rig.peer, 101) && rig_logged(&rig, scratch_path("local")) == 2 &&
              rmdir(scratch_path("nfs")) == 0);
    rig_stop(&rig);
}

Test(storage, a_limit_on_file_sizes) {
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){300000, 300000}), 0);
    Rig rig = rig_start("a", NO_FLAGS);
    cr_assert_eq(compile_range(&rig.peer, 1, 100, NULL), 0); // past it in memory too
    cr_assert(compile_n(&rig.peer, 1) && rig_logged(&rig, "may be full") == 1);
    rig_stop(&rig);
}

// The socket, the workers' folders and the cache are all on it.
static void mount_small_disk(const char *folder) {
    mkdir(folder, 0700);
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("tmpfs", folder, "tmpfs", 0, "size=8m,mode=700") != 0)
        SKIP("this user cannot mount a small file system");
}

Test(storage, a_cache_that_came_with_a_containers_image) {
    mount_small_disk(scratch_path("a"));
    Rig rig = rig_start("a/image", NO_FLAGS);
    compile_n(&rig.peer, 1);
    rig_stop(&rig);
    shell(text_of("cd %s && mkdir upper work merged", scratch_path("a")));
    if (chdir(scratch_path("a")) != 0 ||
        mount("overlay", "merged", "overlay", 0, "lowerdir=image,upperdir=upper,workdir=work") != 0)
        SKIP("this user cannot mount an overlay");
    rig.service.cache = scratch_path("a/merged/cache");
    rig_resume(&rig, NO_FLAGS);
    cr_assert(compile_n(&rig.peer, 1) && !compile_n(&rig.peer, 2) && compile_n(&rig.peer, 2));
    rig_stop(&rig);
}

static void fill_disk(const char *path) {
    static const char BLOCK[4096];
    int fd = open(path, O_WRONLY | O_CREAT, 0600);
    while (write(fd, BLOCK, sizeof BLOCK) > 0) {
    }
    close(fd);
}

static Rig start_on_small_disk(void) {
    stand_in_use();
    Rig rig = {.service = service_new("a")};
    rig.service.log = scratch_path("log");
    rig_resume(&rig, NO_FLAGS);
    return rig;
}

Test(storage, a_disk_that_fills_up_and_is_cleared) {
    mount_small_disk(scratch_path("a"));
    Rig rig = start_on_small_disk();
    compile_n(&rig.peer, 1);
    fill_disk(scratch_path("a/ballast"));
    assert_serves_and_says(&rig, "may be full");
    peer_ok(&rig.peer, "{'method':'compile','target':'host','request':" REQUEST_N "}", 1);
    unlink(scratch_path("a/ballast"));
    compile_n(&rig.peer, 2);
    rig_stop(&rig);
    rig_resume(&rig, NO_FLAGS);
    cr_assert(compile_n(&rig.peer, 1) && compile_n(&rig.peer, 2) && rig_stat(&rig, "damaged") == 0);
    cr_assert_eq(compile_range(&rig.peer, 101, 300, NULL), 200,
                 "what waited in memory has moved to the disk");
    rig_stop(&rig);
}

Test(storage, a_disk_that_is_full_from_the_start) {
    mount_small_disk(scratch_path("a"));
    fill_disk(scratch_path("a/ballast"));
    Rig rig = start_on_small_disk();
    assert_serves_and_says(&rig, "No space left");
    rig_stop(&rig);
}

static int64_t room_on(const char *folder) {
    struct statvfs disk;
    cr_assert_eq(statvfs(folder, &disk), 0);
    return (int64_t)(disk.f_bavail * disk.f_frsize);
}

// At first there is no room for a copy of what is left.
Test(storage, a_prune_frees_room_on_a_full_disk) {
    static uint64_t prints[301];
    mount_small_disk(scratch_path("a"));
    Rig rig = start_on_small_disk();
    compile_range(&rig.peer, 1, 200, prints);
    peer_ok(&rig.peer, "{'method':'record_plan','device':'d','plan':'plain'," KERNEL_N "}", 1);
    prune(&rig, "");
    compile_range(&rig.peer, 201, 300, prints);
    for (int bytes = 2400000; bytes >= 0; bytes -= 1200000) {
        fill_disk(scratch_path(text_of("a/ballast-%d", bytes)));
        int64_t before = rig_stat(&rig, "bytes");
        cr_assert_gt(prune(&rig, text_of(",'max_bytes':%d", bytes)), 0);
        cr_assert_gt(room_on(rig.service.cache), (before - bytes) / 2, "down to %d bytes", bytes);
        int left = (int)rig_stat(&rig, "entries");
        peer_ok(&rig.peer, "{'method':'cache_verify'}");
        cr_assert(peer_number(&rig.peer, "checked") == left + 1 && peer_number(&rig.peer, "damaged") == 0);
        cr_assert_eq(has_kernel(&rig, 300) && kernel_print(&rig.peer) == prints[300], bytes > 0);
    }
    cr_assert(rig_stat(&rig, "tuned_plans") == 1 && size_of(data_of(&rig)) < 50000);
    cr_assert(!compile_n(&rig.peer, 1) && rig_logged(&rig, "warning") == 0);
    rig_stop(&rig);
}
