#include "protocol/request/tokens.h"

#include "protocol/base/spelling.h"
#include "protocol/program/run.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const KEYWORDS[] = {"if", "and", "or", "not", NULL};

// Longer ones first. Some are here only to be refused with advice.
static const char *const SYMBOLS[] = {"//", "<<", ">>", "<=", ">=", "==", "!=", "+=", "-=", "*=", "/=", "**",
                                      "&&", "||", "+",  "-",  "*",  "/",  "%",  "&",  "|",  "^",  "<",  ">",
                                      "=",  "(",  ")",  "[",  "]",  ",",  ":",  ";",  "~",  "!",  "?",  NULL};

static const struct {
    const char *found, *advice;
} ADVICE[] = {
    {"**", "there are no powers: multiply, or use sqrt, exp or <<"},
    {"&&", "write \"and\""},
    {"||", "write \"or\""},
    {"!", "write \"not\""},
    {"~", "write e ^ -1"},
    {"?", "choose with where(c, a, b)"},
    {"if", "choose with where(c, a, b)"},
    {";", "give each statement its own line"},
    {":", "there are no slices: subscript with an axis"},
    {"-=", "add the negative with +="},
};

bool tokens_is_reserved(const char *word) {
    return spelling_find(word, KEYWORDS) >= 0 || strcmp(word, "inf") == 0 || strcmp(word, "nan") == 0;
}

void tokens_fail(const Tokens *tokens, Place place, const char *format, ...) {
    char message[sizeof(Error)], line[100];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    const char *start = place.line + strspn(place.line, " \t");
    snprintf(line, sizeof line, "%.*s", (int)strcspn(start, "\r\n"), start);
    arena_fail(tokens->arena, ERROR_INVALID_REQUEST, tokens->path, "column %d of \"%s\": %s", place.column,
               spelling_show(line).text, message);
}

