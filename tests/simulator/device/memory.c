// The buffers that the device may touch, and the cache lines that a sampled kernel has read.
#include "tests/simulator/device/machine.h"

#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { MOST_MAPPINGS = 1 << 14, LINE_BYTES = 128, DIES = 8 };

typedef struct {
    uint64_t address, size; // as allocated
    uint64_t start, end;    // the part that may be touched
    char *host;
} Mapping;

static Mapping mappings[MOST_MAPPINGS];
static int mapping_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic unsigned changes;

static Mapping *find(uint64_t address) {
    for (int i = mapping_count - 1; i >= 0; i--)
        if (address - mappings[i].address < mappings[i].size)
            return &mappings[i];
    return NULL;
}

void memory_map(uint64_t address, size_t size, void *host) {
    pthread_mutex_lock(&lock);
    if (mapping_count == MOST_MAPPINGS)
        fault("more than %d allocations", MOST_MAPPINGS);
    mappings[mapping_count++] = (Mapping){address, size, address, address + size, host};
    pthread_mutex_unlock(&lock);
}

void memory_unmap(uint64_t address) {
    pthread_mutex_lock(&lock);
    Mapping *mapping = find(address);
    if (mapping)
        *mapping = mappings[--mapping_count];
    changes++;
    pthread_mutex_unlock(&lock);
}

void simulator_narrow(const void *start, size_t size) {
    pthread_mutex_lock(&lock);
    Mapping *mapping = find((uintptr_t)start);
    if (mapping)
        mapping->start = (uintptr_t)start, mapping->end = mapping->start + size;
    changes++;
    pthread_mutex_unlock(&lock);
}

void *memory_at(uint64_t address, size_t size, unsigned grain) {
    static _Thread_local Mapping last; // the next lane most often wants the same one
    static _Thread_local unsigned last_changes;
    if (last_changes != changes || address - last.address >= last.size) {
        pthread_mutex_lock(&lock);
        const Mapping *found = find(address);
        last = found ? *found : (Mapping){0};
        last_changes = changes;
        pthread_mutex_unlock(&lock);
    }
    if (!last.size)
        fault("an access outside every buffer, at %#" PRIx64, address);
    uint64_t slack = grain - 1;
    if (address < (last.start & ~slack) || address + size > ((last.end + slack) & ~slack))
        fault("an access outside a buffer: %zu bytes at offset %" PRId64 " of %" PRIu64, size,
              (int64_t)(address - last.start), last.end - last.start);
    return last.host + (address - last.address);
}

static void *lines_read; // a tree whose keys are numbers, not pointers

static int compare_keys(const void *a, const void *b) {
    return (a > b) - (a < b);
}

static bool is_first_read(uint64_t line, uint64_t reader) {
    void *key = (void *)(line * (DIES + 1) + reader);
    return !tfind(key, &lines_read, compare_keys) && tsearch(key, &lines_read, compare_keys);
}

// Blocks go to the dies in turn, and each die has its own L2 cache.
void memory_count_read(uint64_t address, size_t size) {
    for (uint64_t line = address / LINE_BYTES; line <= (address + size - 1) / LINE_BYTES; line++)
        if (is_first_read(line, (uint64_t)machine.block % DIES)) {
            machine.counts.die_lines++;
            machine.counts.lines += is_first_read(line, DIES);
        }
}

static void keep_key(void *key) {
    (void)key;
}

void memory_forget_reads(void) {
    tdestroy(lines_read, keep_key);
    lines_read = NULL;
}
