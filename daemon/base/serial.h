// A serial queue runs slow work off the event loop, one piece at a time and in order.
#ifndef WEFT_DAEMON_BASE_SERIAL_H
#define WEFT_DAEMON_BASE_SERIAL_H

#include <stdbool.h>
#include <uv.h>

typedef struct {
    uv_loop_t *loop;
    uv_work_t running;
    struct Chore *first, *last; // the first is the one that runs
} SerialQueue;

// Calls work(context) on another thread, and then done(context), unless it is NULL, on the loop.
void serial_add(SerialQueue *queue, void (*work)(void *context), void (*done)(void *context), void *context);

bool serial_is_idle(const SerialQueue *queue);

#endif