void tokens_unexpected(const Tokens *tokens, const char *wanted) {
    const Token *found = &tokens->next;
    if (found->kind == TOKEN_END)
        tokens_fail(tokens, found->place, "expected %s, but nothing follows", wanted);
    const char *advice = "";
    for (size_t i = 0; i < sizeof ADVICE / sizeof *ADVICE; i++)
        if (strcmp(found->text, ADVICE[i].found) == 0)
            advice = ADVICE[i].advice;
    tokens_fail(tokens, found->place, "expected %s, but found \"%s\"%s%s", wanted,
                spelling_show(found->text).text, *advice ? "; " : "", advice);
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static const char *take_text(Tokens *tokens, size_t size) {
    char *text = ARENA_NEW(tokens->arena, char, size + 1);
    memcpy(text, tokens->rest, size);
    tokens->rest += size;
    return text;
}

static int base_of(const char *number) {
    if (number[0] != '0')
        return 10;
    switch (number[1] | ' ') {
    case 'x': return 16;
    case 'o': return 8;
    case 'b': return 2;
    default: return 10;
    }
}

// Letters that follow a number are taken with it, and make it a bad one.
static size_t number_size(const char *text) {
    bool is_decimal = base_of(text) == 10;
    size_t size = 1;
    while (spelling_is_word_character(text[size]) || text[size] == '.' ||
           (is_decimal && (text[size - 1] | ' ') == 'e' && (text[size] == '+' || text[size] == '-')))
        size++;
    return size;
}

// Without the underscores that stand between digits, or NULL if it holds anything but `allowed` otherwise.
static const char *plain_digits(Arena *arena, const char *text, const char *digits, const char *allowed) {
    char *plain = ARENA_NEW(arena, char, strlen(text) + 1), *end = plain;
    for (const char *at = text; *at; at++) {
        if (*at == '_' && (at == text || strchr(digits, at[-1])) && at[1] && strchr(digits, at[1]))
            continue;
        if (!strchr(digits, *at) && !strchr(allowed, *at))
            return NULL;
        *end++ = *at;
    }
    return *plain ? plain : NULL;
}

static void read_integer(const Tokens *tokens, Token *token, const char *digits, int base) {
    errno = 0;
    unsigned long long number = strtoull(digits, NULL, base);
    bool is_least = number == 1ULL << 63 && !tokens->wants_space && tokens->spelling.size > 0 &&
                    tokens->spelling.data[tokens->spelling.size - 1] == '-';
    if (errno == ERANGE || (base == 10 && number > INT64_MAX && !is_least))
        tokens_fail(tokens, token->place,
                    "%s does not fit i64; write a real with a point, or a pattern of 64 bits in hexadecimal",
                    spelling_show(token->text).text);
    if (base == 10 && digits[0] == '0' && number != 0)
        tokens_fail(tokens, token->place, "an integer does not start with 0; octal starts with 0o");
    token->kind = TOKEN_INTEGER;
    token->integer = (int64_t)number;
}

static void read_number(Tokens *tokens, Token *token) {
    static const char *const DIGITS[] = {
        [2] = "01", [8] = "01234567", [10] = "0123456789", [16] = "0123456789abcdefABCDEF"};
    int base = base_of(tokens->rest);
    token->text = take_text(tokens, number_size(tokens->rest));
    const char *digits = plain_digits(tokens->arena, token->text + (base == 10 ? 0 : 2), DIGITS[base],
                                      base == 10 ? ".eE+-" : "");
    if (!digits)
        tokens_fail(tokens, token->place, "\"%s\" is not a number%s", spelling_show(token->text).text,
                    tokens->rest[-1] == 'j' ? "; write complex(0, 1) for the imaginary unit" : "");
    if (base != 10 || !strpbrk(digits, ".eE")) {
        read_integer(tokens, token, digits, base);
        return;
    }
    NamedValue value;
    Error error;
    if (!named_value_parse("", digits, &value, &error))
        tokens_fail(tokens, token->place, "%s", error.message);
    token->kind = TOKEN_REAL;
    token->real = value.is_float ? value.real : (double)value.integer;
}

static void read_word(Tokens *tokens, Token *token) {
    const char *at = tokens->rest;
    size_t size = 1;
    while (spelling_is_word_character(at[size]))
        size++;
    // After a store's target these are operators. Anywhere else, max and min are names like any other.
    bool combines =
        tokens->ends_operand && (strncmp(at, "max=", 4) == 0 || strncmp(at, "min=", 4) == 0) && at[4] != '=';
    token->text = take_text(tokens, size + combines);
    if (combines || spelling_find(token->text, KEYWORDS) >= 0) {
        token->kind = TOKEN_SYMBOL;
    } else if (tokens_is_reserved(token->text)) {
        token->kind = TOKEN_REAL;
        token->real = token->text[0] == 'i' ? INFINITY : NAN;
    } else {
        token->kind = TOKEN_NAME;
    }
}

static void read_symbol(Tokens *tokens, Token *token) {
    const char *const *symbol = SYMBOLS;
    while (*symbol && (**symbol != *tokens->rest || ((*symbol)[1] && (*symbol)[1] != tokens->rest[1])))
        symbol++;
    if (*tokens->rest & 0x80)
        tokens_fail(tokens, token->place,
                    "this character is not ASCII; is it a typographic space, minus or times?");
    if (!*symbol)
        tokens_fail(tokens, token->place, "the character \"%s\" has no meaning here",
                    spelling_show((char[]){*tokens->rest, 0}).text);
    token->kind = TOKEN_SYMBOL;
    token->text = *symbol;
    tokens->rest += strlen(*symbol);
    tokens->brackets += (**symbol == '(' || **symbol == '[') - (**symbol == ')' || **symbol == ']');
}

static void skip_blanks(Tokens *tokens) {
    for (;;) {
        tokens->rest += strspn(tokens->rest, " \t\r");
        if (*tokens->rest == '#')
            tokens->rest += strcspn(tokens->rest, "\n");
        if (*tokens->rest != '\n' || tokens->brackets <= 0)
            return;
        tokens->line = ++tokens->rest;
    }
}

static void advance(Tokens *tokens) {
    skip_blanks(tokens);
    const char *at = tokens->rest;
    Token token = {TOKEN_END, "", .place = {tokens->line, (int)(at - tokens->line) + 1}};
    if (is_digit(at[0]) || (at[0] == '.' && is_digit(at[1])))
        read_number(tokens, &token);
    else if (spelling_is_word_character(*at))
        read_word(tokens, &token);
    else if (*at == '\n')
        tokens->rest++;
    else if (*at)
        read_symbol(tokens, &token);
    tokens->next = token;
}

Tokens tokens_start(Arena *arena, const char *path, const char *text) {
    Tokens tokens = {arena, path, text, text, .spelling = {.arena = arena}};
    advance(&tokens);
    return tokens;
}

// Spaces go around binary operators and keywords, and after commas and colons.
static void spell(Tokens *tokens, const Token *token) {
    bool is_mark = token->kind == TOKEN_SYMBOL && !token->text[1];
    bool opens = is_mark && strchr("([", *token->text), closes = is_mark && strchr(")]", *token->text);
    bool is_sign = is_mark && strchr("+-", *token->text) && !tokens->ends_operand;
    bool clings = closes || (is_mark && strchr(",:", *token->text)) || (opens && tokens->ends_operand);
    text_append(&tokens->spelling, " ", tokens->wants_space && !clings);
    text_append(&tokens->spelling, token->text, strlen(token->text));
    tokens->wants_space = !opens && !is_sign;
    tokens->ends_operand = token->kind != TOKEN_SYMBOL || closes;
}

Token tokens_take(Tokens *tokens) {
    Token token = tokens->next;
    if (token.kind != TOKEN_END) {
        spell(tokens, &token);
        advance(tokens);
    }
    return token;
}

bool tokens_at(const Tokens *tokens, const char *symbol) {
    return tokens->next.kind == TOKEN_SYMBOL && tokens->next.text[0] == symbol[0] &&
           strcmp(tokens->next.text, symbol) == 0;
}

bool tokens_accept(Tokens *tokens, const char *symbol) {
    bool found = tokens_at(tokens, symbol);
    if (found)
        tokens_take(tokens);
    return found;
}

void tokens_close(Tokens *tokens, const Token *opening) {
    const char *closing = opening->text[0] == '(' ? ")" : "]";
    if (tokens_accept(tokens, closing))
        return;
    if (tokens->next.kind == TOKEN_END || tokens->next.place.line != opening->place.line)
        tokens_fail(tokens, opening->place, "this \"%s\" is not closed", opening->text);
    tokens_unexpected(tokens, opening->text[0] == '(' ? "an operator or \")\"" : "an operator or \"]\"");
}

void tokens_enter(Tokens *tokens) {
    if (++tokens->depth > MAX_NESTING)
        tokens_fail(tokens, tokens->next.place, "is past the limit of %d levels of nesting", MAX_NESTING);
}

void tokens_leave(Tokens *tokens) {
    tokens->depth--;
}
