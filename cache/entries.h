// Entries within one transaction. An entry is four items: its record, its code, its use, and a link from the
// code to the record. Code goes when its last link does.
#ifndef WEFT_CACHE_ENTRIES_H
#define WEFT_CACHE_ENTRIES_H

#include "cache/record.h"
#include "cache/txn.h"

// These numbers are stored: only ever append.
typedef enum { ORIGIN_COMPILED, ORIGIN_IMPORTED, ORIGIN_REMOTE, ORIGIN_BASE } Origin;

typedef struct {
    Origin origin;
    uint64_t time; // of the last use, in microseconds since 1970
    uint64_t code_size;
} EntryUse;

EntryUse use_decode(const Bytes *item); // zeroed if the item is empty
bool entries_get_use(Txn *txn, const Key *key, EntryUse *use);
void entries_put_use(Txn *txn, const Key *key, EntryUse use);

// Leaves the entry's code empty. Free it even after a failure.
bool entries_get_record(Txn *txn, const Key *key, Entry *entry);
ItemState entries_item_state(Txn *txn, CacheTable table, const Key *key);

Key entries_link_key(const Key *code, const Key *record);
bool entries_link_to(Txn *txn, const Key *code); // whether any does

void entries_put(Txn *txn, const Entry *entry, Origin origin, uint64_t time);
void entries_remove(Txn *txn, const Key *key);

#endif
