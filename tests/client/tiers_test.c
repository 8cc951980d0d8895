// Which launches get hot, and tiers from a real daemon on the host target.
#include "client/tiers/tiers.h"
#include "tests/client/fixture.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(tiers, FIXTURE);

#define HEADS                                                                                               \
    JSON({                                                                                                  \
        "vars" :                                                                                            \
            {"T" : {"max" : 1000000000}, "D" : {"max" : 999, "multiple" : 3}, "gain" : {"type" : "float"}}, \
        "src" : {"dtype" : "f32", "shape" : [ "T", "D" ]},                                                  \
        "scale" : "gain"                                                                                    \
    })

static alignas(64) char memory[128];

typedef struct {
    weft_layout *layout;
    Heat heat;
    Scope hot;
} Watch;

static Watch *watch_heads(void) {
    static Watch watch;
    weft_error error;
    ASSERT_OK(weft_layout_parse(HEADS, &watch.layout, &error), error);
    return &watch;
}

static bool is_hot_after(Watch *watch, int64_t tokens, unsigned blocks, int skew) {
    const weft_buffer buffers[] = {{memory + skew, 0}, {memory + 16, 0}};
    const weft_value values[] = {{.i = tokens}, {.i = 96}, {.f = (double)tokens + blocks}};
    Sighting launch = {watch->layout, buffers, values, blocks, false};
    bool is_hot = heat_add(&watch->heat, &launch, &watch->hot);
    if (is_hot)
        heat_cool(&watch->heat, &launch, &watch->hot);
    return is_hot;
}

static void expect_hot_request(const Watch *watch, const char *words) {
    Error error;
    char *json;
    cr_assert(scope_request(&watch->hot, watch->layout, HEADS, &json, &error), "%s", error.message);
    cr_expect_not_null(strstr(json, words), "%s", json);
    free(json);
}

Test(tiers, a_large_launch_is_hot_sooner_and_its_request_states_its_values_and_skews) {
    Watch *watch = watch_heads();
    int large = 1, small = 1;
    while (!is_hot_after(watch, 7, 1, 0))
        small++;
    while (!is_hot_after(watch, 4096, 100000, 36))
        large++;
    cr_expect_eq(small, 256);
    cr_expect_eq(large, 8);
    expect_hot_request(watch, "\"T\":{\"min\":4096,\"max\":4096,");
    expect_hot_request(watch, "\"gain\":{\"type\":\"float\"}");
    expect_hot_request(watch, "\"skew\":{\"src\":36}");
}

Test(tiers, a_value_that_keeps_moving_gets_one_tier_for_its_range) {
    Watch *watch = watch_heads();
    for (int launches = 0; !is_hot_after(watch, 8 + launches / 80 * 8, 1, 0); launches++)
        cr_assert_lt(launches, 2000);
    cr_expect_not(watch->hot.is_exact);
    expect_hot_request(watch, "\"T\":{\"min\":0,\"max\":4096,\"multiple\":8}");
    expect_hot_request(watch, "\"D\":{\"min\":96,\"max\":96,\"multiple\":3}");
    const weft_buffer buffers[] = {{memory + 4, 0}, {memory, 0}};
    const int64_t TRIED[][3] = {{4096, 96, true}, {4104, 96, false}, {12, 96, false}, {16, 99, false}};
    for (int i = 0; i < 4; i++)
        cr_expect_eq(scope_holds(&watch->hot, watch->layout, buffers,
                                 (weft_value[]){{.i = TRIED[i][0]}, {.i = TRIED[i][1]}, {.f = 1}}),
                     TRIED[i][2]);
}

Test(tiers, endless_hot_values_ask_for_few_tiers) {
    Watch *watch = watch_heads();
    int wishes = 0;
    for (int launch = 0; launch < 200000; launch++)
        wishes += is_hot_after(watch, launch / 1000, 1, 0) && watch->hot.is_exact;
    cr_expect(wishes > 0 && wishes <= 8, "%d", wishes);
}

Test(tiers, come_in_the_background_only_when_asked_for) {
    weft_error error;
    weft_kernel *plain = fixture_compile(TRANSPOSE), *tiered;
    weft_options options = fixture_on_host();
    options.flags |= WEFT_TIERS;
    ASSERT_OK(weft_compile(TRANSPOSE, &options, &tiered, &error), error);
    for (int i = 0; i < 300; i++)
        cr_assert(fixture_transposes(plain, 0, 9, NULL) && fixture_transposes(tiered, 0, 9, NULL));
    weft_wait_for_tiers();
    cr_expect_eq(weft_kernel_tier_count(plain), 0);
    cr_expect_eq(weft_kernel_tier_count(tiered), 1);
    cr_expect_eq(fixture_count("compiles"), 2);
    cr_expect(fixture_transposes(tiered, 0, 9, NULL) && fixture_transposes(tiered, 0, 10, NULL));

    // With no daemon the general code goes on serving, and the kernel may be freed with a wish open.
    fixture_expect("weft stop", 0, "stopped");
    tiered->options.flags |= WEFT_NO_AUTOSTART;
    for (int i = 0; i < 600; i++)
        cr_assert(fixture_transposes(tiered, 0, 3, NULL));
    cr_expect_eq(weft_kernel_tier_count(tiered), 1);
    weft_kernel_free(tiered);
    weft_kernel_free(plain);
}

