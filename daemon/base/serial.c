#include "daemon/base/serial.h"

#include "cache/bytes.h"

typedef struct Chore {
    struct Chore *next;
    SerialQueue *queue;
    void (*work)(void *context), (*done)(void *context);
    void *context;
} Chore;

static void run_first(SerialQueue *queue);

static void on_thread(uv_work_t *running) {
    const Chore *chore = running->data;
    chore->work(chore->context);
}

static void on_loop(uv_work_t *running, int status) {
    (void)status;
    Chore *chore = running->data;
    chore->queue->first = chore->next;
    if (chore->next)
        run_first(chore->queue);
    if (chore->done)
        chore->done(chore->context);
    free(chore);
}

static void run_first(SerialQueue *queue) {
    queue->running.data = queue->first;
    uv_queue_work(queue->loop, &queue->running, on_thread, on_loop);
}

void serial_add(SerialQueue *queue, void (*work)(void *context), void (*done)(void *context), void *context) {
    Chore *chore = NEW(Chore);
    *chore = (Chore){.queue = queue, .work = work, .done = done, .context = context};
    if (queue->first) {
        queue->last = queue->last->next = chore;
    } else {
        queue->first = queue->last = chore;
        run_first(queue);
    }
}

bool serial_is_idle(const SerialQueue *queue) {
    return !queue->first;
}
