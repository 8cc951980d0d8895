#include "cache/bytes.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SMALL = 16 << 10 };

void *must(void *allocation) {
    if (!allocation) {
        fputs("weftd: out of memory\n", stderr);
        _exit(1); // not abort(), which during a write would blame the cache's file
    }
    return allocation;
}

char *bytes_extend(Bytes *bytes, size_t size) {
    if (!bytes->data || bytes->capacity - bytes->size <= size) {
        bytes->capacity = bytes->size + bytes->size / 2 + size + 32;
        bytes->data = must(realloc(bytes->data, bytes->capacity));
    }
    bytes->size += size;
    bytes->data[bytes->size] = '\0';
    return bytes->data + bytes->size - size;
}

void bytes_append(Bytes *bytes, const void *data, size_t size) {
    char *end = bytes_extend(bytes, size);
    if (size)
        memcpy(end, data, size);
}

void bytes_append_text(Bytes *bytes, const char *text) {
    bytes_append(bytes, text, strlen(text));
}

void bytes_cut(Bytes *bytes, size_t size) {
    bytes->size = size;
    if (bytes->data)
        bytes->data[size] = '\0';
}

void bytes_drop_front(Bytes *bytes, size_t size) {
    if (size == bytes->size) {
        bytes_free(bytes);
    } else if (size) {
        memmove(bytes->data, bytes->data + size, bytes->size - size);
        bytes_cut(bytes, bytes->size - size);
        if (bytes->capacity > SMALL && bytes->capacity / 4 > bytes->size)
            bytes->data = must(realloc(bytes->data, bytes->capacity = bytes->size + 1));
    }
}

void bytes_free(Bytes *bytes) {
    free(bytes->data);
    *bytes = (Bytes){0};
}

void bytes_append_number(Bytes *bytes, uint64_t number, int width) {
    unsigned char *out = (unsigned char *)bytes_extend(bytes, (size_t)width);
    for (int i = 0; i < width; i++)
        out[i] = (unsigned char)(number >> 8 * i);
}

uint64_t bytes_read_number(const void *data, int width) {
    uint64_t number = 0;
    for (int i = 0; i < width; i++)
        number |= (uint64_t)((const unsigned char *)data)[i] << 8 * i;
    return number;
}
