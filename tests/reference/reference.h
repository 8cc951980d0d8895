// What a request means, one element at a time: a plain interpreter that shares no code with the product. It
// is for valid requests only, with types by their short names and without `rearrange`, and aborts on others.
//
//     RandomRequest random = random_request(seed, 50000);
//     Reference *job = reference_open(random.request, random.values);
//     reference_fill(job, seed);          // then copy each buffer's `data` for the kernel, and launch it
//     reference_run(job);
//     const char *fault = reference_compare(job, "dst", the kernel's copy);
#ifndef WEFT_TESTS_REFERENCE_H
#define WEFT_TESTS_REFERENCE_H

#include "tests/reference/element.h"

#include <jansson.h>

enum { REFERENCE_RANK = 64, REFERENCE_BUFFERS = 512 };

typedef struct {
    const char *name;
    const ElementType *type; // of its first view
    bool read, written, is_record, has_parts;
    size_t bytes;
    size_t parts, part_bytes, pitch; // parts lie `pitch` bytes apart in `data`
    void *data; // set by reference_fill(), or by a caller with memory of its own, such as a sparse mapping

    bool is_table, scatters; // a gather table; one on a destination whose entries must then be distinct
    int64_t table_range;     // the length that its entries index
    bool is_ascending;       // it holds the offsets of a segment()
    bool in_sum;             // some add move uses it
    bool in_formula; // so its floats are mostly ordinary: a few huge ones would hide the rest of a reduction
    bool owned;
    void *before; // while the request runs, what it held at the start
} ReferenceBuffer;

typedef struct {
    ReferenceBuffer *buffer; // NULL where the move has no such view
    const ElementType *type;
    long double pad_value;
    int rank;
    int64_t shape[REFERENCE_RANK], elements; // after the chain

    int memory_rank, step_count;
    int64_t strides[REFERENCE_RANK], offset;
    struct ReferenceStep *steps;
} ReferenceView;

typedef struct {
    const json_t *json;
    ReferenceView src, scale, dst;
    bool adds;
    struct ReferenceFormula *formula; // or NULL
} ReferenceMove;

typedef struct {
    json_t *request, *values;
    int move_count, buffer_count;
    ReferenceMove *moves;
    ReferenceBuffer buffers[REFERENCE_BUFFERS]; // in the order of the kernel's arguments
    char fault[256];
    int64_t nan_count;
    struct ReferenceNan *nans; // those that were computed, whose sign and payload may be any

    // If set, it hears of each element that is read or written.
    void (*watch)(void *context, const ReferenceView *view, int64_t offset, bool is_written);
    void *context;
} Reference;

// `values` is an object of numbers by variable name, or NULL. It keeps a reference to both.
Reference *reference_open(json_t *request, json_t *values);
void reference_close(Reference *job);

// NULL if there is none of that name.
ReferenceBuffer *reference_buffer(Reference *job, const char *name);

// Allocates and fills every buffer whose `data` is NULL, destinations too, so that a stray or missing write
// shows. Tables get some entries out of range, and sums get small whole numbers, which add in any order.
void reference_fill(Reference *job, uint64_t seed);

// Carries the request out, in place.
void reference_run(Reference *job);

// `got` is laid out as `data` is. NULL if it matches all of the buffer's data; else a sentence that lasts
// until the next call.
const char *reference_compare(Reference *job, const char *name, const void *got);

// The element of a view at the row-major position `flat` of its final shape. False where it is invalid.
bool reference_locate(const ReferenceView *view, int64_t flat, int64_t *offset);

#endif
