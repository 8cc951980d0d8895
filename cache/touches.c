#include "cache/touches.h"

#include <string.h>
#include <time.h>

static uint64_t next_time(Touches *touches) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t time = (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
    return touches->last_time = time > touches->last_time ? time : touches->last_time + 1;
}

uint64_t touches_now(Touches *touches) {
    pthread_mutex_lock(&touches->lock);
    uint64_t time = next_time(touches);
    pthread_mutex_unlock(&touches->lock);
    return time;
}

size_t touches_add(Touches *touches, const Key *key) {
    pthread_mutex_lock(&touches->lock);
    size_t slot = bytes_read_number(key->bytes + KEY_HALF, 4) % TOUCH_SLOTS;
    while (touches->slots[slot] && key_compare(&touches->items[touches->slots[slot] - 1].key, key) != 0)
        slot = (slot + 1) % TOUCH_SLOTS;
    if (!touches->slots[slot] && touches->count < MOST_TOUCHES)
        touches->slots[slot] = (uint16_t)++touches->count;
    if (touches->slots[slot])
        touches->items[touches->slots[slot] - 1] = (RecentUse){*key, next_time(touches)};
    size_t count = touches->count;
    pthread_mutex_unlock(&touches->lock);
    return count;
}

bool touches_any(Touches *touches) {
    pthread_mutex_lock(&touches->lock);
    bool any = touches->count;
    pthread_mutex_unlock(&touches->lock);
    return any;
}

RecentUse *touches_take(Touches *touches, size_t *count) {
    pthread_mutex_lock(&touches->lock);
    RecentUse *taken = NULL;
    *count = touches->count;
    if (*count) {
        taken = memcpy(must(malloc(*count * sizeof *taken)), touches->items, *count * sizeof *taken);
        memset(touches->slots, 0, sizeof touches->slots);
        touches->count = 0;
    }
    pthread_mutex_unlock(&touches->lock);
    return taken;
}
