// The words of a formula or of a derived number, which follow Python's. They are read one at a time, inside
// arena_run(), and each knows its column. A line's end outside brackets ends a statement.
#ifndef WEFT_PROTOCOL_REQUEST_TOKENS_H
#define WEFT_PROTOCOL_REQUEST_TOKENS_H

#include "protocol/request/request.h"

typedef enum {
    TOKEN_END,
    TOKEN_NAME,
    TOKEN_INTEGER,
    TOKEN_REAL,
    TOKEN_SYMBOL, // an operator, a bracket, or one of `if and or not`
} TokenKind;

typedef struct {
    const char *line; // where its line starts
    int column;       // from 1
} Place;

typedef struct {
    TokenKind kind;
    const char *text;
    Place place;
    int64_t integer;
    double real;
} Token;

typedef struct {
    Arena *arena;
    const char *path; // of the field that is blamed
    const char *rest, *line;
    Token next;
    int brackets;                   // that are open after `next`
    int depth;                      // of the parser's recursion
    Text spelling;                  // what has been taken, evenly spaced and without comments
    bool ends_operand, wants_space; // of the last token taken
} Tokens;

// Starts on the statement at `text`. When `next` is its TOKEN_END, `rest` is the text after it.
Tokens tokens_start(Arena *arena, const char *path, const char *text);

Token tokens_take(Tokens *tokens);
bool tokens_at(const Tokens *tokens, const char *symbol);
bool tokens_accept(Tokens *tokens, const char *symbol);

// Takes the bracket that closes `opening`.
void tokens_close(Tokens *tokens, const Token *opening);

// Around each level of nesting, which is limited so that the stack is.
void tokens_enter(Tokens *tokens);
void tokens_leave(Tokens *tokens);

_Noreturn void tokens_fail(const Tokens *tokens, Place place, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// "expected `wanted`, but found ...", at the next token.
_Noreturn void tokens_unexpected(const Tokens *tokens, const char *wanted);

// Whether it is one of `if and or not inf nan`, which can name nothing.
bool tokens_is_reserved(const char *word);

#endif
