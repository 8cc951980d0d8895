// Export, import and --base.
#include "tests/daemon/kit.h"

enum { ENTRIES = 120 };

static uint64_t prints[ENTRIES + 1];

// A bundle of kernels 1 to `count`, made by `program`, or by this weftd if that is NULL.
static const char *make_bundle(int count, const char *program) {
    stand_in_use();
    Rig rig = {.service = service_new("maker")};
    rig.service.program = program ? program : rig.service.program;
    rig_resume(&rig, NO_FLAGS);
    compile_range(&rig.peer, 1, count, prints);
    export_all(&rig.peer, scratch_path("bundle"));
    cr_assert_eq(peer_number(&rig.peer, "entries"), count);
    rig_stop(&rig);
    return scratch_path("bundle");
}

Test(bundles, a_node_with_no_compiler_serves_what_it_imports) {
    const char *bundle = make_bundle(ENTRIES, NULL);
    lose_compiler();
    Rig rig = rig_start("a", NO_FLAGS);
    for (int times = 0; times < 2; times++) {
        import_file(&rig.peer, bundle);
        cr_assert(peer_number(&rig.peer, "entries") == ENTRIES &&
                  peer_number(&rig.peer, "other_generator") == 0);
    }
    rig_kill(&rig);
    rig_resume(&rig, NO_FLAGS);
    cr_assert(compile_range(&rig.peer, 1, ENTRIES, prints) == ENTRIES &&
              rig_stat(&rig, "entries") == ENTRIES);
    peer_call(&rig.peer, "{'method':'compile','target':'sm_90','request':{'name':'new "
                         "one','src':{'dtype':'f32','shape':[1]}}}");
    ASSERT_ERROR(&rig.peer, ERROR_NO_COMPILER, "the request \"new one\"");
    ASSERT_ERROR(&rig.peer, ERROR_NO_COMPILER, "not cached for sm_90, and it cannot be compiled");
    export_all(&rig.peer, scratch_path("again"));
    size_t size, size_again;
    const char *first = file_read(bundle, &size), *again = file_read(scratch_path("again"), &size_again);
    cr_assert(size == size_again && memcmp(first, again, size) == 0);
    rig_stop(&rig);
}

Test(bundles, a_node_with_another_compiler_serves_them_too) {
    const char *bundle = make_bundle(3, NULL);
    setenv("STAND_IN_MAJOR", "13", 1);
    Rig rig = rig_start("a", NO_FLAGS);
    import_file(&rig.peer, bundle);
    cr_assert_eq(compile_range(&rig.peer, 1, 3, prints), 3);
    peer_ok(&rig.peer, "{'method':'compile','runtime':'12.4'," KERNEL_N "}",
            1); // which its own could not serve
    rig_stop(&rig);
}

Test(bundles, export_chooses_by_target_and_by_request) {
    static const char *const TARGETS[] = {"gfx90a:xnack+", "gfx90a", "gfx908", "sm_90"};
    Rig rig = rig_start("a", NO_FLAGS);
    for (int i = 0; i < 8; i++)
        peer_ok(&rig.peer, "{'method':'compile','target':'%s','request':" REQUEST_N "}", TARGETS[i % 4],
                1 + i / 4);
    peer_ok(&rig.peer, "{'method':'export_begin','targets':['gfx90a']}");
    read_bundle(&rig.peer, scratch_path("bundle"));
    cr_assert_eq(peer_number(&rig.peer, "entries"), 4);
    peer_ok(&rig.peer, "{'method':'export_begin','targets':['gfx90a:xnack+','sm_90','sm_9']}");
    for (int n = 2; n <= 3; n++) {
        peer_ok(&rig.peer, "{'method':'export_select','request':" REQUEST_N "}", n);
        cr_assert_eq(peer_number(&rig.peer, "entries"), n == 2 ? 3 : 0); // gfx90a serves such a card too
    }
    read_bundle(&rig.peer, scratch_path("bundle"));
    cr_assert_eq(peer_number(&rig.peer, "entries"), 3);
    rig_stop(&rig);
}

