#include "cache/bundle.h"

#include <errno.h>
#include <search.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char MAGIC[] = "weftbndl";

enum {
    VERSION = 1,
    MAGIC_SIZE = sizeof MAGIC - 1,
    HEADER_SIZE = MAGIC_SIZE + 4,
    ROW_SIZE = 1 + KEY_SIZE + 4,
    COUNT_SIZE = 8,
    TRAILER_SIZE = COUNT_SIZE + KEY_SIZE,
};

// Appends to `out`.
static bool read_at(int fd, uint64_t offset, size_t size, Bytes *out) {
    char *place = bytes_extend(out, size);
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, place + done, size - done, (off_t)(offset + done));
        if (got == 0 || (got < 0 && errno != EINTR))
            return false;
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

static int compare_items(const void *a, const void *b) {
    const BundleItem *first = a, *second = b;
    return first->table != second->table ? (int)first->table - (int)second->table
                                         : key_compare(&first->key, &second->key);
}

static bool damaged(Error *error, const char *how) {
    return fail(error, ERROR_INVALID_ARGUMENT, NULL, "the bundle is damaged: %s", how);
}

static bool read_header(int fd, Bytes *summary, Error *error) {
    if (!read_at(fd, 0, HEADER_SIZE, summary) || memcmp(summary->data, MAGIC, MAGIC_SIZE) != 0)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL,
                    "this is not a weft bundle, or its start is damaged");
    unsigned version = (unsigned)bytes_read_number(summary->data + MAGIC_SIZE, 4);
    if (version > VERSION)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL,
                    "the bundle has format %u, which is newer than weft %s reads (%d)", version, WEFT_RELEASE,
                    VERSION);
    return true;
}

// `summary` holds the header, and gains the index and the trailer.
static bool read_index(Bundle *bundle, Bytes *summary, Error *error) {
    struct stat status;
    if (fstat(bundle->fd, &status) != 0 || status.st_size < HEADER_SIZE + TRAILER_SIZE)
        return damaged(error, "it is cut short");
    uint64_t body = (uint64_t)status.st_size - HEADER_SIZE - TRAILER_SIZE;
    if (!read_at(bundle->fd, HEADER_SIZE + body, COUNT_SIZE, summary))
        return damaged(error, "its end cannot be read");
    uint64_t count = bytes_read_number(summary->data + HEADER_SIZE, COUNT_SIZE);
    bytes_cut(summary, HEADER_SIZE);
    if (count > body / (ROW_SIZE + SEAL_SIZE))
        return damaged(error, "it is cut short, or its end is altered");
    uint64_t index_offset = HEADER_SIZE + body - count * ROW_SIZE;
    if (!read_at(bundle->fd, index_offset, count * ROW_SIZE + TRAILER_SIZE, summary))
        return damaged(error, "its index cannot be read");
    Key checksum = key_of_bytes(summary->data, summary->size - KEY_SIZE);
    if (key_compare(&checksum, summary->data + summary->size - KEY_SIZE) != 0)
        return damaged(error, "its checksum does not match");

    bundle->items = must(calloc(count + 1, sizeof *bundle->items));
    uint64_t offset = HEADER_SIZE;
    for (const char *row = summary->data + HEADER_SIZE; bundle->count < count; row += ROW_SIZE) {
        BundleItem *item = &bundle->items[bundle->count++];
        item->table = (CacheTable)bytes_read_number(row, 1);
        memcpy(item->key.bytes, row + 1, KEY_SIZE);
        item->size = (uint32_t)bytes_read_number(row + 1 + KEY_SIZE, 4);
        item->offset = offset;
        offset += item->size;
    }
    qsort(bundle->items, count, sizeof *bundle->items, compare_items);
    return offset == index_offset || damaged(error, "bytes are missing or added");
}

bool bundle_open(int fd, Bundle *bundle, Error *error) {
    *bundle = (Bundle){.fd = fd};
    Bytes summary = {0};
    bool opened = read_header(fd, &summary, error) && read_index(bundle, &summary, error);
    bytes_free(&summary);
    if (!opened)
        bundle_close(bundle);
    return opened;
}

void bundle_close(Bundle *bundle) {
    close(bundle->fd);
    free(bundle->items);
    *bundle = (Bundle){.fd = -1};
}

