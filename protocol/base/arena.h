// One arena holds everything that is made for one request, and is freed at once.
//
// Work on an arena runs inside arena_run(). There an allocation never returns NULL: when memory runs out,
// or the work calls arena_fail(), control jumps back and arena_run() returns false. Nothing leaks, provided
// that the work holds no resource outside the arena; acquire those before arena_run() and release them after.
#ifndef WEFT_PROTOCOL_BASE_ARENA_H
#define WEFT_PROTOCOL_BASE_ARENA_H

#include "protocol/base/error.h"

#include <stddef.h>

// A zeroed Arena is empty and ready.
typedef struct {
    struct ArenaChunk *chunks;
    struct ArenaScope *scope;
    size_t bytes; // taken from malloc so far
    size_t limit; // of `bytes`; 0 for none
} Arena;

// Calls work(context). False, with `error` filled in, if it failed. Calls may nest.
bool arena_run(Arena *arena, void (*work)(void *context), void *context, Error *error);

// The same within other work, where there is a way on without it: false if it fails as ERROR_INVALID_REQUEST.
// Any other failure is the outer work's too.
bool arena_attempt(Arena *arena, void (*work)(void *context), void *context);

_Noreturn void arena_fail(Arena *arena, ErrorCode code, const char *path, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

// States one of weft's own invariants. If it is broken the work fails as ERROR_INTERNAL, in every build.
#define ARENA_ASSERT(arena, condition) ((condition) ? (void)0 : arena_broken(arena, __func__, #condition))
_Noreturn void arena_broken(Arena *arena, const char *function, const char *condition);

// Zeroed, and aligned for any type.
void *arena_alloc(Arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
#define ARENA_NEW(arena, type, count) ((type *)arena_alloc(arena, (size_t)(count), sizeof(type)))

void *arena_copy(Arena *arena, const void *items, size_t count, size_t size) __attribute__((returns_nonnull));
char *arena_printf(Arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));

// Makes room for one more item in an array that has only ever grown through this call.
void *arena_grow(Arena *arena, void *items, size_t count, size_t size) __attribute__((returns_nonnull));
// Appends a zeroed item and yields its address.
#define ARENA_PUSH(arena, items, count) \
    ((items) = arena_grow(arena, items, (size_t)(count), sizeof *(items)), &(items)[(count)++])

void arena_free(Arena *arena);

// A string that grows in an arena. `data` is NULL until the first append, and terminated after it.
typedef struct {
    Arena *arena;
    char *data;
    size_t size, capacity;
} Text;

void text_append(Text *text, const char *bytes, size_t size);
void text_printf(Text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