Test(tiers, one_that_is_made_on_request_serves_its_own_launches_alone) {
    weft_error error;
    weft_kernel *kernel = fixture_compile(TRANSPOSE);
    const weft_buffer skewed[] = {{memory + 4, 0}, {memory, 0}}, aligned[] = {{memory, 0}, {memory, 0}};
    const weft_value nine = {.i = 9}, ten = {.i = 10}, too_many = {.i = 101};
    fixture_assert_error(weft_kernel_specialize(kernel, NULL, 0, &too_many, 1, &error), &error,
                         WEFT_INVALID_REQUEST, "vars.rows", "101");
    for (int i = 0; i < 2; i++)
        ASSERT_OK(weft_kernel_specialize(kernel, skewed, 2, &nine, 1, &error), error);
    cr_expect_eq(weft_kernel_tier_count(kernel), 1);
    const Tiers *tiers = kernel->first->tiers;
    cr_expect_not_null(tiers_find(tiers, skewed, &nine));
    cr_expect_null(tiers_find(tiers, aligned, &nine));
    cr_expect_null(tiers_find(tiers, skewed, &ten));
    weft_kernel_free(kernel);
}

#define FILL JSON({"vars" : {"n" : {"max" : 64}}, "dst" : {"dtype" : "u8", "shape" : ["n"]}, "value" : 1})

static pid_t paused_daemon;

static void resume_daemon(int number) {
    (void)number;
    kill(paused_daemon, SIGCONT);
}

Test(tiers, freeing_a_kernel_does_not_wait_for_the_daemon) {
    weft_error error;
    weft_kernel *kernel;
    weft_options options = fixture_on_host();
    options.flags |= WEFT_TIERS;
    options.timeout_ms = -1;
    ASSERT_OK(weft_compile(FILL, &options, &kernel, &error), error);
    kill(paused_daemon = fixture_daemon(), SIGSTOP);
    for (int i = 0; i < 256; i++)
        ASSERT_OK(weft_launch(kernel, &(weft_buffer){memory, 64}, 1, &(weft_value){9}, 1, NULL, 0, &error),
                  error);
    cr_assert_eq(((const Tiers *)kernel->first->tiers)->wish_state, WISH_MADE);
    poll(NULL, 0, 100); // for the thread to take it up
    signal(SIGALRM, resume_daemon);
    alarm(20);
    weft_kernel_free(kernel);
    cr_expect_gt(alarm(0), 0, "it waited");
    resume_daemon(0);
}

static void *specialize_for_nine(void *kernel) {
    return weft_kernel_specialize(kernel, NULL, 0, &(weft_value){9}, 1, NULL) == WEFT_OK ? kernel : NULL;
}

Test(tiers, threads_that_ask_for_one_at_once_share_it) {
    enum { THREADS = MOST_TIERS + 2 };
    weft_kernel *kernel = fixture_compile(FILL);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, specialize_for_nine, kernel), 0);
    for (int i = 0; i < THREADS; i++) {
        void *result;
        cr_expect(pthread_join(threads[i], &result) == 0 && result);
    }
    cr_expect_eq(weft_kernel_tier_count(kernel), 1);
    weft_kernel_free(kernel);
}

Test(tiers, a_permutation_with_a_beta_gets_them_for_a_beta_of_0_too) {
    weft_error error;
    weft_kernel *kernel;
    weft_options options = fixture_on_host();
    weft_tensor a = {"f32", 1, .extents = (int64_t[]){4}};
    ASSERT_OK(weft_compile_permute(&a, &a, WEFT_WITH_BETA, &options, &kernel, &error), error);
    const weft_buffer skewed[] = {{memory + 4, 0}, {memory + 64, 0}};
    ASSERT_OK(weft_kernel_specialize(kernel, skewed, 2, (weft_value[]){{.f = 1}, {.f = 0}}, 2, &error),
              error);
    cr_expect(weft_kernel_tier_count(kernel->permute.without_beta) == 1 &&
              weft_kernel_tier_count(kernel) == 2);
    weft_kernel_free(kernel);
}

Test(tiers, the_code_of_their_thread_outlives_a_dlclose) {
    static const char PLUG_IN[] = BUILD_DIR "/tests/libplug_in.so";
    void *plug_in = dlopen(PLUG_IN, RTLD_NOW);
    cr_assert_not_null(plug_in, "%s", dlerror());
    bool (*use_tiers)(const char *) = (bool (*)(const char *))dlsym(plug_in, "use_tiers");
    cr_assert(use_tiers(FILL) && dlclose(plug_in) == 0);
    cr_expect_not_null(dlopen(PLUG_IN, RTLD_NOW | RTLD_NOLOAD));
}
