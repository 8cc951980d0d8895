// The queues of AQL packets that the runtime writes, and the thread that plays the device.
#ifndef WEFT_TESTS_SIMULATOR_DEVICE_QUEUE_H
#define WEFT_TESTS_SIMULATOR_DEVICE_QUEUE_H

#include <stdint.h>

enum { TICK_NS = 10 }; // of the device's clock

uint64_t nanoseconds(void);

unsigned queue_create(uint64_t ring, uint32_t ring_bytes, uint64_t read_index, uint64_t write_index);
void queue_destroy(unsigned id);

// Returns when a packet has completed, or after a short while.
void queue_await_progress(void);

#endif
