// The calls of gpu.h for the `host` target, where all work is done by the time it has been asked for.
#include "client/cli/gpu.h"

#include "protocol/base/integers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { GUARD_BYTES = 16 << 20 };

// A mapping is a page that holds its size, a guard, the memory, and a guard. Pages cost nothing until
// touched.
static int host_allocate(void **memory, size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t used = round_up_size(size, HOST_ALIGNMENT);
    size_t open = round_up_size(used, page), total = page + GUARD_BYTES + open + GUARD_BYTES;
    char *base = mmap(NULL, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED)
        return 1;
    if (mprotect(base, page, PROT_READ | PROT_WRITE) ||
        mprotect(base + page + GUARD_BYTES, open, PROT_READ | PROT_WRITE)) {
        munmap(base, total);
        return 1;
    }
    memcpy(base, &total, sizeof total);
    *memory = base + page + GUARD_BYTES + open - used;
    return 0;
}

static int host_free(void *memory) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), total;
    char *base = (char *)memory - (uintptr_t)memory % page - GUARD_BYTES - page;
    memcpy(&total, base, sizeof total);
    return munmap(base, total);
}

static int host_allocate_pinned(void **memory, size_t size, unsigned flags) {
    (void)flags;
    return host_allocate(memory, size);
}

static int host_copy(void *to, const void *from, size_t size, void *stream) {
    (void)stream;
    memcpy(to, from, size);
    return 0;
}

static int host_set(void *to, unsigned char byte, size_t size, void *stream) {
    (void)stream;
    memset(to, byte, size);
    return 0;
}

static int host_stream_create(void **stream, unsigned flags) {
    (void)flags;
    *stream = NULL;
    return 0;
}

static int host_stream_wait(void *stream) {
    (void)stream;
    return 0;
}

static int host_event_create(void **event, unsigned flags) {
    (void)flags;
    *event = malloc(sizeof(struct timespec));
    return !*event;
}

static int host_event_record(void *event, void *stream) {
    (void)stream;
    return clock_gettime(CLOCK_MONOTONIC, event);
}

static int host_event_elapsed(float *milliseconds, void *start, void *end) {
    const struct timespec *from = start, *to = end;
    *milliseconds =
        (float)((double)(to->tv_sec - from->tv_sec) * 1e3 + (double)(to->tv_nsec - from->tv_nsec) / 1e6);
    return 0;
}

static int host_event_destroy(void *event) {
    free(event);
    return 0;
}

const GpuCalls HOST_CALLS = {
    .allocate = host_allocate,
    .free = host_free,
    .allocate_pinned = host_allocate_pinned,
    .free_pinned = host_free,
    .upload = host_copy,
    .download = host_copy,
    .copy = host_copy,
    .set = host_set,
    .stream_create = host_stream_create,
    .stream_wait = host_stream_wait,
    .event_create = host_event_create,
    .event_record = host_event_record,
    .event_elapsed = host_event_elapsed,
    .event_destroy = host_event_destroy,
};
