// Stands in for the kernel driver: /dev/kfd, its topology in /sys, and the little that ROCr asks of libdrm.
// One sparse file in memory is all of the device's memory, so the runtime's own calls of mmap need no help.
#undef _FORTIFY_SOURCE // which would define `open` itself
#include "tests/simulator/device/machine.h"
#include "tests/simulator/device/queue.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/kfd_ioctl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

enum { GPU_ID = 4242, PAGE = 4096, EVENTS = 4096, MEBI = 1 << 20 };

// Offsets in the file. Allocations follow these.
enum { EVENT_PAGES = MEBI, DOORBELL_PAGES = 2 * MEBI, FIRST_ALLOCATION = 4 * MEBI };

static int kfd = -1;

// Copies are then kernels, and each buffer is an allocation of the driver's.
__attribute__((constructor)) static void configure_rocr(void) {
    setenv("HSA_ENABLE_SDMA", "0", true);
    setenv("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1", true);
}

static const char *redirect(const char *path, char room[static PATH_MAX]) {
    const char *rest = path;
    if (!take_prefix(&rest, "/sys/devices/virtual/kfd/kfd/topology"))
        return path;
    snprintf(room, PATH_MAX, "%s/%s%s", TOPOLOGIES, machine.processor, rest);
    return room;
}

SIMULATOR_EXPORT FILE *fopen(const char *path, const char *mode) {
    return REAL(fopen)(redirect(path, (char[PATH_MAX]){0}), mode);
}

SIMULATOR_EXPORT DIR *opendir(const char *path) {
    return REAL(opendir)(redirect(path, (char[PATH_MAX]){0}));
}

static int open_device(void) {
    const char *chosen = getenv("WEFT_SIMULATE");
    machine.is_cdna4 = chosen && strcmp(chosen, "gfx950") == 0;
    machine.processor = machine.is_cdna4 ? "gfx950" : "gfx942";
    if (chosen && strcmp(chosen, machine.processor) != 0)
        fault("WEFT_SIMULATE is %s, but only gfx942 and gfx950 are simulated", chosen);
    kfd = memfd_create("kfd", MFD_CLOEXEC);
    if (kfd < 0 || ftruncate(kfd, (off_t)1 << 46) != 0)
        fault("cannot make the device's memory: %m");
    return kfd;
}

SIMULATOR_EXPORT int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    if (strcmp(path, "/dev/kfd") == 0)
        return open_device();
    return kfd >= 0 && take_prefix(&path, "/dev/dri/renderD") ? dup(kfd) : REAL(open)(path, flags, mode);
}

// ---- libdrm ----

#define STAND_IN(signature)     \
    SIMULATOR_EXPORT signature; \
    signature

STAND_IN(int drmOpenRender(int minor)) {
    (void)minor;
    return dup(kfd);
}

STAND_IN(int amdgpu_device_initialize(int fd, uint32_t *major, uint32_t *minor, void **device)) {
    (void)fd;
    *major = 3, *minor = 57, *device = &kfd;
    return 0;
}

STAND_IN(int amdgpu_device_deinitialize(void *device)) {
    (void)device;
    return 0;
}

STAND_IN(int amdgpu_device_get_fd(void *device)) {
    (void)device;
    return dup(kfd);
}

STAND_IN(const char *amdgpu_get_marketing_name(void *device)) {
    (void)device;
    return "Simulated AMD GPU";
}

STAND_IN(int amdgpu_query_gpu_info(void *device, uint32_t *info)) {
    enum { FAMILY = 3, COUNTER_KHZ = 26, WORDS = 100, FAMILY_AI = 141 }; // of struct amdgpu_gpu_info
    (void)device;
    memset(info, 0, WORDS * sizeof *info);
    info[FAMILY] = FAMILY_AI;
    info[COUNTER_KHZ] = 1000000 / TICK_NS;
    return 0;
}

// ---- ROCr ----

// The driver sees only whole pages. This tells where in them a buffer ends.
STAND_IN(int hsa_amd_memory_pool_allocate(uint64_t pool, size_t size, uint32_t flags, void **memory)) {
    void *rocr = dlopen("libhsa-runtime64.so.1", RTLD_LAZY | RTLD_NOLOAD);
    __typeof__(&hsa_amd_memory_pool_allocate) real = dlsym(rocr, "hsa_amd_memory_pool_allocate");
    int status = real(pool, size, flags, memory);
    if (status == 0)
        simulator_narrow(*memory, size);
    return status;
}

// ---- /dev/kfd ----

typedef struct {
    uint64_t address, offset, size; // the offset is 0 for the program's own memory
} Allocation;

