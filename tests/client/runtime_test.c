// The calls that libweft makes of HIP and of the CUDA driver, against stand-ins with two different devices.
#include "tests/client/fixture.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(hip, FIXTURE);
TestSuite(cuda, FIXTURE);

// Asserts the calls since the last time.
static void assert_calls(const char *expected) {
    const char *calls = file_read("calls", NULL);
    cr_assert_str_eq(calls, expected, "the calls were:\n%s", calls);
    unlink("calls");
}

static weft_kernel *compile_for(const char *target, int device) {
    weft_options options = WEFT_OPTIONS_INIT;
    options.target = target;
    options.device = device;
    weft_kernel *kernel;
    weft_error error;
    ASSERT_OK(weft_compile(TRANSPOSE, &options, &kernel, &error), error);
    return kernel;
}

static void assert_refused(const char *target, int device, weft_status status, const char *words) {
    weft_options options = WEFT_OPTIONS_INIT;
    options.target = target;
    options.device = device;
    weft_kernel *kernel;
    weft_error error;
    fixture_assert_error(weft_compile(TRANSPOSE, &options, &kernel, &error), &error, status, "", words);
}

static weft_status launch(const weft_kernel *kernel, void *stream, weft_error *error) {
    static int32_t src[40], dst[40];
    return weft_launch(kernel, (weft_buffer[]){{src, sizeof src}, {dst, sizeof dst}}, 2, &(weft_value){1}, 1,
                       stream, 0, error);
}

#define FUNCTION(library, name, ...) ((int (*)(__VA_ARGS__))dlsym(library, name))

Test(hip, each_device_gets_its_own_code_and_module) {
    void *hip = dlopen(fixture_use_stand_in("rocm5", "gfx90a"), RTLD_NOW), *stream;
    weft_kernel *kernel = compile_for(NULL, WEFT_CURRENT_DEVICE);
    cr_assert_str_eq(weft_kernel_about(kernel)->target, "gfx90a:sramecc+:xnack-");
    cr_assert_eq(FUNCTION(hip, "hipStreamCreateWithFlags", void **, unsigned)(&stream, 1), 0);
    cr_assert(fixture_transposes(kernel, WEFT_CURRENT_DEVICE, 77, stream));
    assert_calls(
        "properties of 0, as in the header\nload on 0\nfunction on 0\nlaunch of 0 on 0, own stream\n");

    weft_error error;
    FUNCTION(hip, "hipSetDevice", int)(1);
    fixture_assert_error(launch(kernel, NULL, &error), &error, WEFT_INVALID_ARGUMENT, "",
                         "not loaded on device 1");
    FUNCTION(hip, "hipSetDevice", int)(0);
    assert_calls("set device 1\nset device 0\n");

    ASSERT_OK(weft_kernel_load(kernel, 1, &error), error);
    assert_calls("properties of 1, as in the header\nset device 1\nload on 1\nfunction on 1\nset device 0\n");
    ASSERT_OK(weft_kernel_load(kernel, 1, &error), error);
    assert_calls("properties of 1, as in the header\n");
    fixture_assert_error(weft_kernel_load(kernel, 2, &error), &error, WEFT_NO_DEVICE, "", "HIP sees 2");

    cr_assert(fixture_transposes(kernel, 1, 78, NULL));
    assert_calls("set device 1\nlaunch of 1 on 1, default stream\nset device 0\n");
    FUNCTION(hip, "hipSetDevice", int)(1);
    cr_assert(fixture_transposes(kernel, WEFT_CURRENT_DEVICE, 79, NULL));
    fixture_assert_error(launch(kernel, stream, &error), &error, WEFT_DEVICE, "", "hipModuleLaunchKernel");
    assert_calls(
        "set device 1\nlaunch of 1 on 1, default stream\nlaunch of 1 on 1, own stream\nerror cleared\n");

    weft_kernel_free(kernel);
    assert_calls("unload of 1 on 1\nset device 0\nunload of 0 on 0\nset device 1\n");
    FUNCTION(hip, "hipStreamDestroy", void *)(stream);
}

