// A text is known by its 128-bit SipHash under a random key, which no client can steer into a collision.
#include "daemon/server/memo.h"

#include <sodium.h>
#include <string.h>

enum { SETS = 1 << 15, WAYS = 8, DIGEST_SIZE = crypto_shorthash_siphashx24_BYTES }; // 8 MiB when full

typedef struct {
    uint8_t digest[DIGEST_SIZE], request[KEY_HALF];
} Slot;

struct Memo {
    uint8_t secret[crypto_shorthash_siphashx24_KEYBYTES];
    Slot sets[SETS][WAYS]; // the most recent first
};

Memo *memo_new(void) {
    Memo *memo = NEW(Memo);
    randombytes_buf(memo->secret, sizeof memo->secret);
    return memo;
}

// Fills in the slot's digest, and returns its set and its place there: WAYS if it has none.
static Slot *locate(Memo *memo, const Bytes *text, Slot *slot, int *way) {
    crypto_shorthash_siphashx24(slot->digest, (const unsigned char *)text->data, text->size, memo->secret);
    Slot *set = memo->sets[bytes_read_number(slot->digest, 4) % SETS];
    for (*way = 0; *way < WAYS && memcmp(set[*way].digest, slot->digest, DIGEST_SIZE) != 0;)
        ++*way;
    return set;
}

static void put_first(Slot *set, int way, Slot slot) {
    memmove(set + 1, set, (size_t)way * sizeof *set);
    set[0] = slot;
}

bool memo_get(Memo *memo, const Bytes *text, Key *request) {
    Slot slot;
    int way;
    Slot *set = locate(memo, text, &slot, &way);
    if (way == WAYS)
        return false;
    put_first(set, way, set[way]);
    *request = (Key){{0}};
    memcpy(request->bytes, set[0].request, KEY_HALF);
    return true;
}

void memo_put(Memo *memo, const Bytes *text, const Key *request) {
    Slot slot;
    int way;
    Slot *set = locate(memo, text, &slot, &way);
    memcpy(slot.request, request->bytes, KEY_HALF);
    put_first(set, way < WAYS ? way : WAYS - 1, slot);
}