// The index of the first item that is not below this one.
static size_t lower_bound(const Bundle *bundle, CacheTable table, const Key *key) {
    BundleItem wanted = {.key = *key, .table = table};
    size_t low = 0, high = bundle->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_items(&bundle->items[middle], &wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const BundleItem *first_from(const Bundle *bundle, CacheTable table, const Key *key) {
    size_t index = lower_bound(bundle, table, key);
    return index < bundle->count && bundle->items[index].table == table ? &bundle->items[index] : NULL;
}

const BundleItem *bundle_find(const Bundle *bundle, CacheTable table, const Key *key) {
    const BundleItem *item = first_from(bundle, table, key);
    return item && key_compare(&item->key, key) == 0 ? item : NULL;
}

size_t bundle_count(const Bundle *bundle, CacheTable table) {
    Key first = {{0}};
    return lower_bound(bundle, table + 1, &first) - lower_bound(bundle, table, &first);
}

bool bundle_seek(const Bundle *bundle, CacheTable table, Key *key) {
    const BundleItem *item = first_from(bundle, table, key);
    if (item)
        *key = item->key;
    return item;
}

bool bundle_get(const Bundle *bundle, CacheTable table, const Key *key, Bytes *item) {
    const BundleItem *found = bundle_find(bundle, table, key);
    if (found && found->size <= MAX_ITEM_SIZE + SEAL_SIZE &&
        read_at(bundle->fd, found->offset, found->size, item))
        return item_unseal(table, key, item);
    bytes_free(item);
    return false;
}

bool bundle_get_entry(const Bundle *bundle, const Key *key, Entry *entry) {
    *entry = (Entry){.key = *key};
    if (bundle_get(bundle, TABLE_RECORD, key, &entry->encoded) && entry_decode(entry) &&
        bundle_get(bundle, TABLE_CODE, &entry->code_key, &entry->code))
        return true;
    entry_free(entry);
    return false;
}

size_t bundle_check(const Bundle *bundle) {
    size_t count = 0;
    for (const BundleItem *item = bundle->items; item < bundle->items + bundle->count; item++) {
        Entry entry = {0};
        if (item->table == TABLE_RECORD)
            count += !bundle_get_entry(bundle, &item->key, &entry) || !entry_is_consistent(&entry);
        else
            count += !bundle_get(bundle, item->table, &item->key, &entry.encoded);
        entry_free(&entry);
    }
    return count;
}

// The header also begins `index`, since the trailer's checksum covers both.
static void begin(BundleWriter *writer) {
    if (writer->index.size)
        return;
    bytes_append(&writer->index, MAGIC, MAGIC_SIZE);
    bytes_append_number(&writer->index, VERSION, 4);
    bytes_append(&writer->out, writer->index.data, HEADER_SIZE);
}

static void add_item(BundleWriter *writer, CacheTable table, const Key *key, const Bytes *item) {
    begin(writer);
    item_seal(table, key, item, &writer->out);
    bytes_append_number(&writer->index, table, 1);
    bytes_append(&writer->index, key->bytes, KEY_SIZE);
    bytes_append_number(&writer->index, item->size + SEAL_SIZE, 4);
    writer->count++;
}

void bundle_add_entry(BundleWriter *writer, const Entry *entry) {
    add_item(writer, TABLE_RECORD, &entry->key, &entry->encoded);
    if (tfind(&entry->code_key, &writer->code_keys, key_compare))
        return;
    Key *copy = NEW(Key);
    *copy = entry->code_key;
    must(tsearch(copy, &writer->code_keys, key_compare));
    add_item(writer, TABLE_CODE, &entry->code_key, &entry->code);
}

void bundle_add_tuning(BundleWriter *writer, const Key *key, const Bytes *tuning) {
    add_item(writer, TABLE_TUNING, key, tuning);
}

void bundle_finish(BundleWriter *writer) {
    begin(writer);
    bytes_append_number(&writer->index, writer->count, COUNT_SIZE);
    Key checksum = key_of_bytes(writer->index.data, writer->index.size);
    bytes_append(&writer->out, writer->index.data + HEADER_SIZE, writer->index.size - HEADER_SIZE);
    bytes_append(&writer->out, checksum.bytes, KEY_SIZE);
}

void bundle_writer_free(BundleWriter *writer) {
    bytes_free(&writer->out);
    bytes_free(&writer->index);
    tdestroy(writer->code_keys, free);
    *writer = (BundleWriter){0};
}