// $ROCM_PATH names the other stand-in, whose properties have the other layout.
Test(hip, the_copy_that_the_process_has_loaded_comes_first) {
    cr_assert(dlopen(fixture_use_stand_in("rocm7", "gfx90a"), RTLD_NOW | RTLD_LOCAL));
    setenv("ROCM_PATH", BUILD_DIR "/tests/stand_in/rocm5", 1);
    weft_kernel *kernel = compile_for("hip", 1);
    cr_assert_str_eq(weft_kernel_about(kernel)->target, "gfx1030");
    assert_calls("properties of 1, as in R0600\nset device 1\nload on 1\nfunction on 1\nset device 0\n");
    weft_kernel_free(kernel);
}

Test(hip, failures_are_named_and_never_fall_back_to_the_host) {
    fixture_use_stand_in("rocm5", "gfx90a");
    setenv("STAND_IN_FAULT", "init", 1);
    assert_refused(NULL, WEFT_CURRENT_DEVICE, WEFT_DEVICE, "hipGetDeviceCount: hipErrorUnknown");
    unsetenv("STAND_IN_FAULT");
    assert_refused("gfx908", 0, WEFT_DEVICE,
                   "code for gfx908 does not load on device 0: hipModuleLoadData: hipErrorInvalidImage");
}

Test(hip, a_runtime_that_would_drop_the_launch_from_a_graph_is_refused) {
    void *hip = dlopen(fixture_use_stand_in("rocm5", "gfx90a"), RTLD_NOW), *stream, *graph;
    weft_kernel *kernel = compile_for("hip", 0);
    FUNCTION(hip, "hipStreamCreateWithFlags", void **, unsigned)(&stream, 1);
    FUNCTION(hip, "hipStreamBeginCapture", void *, int)(stream, 0);
    weft_error error;
    fixture_assert_error(launch(kernel, stream, &error), &error, WEFT_DEVICE, "", "HIP 5.2 cannot capture");
    FUNCTION(hip, "hipStreamEndCapture", void *, void **)(stream, &graph);
    FUNCTION(hip, "hipGraphDestroy", void *)(graph);
    FUNCTION(hip, "hipStreamDestroy", void *)(stream);
    weft_kernel_free(kernel);
}

Test(hip, the_examples_are_right) {
    fixture_use_stand_in("rocm7", "gfx90a");
    fixture_expect("'" BUILD_DIR "/tests/stand_in/own_stream'", 0, ": 0 of 100352 elements are wrong");
    unlink("calls");
    fixture_expect("'" BUILD_DIR "/tests/stand_in/paged_kv_graph'", 0, "17 tokens: the cache is right");
    assert_calls("properties of 0, as in R0600\nload on 0\nfunction on 0\nbegin capture\nlaunch of 0 on 0, "
                 "own stream\n"
                 "end capture\nreplay\nreplay\nreplay\nreplay\nunload of 0 on 0\n");
}

// In a process of its own, as the real library keeps threads and memory for ever.
static void assert_no_amd_device(const char *weft) {
    if (access("/dev/kfd", F_OK) == 0)
        SKIP("this machine has an AMD GPU");
    fixture_write("request.json", JSON({"dst" : {"dtype" : "u8", "shape" : [1]}, "value" : 0}));
    const Shell *shell = fixture_expect(
        text_of("ASAN_OPTIONS=detect_leaks=0 '%s' bench request.json --target gfx90a", weft), 1, "");
    if (strstr(shell->err, "no HIP runtime"))
        SKIP("HIP is not installed");
    cr_assert_str_eq(shell->err,
                     "weft: hipGetDeviceCount: hipErrorNoDevice (100): HIP finds no AMD GPU; "
                     "there is no /dev/kfd: load the amdgpu driver, or give the container that device\n");
}

