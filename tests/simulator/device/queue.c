// Packets and signals are laid out as in ROCr's hsa.h, hsa_ext_amd.h and amd_hsa_signal.h.
#include "tests/simulator/device/queue.h"

#include "tests/simulator/device/machine.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum { VENDOR, INVALID, KERNEL_DISPATCH, BARRIER_AND };
enum { VENDOR_CACHE_CONTROL = 1, VENDOR_BARRIER_VALUE = 2 };
enum { MOST_QUEUES = 256, READ_INDEX_OFFSET = 128, IDLE_US = 500, PATIENCE_NS = 10000000 };

typedef struct {
    int64_t kind;
    _Atomic int64_t value;
    uint64_t mailbox, event, start, end;
} Signal;

typedef struct {
    _Atomic uint16_t header;
    uint8_t vendor_kind;
    union {
        uint64_t dependencies[5];
        struct {
            uint64_t signal;
            int64_t value, mask;
            enum { EQUAL, UNEQUAL, LESS, NOT_LESS } condition;
        } wait;
    };
    uint64_t reserved, completion;
} Packet;

typedef struct {
    uint64_t ring, length, structure;
    _Atomic uint64_t *read, *written; // NULL while the place is free
} Queue;

static Queue queues[MOST_QUEUES];
static pthread_mutex_t queues_lock = PTHREAD_MUTEX_INITIALIZER, progress_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;

uint64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static Signal *signal_at(uint64_t address) {
    return memory_at(address, sizeof(Signal), 1);
}

static bool is_ready(const Packet *packet, int type) {
    for (int i = 0; type == BARRIER_AND && i < 5; i++)
        if (packet->dependencies[i] && signal_at(packet->dependencies[i])->value != 0)
            return false;
    if (type != VENDOR || packet->vendor_kind != VENDOR_BARRIER_VALUE || !packet->wait.signal)
        return type != INVALID;
    int64_t seen = signal_at(packet->wait.signal)->value & packet->wait.mask, wanted = packet->wait.value;
    const bool holds[] = {seen == wanted, seen != wanted, seen < wanted, seen >= wanted};
    return holds[packet->wait.condition];
}

static bool take_packet(const Queue *queue) {
    uint64_t number = *queue->read, address = queue->ring + number % queue->length * sizeof(Packet);
    if (number >= *queue->written)
        return false;
    Packet *packet = memory_at(address, sizeof *packet, 1);
    int type = packet->header & 0xff;
    if (type > BARRIER_AND || (type == VENDOR && packet->vendor_kind > VENDOR_BARRIER_VALUE))
        fault("unknown packet, of type %d and kind %d", type, packet->vendor_kind);
    if (!is_ready(packet, type))
        return false;
    uint64_t start = nanoseconds();
    if (type == KERNEL_DISPATCH)
        dispatch(address, number, queue->structure);
    Signal *completion = packet->completion ? signal_at(packet->completion) : NULL;
    packet->header = INVALID;
    *queue->read = number + 1;
    if (completion) {
        completion->start = start / TICK_NS;
        completion->end = nanoseconds() / TICK_NS;
        completion->value--;
        pthread_cond_broadcast(&progress);
    }
    return true;
}

static _Noreturn void *play_device(void *unused) {
    (void)unused;
    for (;;) {
        bool is_busy = false;
        pthread_mutex_lock(&queues_lock);
        for (const Queue *queue = queues; queue < queues + MOST_QUEUES; queue++)
            is_busy |= queue->read && take_packet(queue);
        pthread_mutex_unlock(&queues_lock);
        if (!is_busy)
            usleep(IDLE_US);
    }
}

static void start_device(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, play_device, NULL) != 0)
        fault("cannot start the device's thread");
}

unsigned queue_create(uint64_t ring, uint32_t ring_bytes, uint64_t read_index, uint64_t write_index) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_device);
    pthread_mutex_lock(&queues_lock);
    unsigned id = 0;
    while (queues[id].read)
        if (++id == MOST_QUEUES)
            fault("more than %d queues", MOST_QUEUES);
    queues[id] = (Queue){.ring = ring,
                         .length = ring_bytes / sizeof(Packet),
                         .structure = read_index - READ_INDEX_OFFSET,
                         .read = memory_at(read_index, sizeof(uint64_t), 1),
                         .written = memory_at(write_index, sizeof(uint64_t), 1)};
    pthread_mutex_unlock(&queues_lock);
    return id;
}

void queue_destroy(unsigned id) {
    pthread_mutex_lock(&queues_lock);
    queues[id].read = NULL;
    pthread_mutex_unlock(&queues_lock);
}

void queue_await_progress(void) {
    uint64_t end = nanoseconds() + PATIENCE_NS;
    struct timespec deadline = {(time_t)(end / 1000000000), (long)(end % 1000000000)};
    pthread_mutex_lock(&progress_lock);
    pthread_cond_clockwait(&progress, &progress_lock, CLOCK_MONOTONIC, &deadline);
    pthread_mutex_unlock(&progress_lock);
}
