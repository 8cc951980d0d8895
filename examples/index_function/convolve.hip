// One kernel for convolutions of any size. Each thread walks along its row of the patch matrix with a coordinate,
// so its loop only adds and compares, although the sizes are not known until it runs.
//
//     weft source patches.json --index-function > patches.h
//     hipcc -I. convolve.hip        or nvcc -I. -x cu convolve.hip        or, for the CPU, c++ -I. -x c++ convolve.hip
//     ./a.out CHANNELS HEIGHT WIDTH TAPS STRIDE PADDING
#if defined(__HIP__)
#include <hip/hip_runtime.h>
#define GPU(call) hip##call
#elif defined(__CUDACC__)
#define GPU(call) cuda##call
#else
#define __device__
#endif

#include <stdio.h>
#include <stdlib.h>

#include "patches.h"

struct Job {
    weft_src_view view;
    int patches, length;
    float *image, *weights, *result;
};

__device__ static void convolve_patch(const Job &job, int patch) {
    weft_src_coordinate at = weft_src_at(&job.view, patch, 0);
    const weft_src_step next = weft_src_step_by(&job.view, 0, 1);
    float sum = 0;
    for (int k = 0; k < job.length; k++) {
        if (at.valid) // not in the padding
            sum += job.image[at.offset] * job.weights[k];
        weft_src_move(&job.view, &at, &next);
    }
    job.result[patch] = sum;
}

#ifdef GPU
__global__ void convolve(Job job) {
    int patch = blockIdx.x * blockDim.x + threadIdx.x;
    if (patch < job.patches)
        convolve_patch(job, patch);
}

static float *allocate(int count) {
    float *memory;
    return GPU(MallocManaged)(&memory, count * sizeof(float)) ? NULL : memory;
}

static bool run(const Job &job) {
    convolve<<<(job.patches + 255) / 256, 256>>>(job);
    return !GPU(GetLastError)() && !GPU(DeviceSynchronize)();
}
#else
static float *allocate(int count) {
    return (float *)calloc(count, sizeof(float));
}

static bool run(const Job &job) {
    for (int patch = 0; patch < job.patches; patch++)
        convolve_patch(job, patch);
    return true;
}
#endif

int main(int argc, char **argv) {
    if (argc != 7)
        return fputs("usage: convolve CHANNELS HEIGHT WIDTH TAPS STRIDE PADDING, within the limits in patches.json\n", stderr), 2;
    int C = atoi(argv[1]), H = atoi(argv[2]), W = atoi(argv[3]), K = atoi(argv[4]), S = atoi(argv[5]), P = atoi(argv[6]);
    int patches = ((H + 2 * P - K) / S + 1) * ((W + 2 * P - K) / S + 1);
    // The variables go in the order of their names.
    Job job = {weft_src_prepare(C, H, K, P, S, W), patches, K * K * C, allocate(H * W * C), allocate(K * K * C), allocate(patches)};
    if (!job.image || !job.weights || !job.result)
        return fputs("Out of memory.\n", stderr), 1;
    for (int i = 0; i < H * W * C; i++)
        job.image[i] = i * 37ll % 11;
    for (int i = 0; i < job.length; i++)
        job.weights[i] = i % 5 - 2;
    if (!run(job))
        return fputs("The GPU refused the kernel.\n", stderr), 1;
    for (int i = 0; i < patches; i++)
        printf("%g\n", job.result[i]);
}