Test(hip, the_real_library_says_that_there_is_no_device) {
    assert_no_amd_device("weft");
}

Test(hip, so_does_that_of_rocm_6) {
    const char *prefix = getenv("WEFT_TEST_ROCM6");
    if (!prefix)
        SKIP("WEFT_TEST_ROCM6 does not name an installation of ROCm 6");
    setenv("ROCM_PATH", prefix ? prefix : "", 1);
    assert_no_amd_device("weft");
}

Test(hip, so_does_that_of_rocm_7) {
    if (access(BUILD_DIR "/rocm7/weft", X_OK) != 0)
        SKIP("this build has no ROCm 7");
    assert_no_amd_device(BUILD_DIR "/rocm7/weft");
}

Test(cuda, a_thread_with_no_context_uses_the_primary_one_and_is_left_with_none) {
    void *cuda = dlopen(fixture_use_stand_in("cuda", "sm_90"), RTLD_NOW), *current;
    unsetenv("ROCM_PATH");
    weft_kernel *kernel = compile_for(NULL, WEFT_CURRENT_DEVICE);
    cr_assert_str_eq(weft_kernel_about(kernel)->target, "sm_90");
    cr_assert(fixture_transposes(kernel, WEFT_CURRENT_DEVICE, 61, NULL));
    weft_kernel_free(kernel);
    assert_calls("1 references to 0\nload on 0\nfunction on 0\nlaunch of 0 on 0, default stream\nunload of 0 "
                 "on 0\n0 references to 0\n");
    FUNCTION(cuda, "cuCtxGetCurrent", void **)(&current);
    cr_assert_null(current);
}

Test(cuda, the_current_context_decides_the_device) {
    void *cuda = dlopen(fixture_use_stand_in("cuda", "sm_90"), RTLD_NOW), *contexts[2], *current;
    for (int i = 0; i < 2; i++)
        FUNCTION(cuda, "cuDevicePrimaryCtxRetain", void **, int)(&contexts[i], i);
    FUNCTION(cuda, "cuCtxSetCurrent", void *)(contexts[1]);
    weft_kernel *kernel = compile_for("cuda", WEFT_CURRENT_DEVICE);
    cr_assert(weft_kernel_about(kernel)->device == 1 &&
              strcmp(weft_kernel_about(kernel)->target, "sm_80") == 0);
    weft_error error;
    ASSERT_OK(weft_kernel_load(kernel, 0, &error), error);
    unlink("calls");
    cr_assert(fixture_transposes(kernel, WEFT_CURRENT_DEVICE, 5, NULL) &&
              fixture_transposes(kernel, 0, 6, NULL));
    FUNCTION(cuda, "cuCtxGetCurrent", void **)(&current);
    cr_assert_eq(current, contexts[1]);
    FUNCTION(cuda, "cuCtxSetCurrent", void *)(contexts[0]);
    cr_assert(fixture_transposes(kernel, WEFT_CURRENT_DEVICE, 7, NULL));
    weft_kernel_free(kernel);
    assert_calls("launch of 1 on 1, default stream\nlaunch of 0 on 0, default stream\nlaunch of 0 on 0, "
                 "default stream\n"
                 "unload of 0 on 0\n1 references to 0\nunload of 1 on 1\n");
}

Test(cuda, failures_are_named_and_leave_no_reference) {
    cr_assert(dlopen(fixture_use_stand_in("cuda", "sm_90"), RTLD_NOW));
    setenv("STAND_IN_FAULT", "init", 1);
    assert_refused("cuda", 0, WEFT_DEVICE, "cuInit");
    setenv("STAND_IN_FAULT", "load", 1);
    assert_refused("cuda", 2, WEFT_NO_DEVICE, "CUDA sees 2");
    assert_refused("cuda", 0, WEFT_DEVICE, "cuModuleLoadData: CUDA_ERROR_INVALID_IMAGE");
    assert_calls("1 references to 0\nload on 0\n0 references to 0\n");
}
