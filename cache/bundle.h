// A bundle is one file of records, code objects and tunings:
//
//   header   "weftbndl", the format's version (4 bytes)
//   items    each sealed, one after another
//   index    for each item: table (1), key (32), size (4), in the order of the items
//   trailer  the number of items (8), BLAKE2b-256 of the header, the index and that number
//
// So a checksum covers every byte, and yet opening a bundle reads only its index. It is read with pread(),
// never mapped or locked, which makes it safe on a network file system and in a read-only image.
#ifndef WEFT_CACHE_BUNDLE_H
#define WEFT_CACHE_BUNDLE_H

#include "cache/record.h"
#include "protocol/base/error.h"

typedef struct {
    Key key;
    uint64_t offset;
    uint32_t size; // with the seal
    CacheTable table;
} BundleItem;

// Once open it does not change, so any thread may read it.
typedef struct {
    int fd;
    size_t count;
    BundleItem *items; // by table, and then by key
} Bundle;

// Takes over `fd`, even if it fails. A damaged or newer file is ERROR_INVALID_ARGUMENT.
bool bundle_open(int fd, Bundle *bundle, Error *error);
void bundle_close(Bundle *bundle);

// NULL if it has no such item.
const BundleItem *bundle_find(const Bundle *bundle, CacheTable table, const Key *key);
size_t bundle_count(const Bundle *bundle, CacheTable table);
bool bundle_seek(const Bundle *bundle, CacheTable table, Key *key);

// False if the item is absent or damaged.
bool bundle_get(const Bundle *bundle, CacheTable table, const Key *key, Bytes *item);
bool bundle_get_entry(const Bundle *bundle, const Key *key, Entry *entry);

// Reads all of it, and returns how many items are damaged.
size_t bundle_check(const Bundle *bundle);

// Zeroed, it is ready. The file's bytes gather in `out`, from whose front the caller takes them.
typedef struct {
    Bytes out, index;
    size_t count;
    void *code_keys; // a tree of those written
} BundleWriter;

void bundle_add_entry(BundleWriter *writer, const Entry *entry);
void bundle_add_tuning(BundleWriter *writer, const Key *key, const Bytes *tuning);
void bundle_finish(BundleWriter *writer);
void bundle_writer_free(BundleWriter *writer);

#endif
