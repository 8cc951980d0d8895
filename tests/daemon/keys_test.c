// An entry is served only where everything that changes the code matches.
#include "tests/daemon/kit.h"

#include <elf.h>

#define COMPILE_FOR "{'method':'compile','target':'%s','request':" TRANSPOSE "}"

Test(keys, real_hiprtc_gives_each_target_id_its_own_key_and_flags) {
    static const struct {
        const char *id;
        unsigned machine, xnack; // fields of e_flags: 1 is any, 2 off, 3 on
    } TARGETS[] = {{"gfx906", 0x2F, 1},
                   {"gfx908", 0x30, 1},
                   {"gfx90a:xnack+", 0x3F, 3},
                   {"gfx90a:xnack-", 0x3F, 2},
                   {"gfx90a", 0x3F, 1}};
    Rig rig = rig_start("a", NO_FLAGS);
    for (int round = 0; round < 2; round++)
        for (int i = 0; i < 5; i++) {
            peer_ok(&rig.peer, COMPILE_FOR, TARGETS[i].id);
            const Elf64_Ehdr *header = rig.peer.reply.data;
            cr_assert_eq(peer_number(&rig.peer, "cached"), round);
            cr_assert(header->e_machine == EM_AMDGPU && (header->e_flags & 0xFF) == TARGETS[i].machine);
            cr_assert_eq(header->e_flags >> 8 & 3, TARGETS[i].xnack, "%s", TARGETS[i].id);
        }
    cr_assert_eq(rig_stat(&rig, "entries"), 5);
    peer_ok(&rig.peer, COMPILE_FOR, "gfx90a:sramecc+:xnack-");
    peer_ok(&rig.peer, COMPILE_FOR, "gfx90a:xnack-:sramecc+");
    cr_assert(peer_number(&rig.peer, "cached"));
    peer_call(&rig.peer, COMPILE_FOR, "gfx9999");
    ASSERT_ERROR(&rig.peer, ERROR_UNKNOWN_TARGET, "does not know");
    cr_assert_eq(rig_stat(&rig, "worker_failures"), 0);
    rig_stop(&rig);
}

#define CARD "gfx90a:sramecc+:xnack-"

static const char *served_target(Rig *rig, const char *target) {
    peer_call(&rig->peer,
              "{'method':'compile','cache_only':true,'device':'d','target':'%s','request':" TRANSPOSE "}",
              target);
    return rig->peer.error.code ? "none" : peer_text(&rig->peer, "target");
}

static void warm(Rig *rig, const char *target) {
    peer_ok(&rig->peer, "{'method':'prefetch','wait':true,'target':'%s','request':" TRANSPOSE "}", target);
    cr_assert_not(peer_number(&rig->peer, "cached"));
}

Test(keys, code_for_any_setting_of_a_feature_serves_every_card_and_the_closest_wins) {
    Rig rig = rig_start("a", NO_FLAGS);
    warm(&rig, "gfx90a:xnack+");
    cr_assert_str_eq(served_target(&rig, CARD), "none");
    cr_assert_str_eq(served_target(&rig, "gfx90a"), "none");
    static const char *const EVER_CLOSER[] = {"gfx90a", "gfx90a:xnack-", CARD};
    for (int i = 0; i < 3; i++) {
        warm(&rig, EVER_CLOSER[i]);
        cr_assert_str_eq(served_target(&rig, CARD), EVER_CLOSER[i]);
        cr_assert_str_eq(served_target(&rig, "gfx90a:sramecc-:xnack+"), "gfx90a:xnack+");
        cr_assert_str_eq(served_target(&rig, "gfx908:xnack-"), "none");
    }
    rig_stop(&rig);
}

Test(keys, a_bundle_for_the_processor_serves_a_card_its_tuned_plan_with_no_compiler) {
    Rig builder = rig_start("a", NO_FLAGS);
    peer_ok(&builder.peer, "{'method':'record_plan','device':'d','plan':'plain','target':'" CARD
                           "','request':" TRANSPOSE "}");
    warm(&builder, "gfx90a");
    peer_ok(&builder.peer, "{'method':'export_begin','targets':['" CARD "']}");
    read_bundle(&builder.peer, scratch_path("bundle"));
    rig_stop(&builder);
    setenv("WEFT_HIPRTC", scratch_path("no-such-library.so"), 1);
    Rig node = rig_start("b", FLAGS("--base", scratch_path("bundle")));
    cr_assert(strcmp(served_target(&node, CARD), "gfx90a") == 0 && peer_number(&node.peer, "tuned"));
    cr_assert(strcmp(served_target(&node, "gfx90a:xnack+"), "gfx90a") == 0 &&
              !peer_number(&node.peer, "tuned"));
    rig_stop(&node);
}

