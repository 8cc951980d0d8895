// A simulated gfx942 or gfx950 beneath the unmodified HIP and ROCr, as a library to preload. The `simulate`
// script that is built beside it does so for one command.
//
//   driver.c    answers what ROCr asks of /dev/kfd
//   queue.c     takes packets from the runtime's queues
//   dispatch.c  runs a kernel's blocks one by one, and their waves from barrier to barrier
//   decode.c    has LLVM disassemble an instruction, and hands it to one of the units
//   scalar.c, vector.c, lanes.c, access.c   the units; operations.def says what each instruction computes
//   memory.c, lds.c                         what may be read and written
//
// It knows nothing of time, caches or the order of accesses. Any fault ends the process with a message.
// Programs need none of the functions here, but tests may call them.
#ifndef WEFT_TESTS_SIMULATOR_DEVICE_SIMULATOR_H
#define WEFT_TESTS_SIMULATOR_DEVICE_SIMULATOR_H

#include <stddef.h>
#include <stdint.h>

#define SIMULATOR_EXPORT __attribute__((visibility("default")))

enum { SIMULATOR_FAULT = 70 }; // the exit status

// What the program is running, for the message of a fault. The text is copied.
SIMULATOR_EXPORT void simulator_describe(const char *text);

// From now on, only these bytes of the allocation that holds them may be touched.
SIMULATOR_EXPORT void simulator_narrow(const void *start, size_t size);

// What one kernel executed. A vector instruction counts once, however many of its 64 lanes are active.
typedef struct {
    int64_t grid, blocks;          // launched, and executed
    int64_t vector, scalar;        // arithmetic instructions
    int64_t accesses;              // vector instructions that reach global memory
    int64_t lds_cycles, lds_ideal; // as they are, and as they would be with no bank conflict
    int64_t lines, die_lines;      // 128-byte lines read, once each, and once for each die that reads them
    int64_t registers, lds_bytes, scratch_bytes, threads;
} SimulatorCounts;

// Makes the next kernel execute only `runs` stretches of `length` blocks, spread over its grid, and count
// into `counts`. The device must be idle, and the caller waits for the kernel before it reads them.
SIMULATOR_EXPORT void simulator_sample(int runs, int length, SimulatorCounts *counts);

#endif
