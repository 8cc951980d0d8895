// The keys that were served lately, and when. A hit only writes here, in memory; the store takes the whole
// set now and then. Its size is fixed: when it is full, further keys go unnoted until it is taken.
#ifndef WEFT_CACHE_TOUCHES_H
#define WEFT_CACHE_TOUCHES_H

#include "cache/item.h"

#include <pthread.h>

enum { TOUCH_SLOTS = 1 << 15, MOST_TOUCHES = TOUCH_SLOTS / 2 };

typedef struct {
    Key key;
    uint64_t time;
} RecentUse;

// Zeroed, it is empty and ready. Any thread may call.
typedef struct {
    pthread_mutex_t lock;
    uint64_t last_time;
    size_t count;
    uint16_t slots[TOUCH_SLOTS]; // one more than an index into `items`, or 0
    RecentUse items[MOST_TOUCHES];
} Touches;

// Microseconds since 1970, but later than every earlier result.
uint64_t touches_now(Touches *touches);

// Returns how many keys are noted.
size_t touches_add(Touches *touches, const Key *key);

bool touches_any(Touches *touches);

// Empties the set into an array that the caller frees; NULL if there was nothing.
RecentUse *touches_take(Touches *touches, size_t *count);

#endif