Test(bundles, an_import_takes_all_or_none) {
    size_t size;
    char *bytes = file_read(make_bundle(ENTRIES, NULL), &size);
    Rig rig = rig_start("a", NO_FLAGS);
    const size_t places[] = {20, size / 2, size - 10000, size - 100, size - 36, size - 1};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        bytes[places[i]] ^= 1;
        import_bytes(&rig.peer, bytes, size);
        ASSERT_ERROR(&rig.peer, ERROR_INVALID_ARGUMENT, "damaged");
        bytes[places[i]] ^= 1;
        import_bytes(&rig.peer, bytes, places[i]);
        ASSERT_ERROR(&rig.peer, ERROR_INVALID_ARGUMENT, "damaged");
    }
    import_bytes(&rig.peer, "{\"src\": {}}\n", 12);
    ASSERT_ERROR(&rig.peer, ERROR_INVALID_ARGUMENT, "not a weft bundle");
    bytes[8]++;
    import_bytes(&rig.peer, bytes, size);
    ASSERT_ERROR(&rig.peer, ERROR_INVALID_ARGUMENT, "format 2, which is newer");
    cr_assert_eq(rig_stat(&rig, "entries"), 0);
    rig_stop(&rig);

    rig_resume(&rig, FLAGS("--cache-size", "1M"));
    compile_n(&rig.peer, 1000);
    import_file(&rig.peer, scratch_path("bundle"));
    ASSERT_ERROR(&rig.peer, ERROR_IO, "raise --cache-size");
    cr_assert(rig_stat(&rig, "entries") == 1 && compile_n(&rig.peer, 1000));
    rig_stop(&rig);
}

Test(bundles, an_import_makes_room_in_a_full_cache) {
    const char *bundle = make_bundle(ENTRIES, NULL);
    Rig rig = rig_start("a", FLAGS("--cache-size", "2M"));
    compile_range(&rig.peer, 1000, 1300, NULL);
    import_file(&rig.peer, bundle);
    cr_assert_eq(rig.peer.error.code, ERROR_NONE, "%s", rig.peer.error.message);
    cr_assert_eq(compile_range(&rig.peer, 1, ENTRIES, prints), ENTRIES);
    rig_stop(&rig);
}

Test(bundles, a_base_lies_beneath_the_cache_and_may_be_shared_or_overwritten) {
    const char *bundle = make_bundle(ENTRIES, NULL);
    setenv("STAND_IN_MAJOR", "13", 1);
    Rig rig = rig_start("a", FLAGS("--base", bundle)), other = rig_start("b", FLAGS("--base", bundle));
    cr_assert_eq(compile_range(&rig.peer, 1, ENTRIES, prints), ENTRIES);
    cr_assert_eq(compile_range(&other.peer, 1, ENTRIES, prints), ENTRIES);
    peer_ok(&rig.peer, "{'method':'bind','key':'%s'}", peer_text(&rig.peer, "key"));
    cr_assert_not(compile_n(&rig.peer, 1000));
    cr_assert(rig_stat(&rig, "entries") == 1 && rig_stat(&rig, "base_entries") == ENTRIES);
    cr_assert_eq(json_array_size(json_object_get(peer_ok(&rig.peer, "{'method':'cache_list'}"), "entries")),
                 ENTRIES + 1);
    cr_assert_eq(truncate(bundle, 10), 0);
    cr_assert(compile_range(&rig.peer, 1, 5, NULL) == 0 && rig_logged(&rig, "base bundle is damaged") == 1);
    rig_stop(&rig);
    rig_stop(&other);
    service_spawn(&rig.service, FLAGS("--base", bundle));
    cr_assert(service_wait(&rig.service) == 1 && rig_logged(&rig, "not a weft bundle") == 1);
}

Test(bundles, those_of_an_older_generator_open_whole_but_are_served_only_on_request) {
    const char *bundle = make_bundle(3, OLDER_WEFTD);
    lose_compiler();
    Rig rig = rig_start("a", NO_FLAGS);
    import_file(&rig.peer, bundle);
    cr_assert_eq(peer_number(&rig.peer, "other_generator"), 3);
    const json_t *entry = json_array_get(
        json_object_get(peer_ok(&rig.peer, "{'method':'cache_list','requests':true}"), "entries"), 2);
    cr_assert(json_is_false(json_object_get(entry, "current")) &&
              json_is_object(json_object_get(entry, "request")));
    peer_call(&rig.peer, COMPILE_N, 1, 1);
    ASSERT_ERROR(&rig.peer, ERROR_NO_COMPILER, "(generator an-older-one)");
    ASSERT_ERROR(&rig.peer, ERROR_NO_COMPILER, "--any-generator");
    rig_stop(&rig);
    rig_resume(&rig, FLAGS("--any-generator"));
    cr_assert_eq(compile_range(&rig.peer, 1, 3, prints), 3);
    cr_assert_str_eq(peer_text(&rig.peer, "generator"), "an-older-one");
    rig_stop(&rig);
    stand_in_use();
    rig_resume(&rig, FLAGS("--any-generator"));
    cr_assert_eq(compile_range(&rig.peer, 1, 3, NULL), 0);
    rig_stop(&rig);
}
