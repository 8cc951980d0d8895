// Users' words in our messages: quoting them safely, and guessing what a misspelt one meant.
#ifndef WEFT_PROTOCOL_BASE_SPELLING_H
#define WEFT_PROTOCOL_BASE_SPELLING_H

#include <stdbool.h>

// Returned by value, so that `spelling_show(word).text` can be an argument of printf.
typedef struct {
    char text[200];
} Phrase;

// The word as printable ASCII, with other bytes escaped and a long tail cut.
Phrase spelling_show(const char *word);

// `; did you mean "left"?` if one of `names` is near, else `; expected one of: ...`. The list ends with NULL.
Phrase spelling_hint(const char *word, const char *const *names);

// The index of `word` in such a list, or -1.
int spelling_find(const char *word, const char *const *names);

// Whether it is one of A-Z, a-z, 0-9 and _, whatever the locale.
bool spelling_is_word_character(char c);

// Whether it matches [A-Za-z_][A-Za-z0-9_]*.
bool spelling_is_identifier(const char *word);

#endif
