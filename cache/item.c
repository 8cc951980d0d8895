#include "cache/item.h"

#include <sodium.h>
#include <string.h>

int key_compare(const void *a, const void *b) {
    return memcmp(a, b, KEY_SIZE);
}

bool key_same_half(const Key *a, const Key *b) {
    return memcmp(a, b, KEY_HALF) == 0;
}

bool key_advance(Key *key) {
    for (int i = KEY_SIZE - 1; i >= 0; i--)
        if (++key->bytes[i])
            return true;
    return false;
}

Key key_of_bytes(const void *data, size_t size) {
    Key key;
    crypto_generichash(key.bytes, KEY_SIZE, data, size, NULL, 0);
    return key;
}

void key_to_text(const Key *key, char text[KEY_TEXT_SIZE]) {
    sodium_bin2hex(text, KEY_TEXT_SIZE, key->bytes, KEY_SIZE);
}

bool key_from_text(const char *text, Key *key) {
    return strlen(text) == KEY_TEXT_SIZE - 1 &&
           sodium_hex2bin(key->bytes, KEY_SIZE, text, KEY_TEXT_SIZE - 1, NULL, NULL, NULL) == 0;
}

Key key_extend(const Key *first, const char *const *texts, int count) {
    Key key = {{0}};
    memcpy(key.bytes, first->bytes, KEY_HALF);
    if (count == 0)
        return key;
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, KEY_HALF);
    crypto_generichash_update(&state, key.bytes, KEY_HALF);
    for (int i = 0; i < count; i++) // with their terminators, so that no text can run into the next
        crypto_generichash_update(&state, (const unsigned char *)texts[i], strlen(texts[i]) + 1);
    crypto_generichash_final(&state, key.bytes + KEY_HALF, KEY_HALF);
    return key;
}

// Every hit checks two seals. Poly1305 under a fixed key is several times as fast as BLAKE2b, and as good
// against accidents. It proves nothing about who wrote an item: the folder's owner does, or a remote's MAC.
static void checksum(CacheTable table, const Key *key, const void *data, size_t size,
                     uint8_t seal[SEAL_SIZE]) {
    static const unsigned char FIXED[crypto_onetimeauth_KEYBYTES + 1] = "weft cache item seal, version 1.";
    unsigned char number = (unsigned char)table;
    crypto_onetimeauth_state state;
    crypto_onetimeauth_init(&state, FIXED);
    crypto_onetimeauth_update(&state, key->bytes, KEY_SIZE);
    crypto_onetimeauth_update(&state, data, size);
    crypto_onetimeauth_update(&state, &number, 1);
    crypto_onetimeauth_final(&state, seal);
}

void item_seal(CacheTable table, const Key *key, const Bytes *item, Bytes *out) {
    uint8_t seal[SEAL_SIZE];
    checksum(table, key, item->data, item->size, seal);
    bytes_append(out, item->data, item->size);
    bytes_append(out, seal, SEAL_SIZE);
}

bool item_unseal(CacheTable table, const Key *key, Bytes *item) {
    if (item->size >= SEAL_SIZE) {
        uint8_t seal[SEAL_SIZE];
        size_t size = item->size - SEAL_SIZE;
        checksum(table, key, item->data, size, seal);
        if (memcmp(seal, item->data + size, SEAL_SIZE) == 0) {
            bytes_cut(item, size);
            return true;
        }
    }
    bytes_free(item);
    return false;
}
