// All that differs between AMD, NVIDIA and the host. It needs no header, which is most of a compile's time.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;

#if defined(__HIP__)
#define WEFT_AMD 1
#ifndef __HIP_DEVICE_COMPILE__
#include <hip/hip_runtime.h> // only for the launch stub that hipcc builds
#endif
#define WEFT_DEVICE static inline __attribute__((device, always_inline, unused))
// Waves on a SIMD. These leave a thread 128 registers or a few more, and asking for more would buy them with spills.
#ifdef __GFX9__
#define WEFT_WAVES(threads) ((threads) >= 512 ? 4 : (threads) > 128 ? (threads) / 128 : 1)
#else
#define WEFT_WAVES(threads) ((threads) >= 512 ? 8 : (threads) > 64 ? (threads) / 64 : 1)
#endif
#define WEFT_KERNEL(threads, min_blocks) \
    extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, threads), \
                              amdgpu_waves_per_eu(WEFT_WAVES((threads) * (min_blocks))))) void
#define WEFT_SHARED(name, bytes) __attribute__((shared, aligned(16))) u8 name[bytes]
// Around an atomic. From LLVM 21 on it is otherwise a bare instruction, which managed and pinned memory may ignore.
#if __has_extension(clang_atomic_attributes)
#define WEFT_ANY_MEMORY [[clang::atomic(fine_grained_memory, remote_memory)]]
#else
#define WEFT_ANY_MEMORY
#endif
WEFT_DEVICE i32 thread_index() { return __builtin_amdgcn_workitem_id_x(); }
WEFT_DEVICE i32 block_index() { return __builtin_amdgcn_workgroup_id_x(); }
WEFT_DEVICE void barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
WEFT_DEVICE u32 permute_bytes(u32 low, u32 high, u32 s) {
    return __builtin_amdgcn_perm(high, low, (s & 7) | (s & 0x70) << 4 | (s & 0x700) << 8 | (s & 0x7000) << 12);
}
WEFT_DEVICE void expect_aligned(const void *, int) {}

#elif defined(__CUDACC__)
#define WEFT_NVIDIA 1
#define WEFT_DEVICE static __device__ __forceinline__
#define WEFT_KERNEL(threads, min_blocks) extern "C" __global__ __launch_bounds__(threads, min_blocks) void
#define WEFT_SHARED(name, bytes) __shared__ __attribute__((aligned(16))) u8 name[bytes]
WEFT_DEVICE i32 thread_index() { return threadIdx.x; }
WEFT_DEVICE i32 block_index() { return blockIdx.x; }
WEFT_DEVICE void barrier() { __syncthreads(); }
WEFT_DEVICE u32 permute_bytes(u32 low, u32 high, u32 s) { return __byte_perm(low, high, s); }
WEFT_DEVICE void expect_aligned(const void *, int) {}
WEFT_DEVICE u32 mul_high(u32 a, u32 b) { return __umulhi(a, b); }
WEFT_DEVICE u64 mul_high(u64 a, u64 b) { return __umul64hi(a, b); }

#else // weft's host runtime supplies what is only declared here
#define WEFT_HOST 1
#define WEFT_DEVICE static inline
#define WEFT_KERNEL(threads, min_blocks) extern "C" const u32 host_most_threads = threads; extern "C" void
#define WEFT_SHARED(name, bytes) u8 (&name)[bytes] = *(u8 (*)[bytes])host_shared(__COUNTER__, bytes)
extern "C" {
__attribute__((const)) i32 thread_index(), block_index();
void barrier(int line = __builtin_LINE());
void *host_shared(int declaration, u32 bytes);
[[noreturn]] void host_fail(const char *fault);
}
WEFT_DEVICE u32 permute_bytes(u32 low, u32 high, u32 s) {
    u64 bytes = low | (u64)high << 32;
    return (u8)(bytes >> (s & 7) * 8) | (u8)(bytes >> (s >> 4 & 7) * 8) << 8 |
           (u8)(bytes >> (s >> 8 & 7) * 8) << 16 | (u32)(u8)(bytes >> (s >> 12 & 7) * 8) << 24;
}
WEFT_DEVICE void expect_aligned(const void *address, int bytes) {
    if ((u64)address % bytes) host_fail("a misaligned access");
}
#endif

#ifndef WEFT_NVIDIA
WEFT_DEVICE u32 mul_high(u32 a, u32 b) { return (u32)((u64)a * b >> 32); }
WEFT_DEVICE u64 mul_high(u64 a, u64 b) { return (u64)((unsigned __int128)a * b >> 64); }
#endif
