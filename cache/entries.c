#include "cache/entries.h"

#include <string.h>

enum { USE_SIZE = 17 };

EntryUse use_decode(const Bytes *item) {
    if (item->size < USE_SIZE)
        return (EntryUse){0};
    return (EntryUse){.origin = (Origin)bytes_read_number(item->data, 1),
                      .time = bytes_read_number(item->data + 1, 8),
                      .code_size = bytes_read_number(item->data + 9, 8)};
}

bool entries_get_use(Txn *txn, const Key *key, EntryUse *use) {
    Bytes item = {0};
    bool found = txn_get(txn, TABLE_USE, key, &item) == ITEM_WHOLE;
    *use = use_decode(&item);
    bytes_free(&item);
    return found;
}

void entries_put_use(Txn *txn, const Key *key, EntryUse use) {
    Bytes item = {0};
    bytes_append_number(&item, use.origin, 1);
    bytes_append_number(&item, use.time, 8);
    bytes_append_number(&item, use.code_size, 8);
    txn_put(txn, TABLE_USE, key, &item);
    bytes_free(&item);
}

bool entries_get_record(Txn *txn, const Key *key, Entry *entry) {
    *entry = (Entry){.key = *key};
    return txn_get(txn, TABLE_RECORD, key, &entry->encoded) == ITEM_WHOLE && entry_decode(entry);
}

ItemState entries_item_state(Txn *txn, CacheTable table, const Key *key) {
    Bytes item = {0};
    ItemState state = txn_get(txn, table, key, &item);
    bytes_free(&item);
    return state;
}

Key entries_link_key(const Key *code, const Key *record) {
    Key key = *record;
    memcpy(key.bytes, code->bytes, KEY_HALF);
    return key;
}

bool entries_link_to(Txn *txn, const Key *code) {
    Key link = key_extend(code, NULL, 0);
    return txn_seek(txn, TABLE_LINK, &link) && key_same_half(&link, code);
}

void entries_remove(Txn *txn, const Key *key) {
    Entry entry;
    if (entries_get_record(txn, key, &entry)) {
        Key link = entries_link_key(&entry.code_key, key);
        txn_delete(txn, TABLE_LINK, &link);
        if (!entries_link_to(txn, &entry.code_key))
            txn_delete(txn, TABLE_CODE, &entry.code_key);
    }
    entry_free(&entry);
    txn_delete(txn, TABLE_RECORD, key);
    txn_delete(txn, TABLE_USE, key);
}

void entries_put(Txn *txn, const Entry *entry, Origin origin, uint64_t time) {
    Key link = entries_link_key(&entry->code_key, &entry->key), key = entry->key;
    EntryUse before;
    if (entries_get_use(txn, &key, &before) && before.origin == ORIGIN_IMPORTED)
        origin = ORIGIN_IMPORTED; // while this was being compiled; it must go on serving other compilers
    entries_remove(txn, &key);
    txn_put(txn, TABLE_LINK, &link, &(Bytes){.data = (char *)key.bytes, .size = KEY_SIZE});
    if (entries_item_state(txn, TABLE_CODE, &entry->code_key) != ITEM_WHOLE)
        txn_put(txn, TABLE_CODE, &entry->code_key, &entry->code);
    txn_put(txn, TABLE_RECORD, &key, &entry->encoded);
    entries_put_use(txn, &key, (EntryUse){origin, time, entry->code.size});
}
