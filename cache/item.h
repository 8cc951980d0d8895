// Everything stored is an item: bytes under a key in a table. Wherever an item rests it is sealed with a
// checksum over its table, key and bytes, so a damaged or misplaced one reads as absent.
#ifndef WEFT_CACHE_ITEM_H
#define WEFT_CACHE_ITEM_H

#include "cache/bytes.h"

#include <stdbool.h>

enum { KEY_SIZE = 32, KEY_HALF = 16, KEY_TEXT_SIZE = 2 * KEY_SIZE + 1, MAX_ITEM_SIZE = 64 << 20 };

typedef struct {
    uint8_t bytes[KEY_SIZE];
} Key;

// These numbers are in stored files: only ever append. Bundles hold the first three.
typedef enum {
    TABLE_RECORD, // a Record
    TABLE_CODE,   // a code object, under its hash
    TABLE_TUNING, // a Tuning
    TABLE_USE,    // under a record's key: where it came from and when it was last served
    TABLE_LINK,   // under half a code object's key and half a record's: that record's key
    TABLE_COUNT,
} CacheTable;

int key_compare(const void *a, const void *b);
bool key_same_half(const Key *a, const Key *b); // whether their first halves are equal
bool key_advance(Key *key);                     // to the next in order; false after the last
Key key_of_bytes(const void *data, size_t size);
void key_to_text(const Key *key, char text[KEY_TEXT_SIZE]);
bool key_from_text(const char *text, Key *key);

// The first half of `first`, and then half a hash of it and of `count` texts, which may be 0.
Key key_extend(const Key *first, const char *const *texts, int count);

enum { SEAL_SIZE = 16 };

// Appends the item and its seal to `out`.
void item_seal(CacheTable table, const Key *key, const Bytes *item, Bytes *out);

// Takes the seal off. If it is wrong, frees the item and returns false.
bool item_unseal(CacheTable table, const Key *key, Bytes *item);

#endif