Test(keys, another_rocm_gets_its_own_entry_and_an_old_runtime_is_told_why_not) {
    const char *prefix = getenv("WEFT_TEST_ROCM6");
    if (!prefix || !*prefix)
        SKIP("WEFT_TEST_ROCM6 does not name a ROCm 6");
    Rig rig = rig_start("a", NO_FLAGS);
    peer_ok(&rig.peer, COMPILE_FOR, "gfx90a");
    rig_stop(&rig);
    setenv("WEFT_HIPRTC", text_of("%s/lib/libhiprtc.so.6", prefix), 1);
    rig_resume(&rig, NO_FLAGS);
    peer_ok(&rig.peer,
            "{'method':'compile','target':'gfx90a','runtime':'6.3.42134','request':" TRANSPOSE "}");
    cr_assert_not(peer_number(&rig.peer, "cached"));
    peer_call(&rig.peer, "{'method':'compile','target':'gfx90a','runtime':'5.2','request':" TRANSPOSE "}");
    ASSERT_ERROR(&rig.peer, ERROR_NO_COMPILER, "runtime 5.2 cannot load");
    rig_stop(&rig);
}

static bool is_cached_with(Rig *rig, const char *variable, const char *value) {
    rig_stop(rig);
    setenv(variable, value, 1);
    rig_resume(rig, NO_FLAGS);
    unsetenv(variable);
    return compile_n(&rig->peer, 9);
}

Test(keys, another_compiler_setting_or_generator_never_gets_the_old_entry) {
    Rig rig = rig_start("a", NO_FLAGS);
    compile_n(&rig.peer, 9);
    cr_assert_not(is_cached_with(&rig, "STAND_IN_MAJOR", "13"));
    cr_assert_not(is_cached_with(&rig, "NVRTC_APPEND_FLAGS", "-G"));
    cr_assert(is_cached_with(&rig, "UNRELATED", "1"));
    rig.service.program = OLDER_WEFTD;
    cr_assert_not(is_cached_with(&rig, "UNRELATED", "1"));
    cr_assert_eq(rig_stat(&rig, "entries"), 4);
    rig_stop(&rig);
}

Test(keys, with_no_compiler_any_entry_that_the_client_can_load_is_served) {
    Rig rig = rig_start("a", NO_FLAGS);
    compile_n(&rig.peer, 9);
    uint64_t of_version_12 = kernel_print(&rig.peer);
    is_cached_with(&rig, "STAND_IN_MAJOR", "13");
    rig_stop(&rig);
    lose_compiler();
    rig_resume(&rig, NO_FLAGS);
    peer_ok(&rig.peer, "{'method':'compile','runtime':12004," KERNEL_N "}", 9);
    cr_assert_eq(kernel_print(&rig.peer), of_version_12);
    peer_call(&rig.peer, "{'method':'compile','runtime':11008," KERNEL_N "}", 9);
    ASSERT_ERROR(&rig.peer, ERROR_NO_COMPILER, "the client's is 11.8");
    peer_call(&rig.peer, "{'method':'compile','target':'sm_80','request':" REQUEST_N "}", 9);
    ASSERT_ERROR(&rig.peer, ERROR_NO_COMPILER, "not cached for sm_80 (the cache has it only for sm_90)");
    ASSERT_ERROR(&rig.peer, ERROR_NO_COMPILER, "no-such-library.so");
    const json_t *nvidia =
        json_array_get(json_object_get(peer_ok(&rig.peer, "{'method':'compilers'}"), "compilers"), 2);
    cr_assert(json_is_false(json_object_get(nvidia, "ok")) && json_object_get(nvidia, "error"));
    rig_stop(&rig);
}

Test(keys, a_compiler_that_is_installed_later_is_found) {
    stand_in_use();
    const char *real = text_of("%s", getenv("WEFT_NVRTC"));
    lose_compiler();
    Rig rig = rig_start("a", NO_FLAGS);
    peer_call(&rig.peer, COMPILE_N, 1, 1);
    cr_assert_eq(rig.peer.error.code, ERROR_NO_COMPILER);
    cr_assert_eq(symlink(real, text_of("%s", getenv("WEFT_NVRTC"))), 0);
    cr_assert_not(compile_n(&rig.peer, 1));
    rig_stop(&rig);
}

Test(keys, plan_and_plan_for_are_part_of_the_key) {
    static const char *const FIELDS[] = {"", "'plan':'plain',", "'plan_for':'gfx90a',",
                                         "'plan_for':'gfx1100',"};
    Rig rig = rig_start("a", NO_FLAGS);
    for (int round = 0; round < 2; round++)
        for (int i = 0; i < 4; i++) {
            const json_t *reply = peer_ok(
                &rig.peer, "{'method':'compile',%s'target':'sm_90','request':" TRANSPOSE "}", FIELDS[i]);
            const json_t *schedule = json_object_get(reply, "schedule");
            cr_assert_eq(peer_number(&rig.peer, "cached"), round);
            cr_assert_eq(strcmp(json_string_value(json_object_get(schedule, "kind")), "direct") == 0 &&
                             json_integer_value(json_object_get(schedule, "widest_store")) == 2,
                         i == 1);
        }
    rig_stop(&rig);
}
