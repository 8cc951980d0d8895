#include "protocol/base/arena.h"

#include <setjmp.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CHUNK = 4 << 10, LARGEST_CHUNK = 256 << 10 };

struct ArenaChunk {
    struct ArenaChunk *next;
    size_t used, size;
    alignas(max_align_t) char bytes[];
};

struct ArenaScope {
    jmp_buf escape;
    Error *error;
};

bool arena_run(Arena *arena, void (*work)(void *context), void *context, Error *error) {
    struct ArenaScope scope = {.error = error}, *outer = arena->scope;
    arena->scope = &scope;
    if (setjmp(scope.escape)) {
        arena->scope = outer;
        return false;
    }
    work(context);
    arena->scope = outer;
    return true;
}

bool arena_attempt(Arena *arena, void (*work)(void *context), void *context) {
    Error error;
    if (arena_run(arena, work, context, &error))
        return true;
    if (error.code != ERROR_INVALID_REQUEST)
        arena_fail(arena, error.code, error.path, "%s", error.message);
    return false;
}

void arena_fail(Arena *arena, ErrorCode code, const char *path, const char *format, ...) {
    char message[sizeof arena->scope->error->message + 4]; // longer, so that fail() does the cutting
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fail(arena->scope->error, code, path, "%s", message);
    longjmp(arena->scope->escape, 1);
}

static struct ArenaChunk *add_chunk(Arena *arena, size_t needed) {
    size_t size = arena->bytes < FIRST_CHUNK ? FIRST_CHUNK : arena->bytes;
    size = size > LARGEST_CHUNK ? LARGEST_CHUNK : size;
    size = size < needed ? needed : size;
    if (arena->limit && arena->bytes + size > arena->limit)
        arena_fail(arena, ERROR_OUT_OF_MEMORY, NULL, "past the memory limit of %zu bytes", arena->limit);
    struct ArenaChunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk)
        arena_fail(arena, ERROR_OUT_OF_MEMORY, NULL, "out of memory");
    *chunk = (struct ArenaChunk){.next = arena->chunks, .size = size};
    arena->bytes += size;
    return arena->chunks = chunk;
}

_Noreturn void arena_broken(Arena *arena, const char *function, const char *condition) {
    arena_fail(arena, ERROR_INTERNAL, NULL, "a fault in weft, please report it: %s expects %s", function,
               condition);
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4)
        arena_fail(arena, ERROR_OUT_OF_MEMORY, NULL, "out of memory");
    bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    struct ArenaChunk *chunk = arena->chunks;
    if (!chunk || chunk->size - chunk->used < bytes)
        chunk = add_chunk(arena, bytes);
    chunk->used += bytes;
    return memset(chunk->bytes + chunk->used - bytes, 0, bytes);
}

void *arena_copy(Arena *arena, const void *items, size_t count, size_t size) {
    void *copy = arena_alloc(arena, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

void *arena_grow(Arena *arena, void *items, size_t count, size_t size) {
    // The capacity is implicit: the next power of two, and at least 4.
    if (count != 0 && (count < 4 || (count & (count - 1)) != 0))
        return items;
    void *larger = arena_alloc(arena, count ? 2 * count : 4, size);
    return count ? memcpy(larger, items, count * size) : larger;
}

void arena_free(Arena *arena) {
    for (struct ArenaChunk *chunk = arena->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    arena->chunks = NULL;
    arena->bytes = 0;
}

// Lengthens the text by `size` bytes and returns where they start.
static char *text_extend(Text *text, size_t size) {
    if (!text->data || text->capacity - text->size <= size) {
        size_t capacity = 2 * text->capacity + size + 1;
        char *larger = arena_alloc(text->arena, capacity, 1);
        text->data = text->data ? memcpy(larger, text->data, text->size) : larger;
        text->capacity = capacity;
    }
    text->size += size;
    text->data[text->size] = '\0';
    return text->data + text->size - size;
}

void text_append(Text *text, const char *bytes, size_t size) {
    char *end = text_extend(text, size);
    if (size)
        memcpy(end, bytes, size);
}

static void text_vprintf(Text *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int size = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (size < 0)
        arena_fail(text->arena, ERROR_OUT_OF_MEMORY, NULL, "out of memory");
    vsnprintf(text_extend(text, (size_t)size), (size_t)size + 1, format, arguments);
}

void text_printf(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

char *arena_printf(Arena *arena, const char *format, ...) {
    Text text = {.arena = arena};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    return text.data;
}
