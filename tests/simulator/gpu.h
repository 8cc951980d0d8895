// Requests on the simulated GPU, by the way that a program takes: libweft, a daemon, hipRTC and HIP. Each
// test is a process, and so has a GPU of its own.
#ifndef WEFT_TESTS_SIMULATOR_GPU_H
#define WEFT_TESTS_SIMULATOR_GPU_H

#include "tests/client/fixture.h"
#include "tests/reference/reference.h"

#include <hip/hip_runtime_api.h>

#define ASSERT_HIP(call)                                                              \
    do {                                                                              \
        hipError_t status_ = (call);                                                  \
        cr_assert_eq(status_, hipSuccess, "%s: %s", #call, hipGetErrorName(status_)); \
    } while (0)

// Defines a test for each processor, named after it.
#define SIMULATED_TEST(suite, name)          \
    static void suite##_##name(void);        \
    Test(suite, name##_on_gfx942, FIXTURE) { \
        gpu_choose("gfx942");                \
        suite##_##name();                    \
    }                                        \
    Test(suite, name##_on_gfx950, FIXTURE) { \
        gpu_choose("gfx950");                \
        suite##_##name();                    \
    }                                        \
    static void suite##_##name(void)

// Before HIP's first call.
void gpu_choose(const char *processor);
const char *gpu_processor(void);

// A copy of `data` that starts `skew` bytes past an aligned address. A kernel may touch those bytes alone.
// The host can read and write it too.
char *gpu_buffer(const void *data, size_t bytes, size_t skew);
void gpu_free(char *buffer);

// `options` may be NULL. The caller frees the kernel.
weft_kernel *gpu_compile(const json_t *request, const weft_options *options);

// Runs the job, whose buffers are filled, with aligned and with misaligned pointers. All must end as the
// reference leaves them. It closes the job.
void gpu_check(Reference *job, uint64_t seed);

#endif
