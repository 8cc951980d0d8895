// A trial is a job set up on the device: its inputs, the output that is expected of it, and room for the
// output of the kernels that are tried. It is prepared once, however many plans are then timed and checked.
#ifndef WEFT_CLIENT_CLI_MEASURE_TRIAL_H
#define WEFT_CLIENT_CLI_MEASURE_TRIAL_H

#include "client/cli/gpu.h"
#include "client/cli/job.h"
#include "client/cli/measure/contents.h"
#include "client/kernel.h"

enum {
    TRIAL_MARGIN = 256, // bytes on each side of an output, which are checked with it
    SECTOR_BYTES = 32,
    STAGING_BYTES = 16 << 20, // of pinned memory
    POISON_BYTE = 0xA5,
};

// Device memory that only grows, so that a run of jobs allocates a few times in all.
typedef struct {
    char *memory;
    size_t size;
} Block;

// What the trials of one run share.
typedef struct {
    Gpu gpu;
    weft_options options;
    int misalign;
    bool graph;
    Block buffers, scratch;
    char *staging;
} Rig;

bool rig_open(const Device *device, const Arguments *arguments, Rig *rig, Error *error);
void rig_close(Rig *rig);

// The contents are lost if it grows. NULL after a failure, which gpu_wait() reports.
char *rig_reserve(Rig *rig, Block *block, size_t size);

// A buffer on the device. Its parts lie in a row, with a margin after each.
typedef struct {
    weft_buffer memory;
    weft_buffer argument; // the same, or the parts' addresses
} Placed;

typedef struct {
    Rig *rig;
    const Job *job;
    const Request *request;
    Arena arena;
    int64_t *results;
    Contents contents[MAX_BUFFERS];
    const void *tables[MAX_BUFFERS];                  // the blocks of the contents
    Placed tried[MAX_BUFFERS], expected[MAX_BUFFERS]; // they differ in the written buffers
    int64_t bytes;                                    // that the job moves
    int64_t sector_bytes;      // in the sectors that hold those, if the buffers are aligned
    char *copy_from, *copy_to; // half of `bytes` each
} Trial;

// `plain` gives the expected output. The trial is to be freed even after a failure.
bool trial_prepare(Rig *rig, const Job *job, Code *plain, Trial *trial, Error *error);
void trial_free(Trial *trial);

// Where a view's element lies in its buffer's memory, in elements of its type; -1 if the view is invalid
// there.
int64_t trial_locate(const Trial *trial, const View *view, const int64_t *index);

// These two only queue work, as the calls of gpu.h do.
void trial_reset(Trial *trial); // poisons the tried output
void trial_launch(Trial *trial, const Instance *instance);

// ---- traffic.c ----

// Sets trial->bytes: each element that is written or needed, counted once, or twice if it is both. A gather's
// table is not counted. The inputs must be as yet untouched.
bool traffic_count(Trial *trial, Error *error);

// ---- timing.c ----

typedef struct {
    int batches;     // times the number of contestants, less than GPU_MARKS
    double batch_us; // how long each should take
} Pace;

typedef struct {
    const Instance *instance; // NULL for the driver's copy
    double median, low, high; // microseconds for one; the last two are the quartiles
} Contestant;

enum { MOST_CONTESTANTS = 2 };

// Times batches of back-to-back launches. The contestants take turns, so that a drifting clock favours none.
bool timing_race(Trial *trial, Pace pace, Contestant *contestants, int count, Error *error);

// ---- verify.c ----

// Checks what `instance` has left in the tried output since trial_reset(). With `whole`, every byte is
// compared with the expected output, and some thousands of indices with the host's own arithmetic. Otherwise
// only a few windows are compared, which takes a millisecond.
bool verify_output(Trial *trial, const Instance *instance, bool whole, Error *error);

#endif
