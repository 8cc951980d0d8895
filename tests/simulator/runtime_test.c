// What libweft assumes of HIP, against HIP itself.
#include "tests/simulator/gpu.h"

#include <pthread.h>

static void *free_kernel(void *kernel) {
    weft_kernel_free(kernel);
    return (void *)(uintptr_t)hipPeekAtLastError();
}

static void *load_kernel(void *kernel) {
    return (void *)(uintptr_t)weft_compile(TRANSPOSE, NULL, kernel, NULL);
}

static void on_another_thread(void *(*work)(void *), void *argument) {
    pthread_t thread;
    void *status = &thread;
    cr_assert(pthread_create(&thread, NULL, work, argument) == 0 && pthread_join(thread, &status) == 0);
    cr_expect_null(status, "it left status %d", (int)(uintptr_t)status);
}

Test(runtime, loading_and_freeing_kernels_spoils_no_capture, FIXTURE) {
    gpu_choose("gfx942");
    weft_kernel *own, *other;
    hipStream_t stream;
    hipGraph_t graph;
    ASSERT_HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    ASSERT_HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    cr_assert_null(load_kernel(&own));
    on_another_thread(load_kernel, &other);
    on_another_thread(free_kernel, other);
    cr_expect_null(free_kernel(own));
    ASSERT_HIP(hipStreamEndCapture(stream, &graph));

    hipStreamCaptureMode mode = hipStreamCaptureModeGlobal;
    ASSERT_HIP(hipThreadExchangeStreamCaptureMode(&mode));
    cr_expect_eq(mode, hipStreamCaptureModeGlobal, "the thread's mode was left changed");
}

Test(runtime, a_refused_module_is_named_and_leaves_no_error, FIXTURE) {
    gpu_choose("gfx950");
    weft_options options = WEFT_OPTIONS_INIT;
    options.target = "gfx942";
    weft_kernel *kernel;
    weft_error error;
    fixture_assert_error(weft_compile(TRANSPOSE, &options, &kernel, &error), &error, WEFT_DEVICE, "",
                         "code for gfx942 does not load on device 0");
    ASSERT_HIP(hipPeekAtLastError());
}