static void allocate(struct kfd_ioctl_alloc_memory_of_gpu_args *call) {
    static _Atomic uint64_t next = FIRST_ALLOCATION;
    Allocation *allocation = calloc(1, sizeof *allocation);
    *allocation = (Allocation){.address = call->va_addr, .size = call->size};
    void *host = (void *)call->mmap_offset;
    if (!(call->flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR)) {
        call->mmap_offset = allocation->offset = atomic_fetch_add(&next, (call->size / PAGE + 1) * PAGE);
        host = mmap((void *)call->va_addr, call->size, PROT_READ | PROT_WRITE,
                    MAP_SHARED | (call->va_addr ? MAP_FIXED : 0), kfd, (off_t)allocation->offset);
        if (host == MAP_FAILED)
            fault("cannot map %llu bytes: %m", call->size);
    }
    memory_map(call->va_addr, call->size, host);
    call->handle = (uintptr_t)allocation;
}

static void release(const struct kfd_ioctl_free_memory_of_gpu_args *call) {
    Allocation *allocation = (Allocation *)call->handle;
    memory_unmap(allocation->address);
    if (allocation->offset)
        fallocate(kfd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)allocation->offset,
                  (off_t)allocation->size);
    free(allocation);
}

static void describe_apertures(struct kfd_ioctl_get_process_apertures_new_args *call) {
    struct kfd_process_device_apertures *first = (void *)call->kfd_process_device_apertures_ptr;
    call->num_of_nodes = 1;
    if (first)
        *first = (struct kfd_process_device_apertures){.lds_base = 1ULL << 48,
                                                       .lds_limit = (1ULL << 48) + UINT32_MAX,
                                                       .scratch_base = 2ULL << 48,
                                                       .scratch_limit = (2ULL << 48) + UINT32_MAX,
                                                       .gpuvm_base = 0x10000,
                                                       .gpuvm_limit = (1ULL << 47) - 1,
                                                       .gpu_id = GPU_ID};
}

static void create_event(struct kfd_ioctl_create_event_args *call) {
    static _Atomic unsigned count;
    call->event_id = call->event_slot_index = call->event_trigger_data = 1 + count++ % (EVENTS - 1);
    call->event_page_offset = EVENT_PAGES;
}

// After a timeout ROCr looks at its signals again, so events need no state.
static void wait_for_events(struct kfd_ioctl_wait_events_args *call) {
    if (call->timeout)
        queue_await_progress();
    call->wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
}

static void read_clocks(struct kfd_ioctl_get_clock_counters_args *call) {
    call->cpu_clock_counter = call->system_clock_counter = nanoseconds();
    call->gpu_clock_counter = call->cpu_clock_counter / TICK_NS;
    call->system_clock_freq = 1000000000;
}

static void create_queue(struct kfd_ioctl_create_queue_args *call) {
    if (call->queue_type != KFD_IOC_QUEUE_TYPE_COMPUTE_AQL)
        fault("a queue for a copy engine, which is not simulated");
    call->queue_id = queue_create(call->ring_base_address, call->ring_size, call->read_pointer_address,
                                  call->write_pointer_address);
    call->doorbell_offset = DOORBELL_PAGES + 8 * call->queue_id;
}

// Calls that only set something up have nothing to do. Newer kernels have longer arguments for some, so
// a call is known by its number alone.
static void answer(unsigned number, void *call) {
#define ARGUMENTS(name) ((struct kfd_ioctl_##name##_args *)call)
#define CALL(name) _IOC_NR(AMDKFD_IOC_##name)
    switch (number) {
    case CALL(GET_VERSION): *ARGUMENTS(get_version) = (struct kfd_ioctl_get_version_args){1, 14}; break;
    case CALL(GET_PROCESS_APERTURES_NEW): describe_apertures(call); break;
    case CALL(ALLOC_MEMORY_OF_GPU): allocate(call); break;
    case CALL(FREE_MEMORY_OF_GPU): release(call); break;
    case CALL(MAP_MEMORY_TO_GPU):
    case CALL(UNMAP_MEMORY_FROM_GPU): // whose arguments are alike
        ARGUMENTS(map_memory_to_gpu)->n_success = ARGUMENTS(map_memory_to_gpu)->n_devices;
        break;
    case CALL(AVAILABLE_MEMORY): ARGUMENTS(get_available_memory)->available = 8ULL << 30; break;
    case CALL(SET_XNACK_MODE): ARGUMENTS(set_xnack_mode)->xnack_enabled = 0; break;
    case CALL(CREATE_EVENT): create_event(call); break;
    case CALL(WAIT_EVENTS): wait_for_events(call); break;
    case CALL(GET_CLOCK_COUNTERS): read_clocks(call); break;
    case CALL(CREATE_QUEUE): create_queue(call); break;
    case CALL(DESTROY_QUEUE): queue_destroy(ARGUMENTS(destroy_queue)->queue_id); break;
    default: break;
    }
}

SIMULATOR_EXPORT int ioctl(int fd, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *call = va_arg(rest, void *);
    va_end(rest);
    if (kfd < 0 || fd != kfd)
        return REAL(ioctl)(fd, request, call);
    answer(_IOC_NR(request), call);
    return 0;
}
