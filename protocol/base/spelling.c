#include "protocol/base/spelling.h"

#include "protocol/base/integers.h"

#include <stdio.h>
#include <string.h>

enum { LONGEST_SHOWN = 64, LONGEST_COMPARED = 32 };

Phrase spelling_show(const char *word) {
    Phrase shown = {0};
    int size = 0;
    for (; *word && size < LONGEST_SHOWN; word++) {
        unsigned char byte = (unsigned char)*word;
        if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\')
            size += snprintf(shown.text + size, 5, "\\x%02x", byte);
        else
            shown.text[size++] = *word;
    }
    if (*word)
        memcpy(shown.text + size, "...", 4);
    return shown;
}

static bool same_letter(char a, char b) {
    return (a | ' ') == (b | ' ');
}

// Insertions, deletions, replacements and swaps of neighbours, ignoring letter case.
static int edit_distance(const char *a, const char *b) {
    int rows = (int)strnlen(a, LONGEST_COMPARED), columns = (int)strnlen(b, LONGEST_COMPARED);
    int cost[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1] = {0};
    for (int i = 0; i <= rows; i++)
        for (int j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] = (int)min64(min64(cost[i - 1][j], cost[i][j - 1]) + 1,
                                    cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                cost[i][j] = (int)min64(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[rows][columns];
}

static void append(Phrase *phrase, const char *text) {
    size_t size = strlen(phrase->text);
    snprintf(phrase->text + size, sizeof phrase->text - size, "%s", text);
}

Phrase spelling_hint(const char *word, const char *const *names) {
    const char *nearest = NULL;
    int least = (int)strnlen(word, LONGEST_COMPARED) / 3 + 2;
    for (const char *const *name = names; *name; name++) {
        int distance = edit_distance(word, *name);
        if (distance < least) {
            least = distance;
            nearest = *name;
        }
    }
    Phrase hint = {0};
    if (nearest) {
        append(&hint, "; did you mean \"");
        append(&hint, nearest);
        append(&hint, "\"?");
        return hint;
    }
    for (const char *const *name = names; *name; name++) {
        append(&hint, name == names ? "; expected one of: " : ", ");
        append(&hint, *name);
    }
    return hint;
}

int spelling_find(const char *word, const char *const *names) {
    for (int i = 0; names[i]; i++)
        if (names[i][0] == word[0] && strcmp(word, names[i]) == 0)
            return i;
    return -1;
}

bool spelling_is_word_character(char c) {
    return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

bool spelling_is_identifier(const char *word) {
    const char *end = word;
    while (spelling_is_word_character(*end))
        end++;
    return *word > '9' && !*end;
}
