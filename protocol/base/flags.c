#include "protocol/base/flags.h"

#include "protocol/base/integers.h"
#include "protocol/base/spelling.h"

#include <stdlib.h>
#include <string.h>

const char *flag_switch(const char *text, void *field) {
    *(bool *)field = strcmp(text, "1") == 0;
    return *(bool *)field || strcmp(text, "0") == 0 ? NULL : "0 or 1";
}

const char *flag_text(const char *text, void *field) {
    *(const char **)field = text;
    return NULL;
}

const char *flag_list(const char *text, void *field) {
    Words *words = field;
    words->items[words->count++] = text;
    return NULL;
}

static const struct {
    const char *suffix;
    double factor;
} UNITS[][10] = {
    [AMOUNT_COUNT] = {{"", 1}},
    [AMOUNT_BYTES] = {{"", 1},
                      {"K", 0x1p10},
                      {"M", 0x1p20},
                      {"G", 0x1p30},
                      {"T", 0x1p40},
                      {"KiB", 0x1p10},
                      {"MiB", 0x1p20},
                      {"GiB", 0x1p30},
                      {"TiB", 0x1p40}},
    [AMOUNT_MILLISECONDS] = {{"", 1e3}, {"ms", 1}, {"s", 1e3}, {"m", 6e4}, {"h", 36e5}, {"d", 864e5}},
};

bool flag_amount(const char *text, AmountKind kind, double least, double most, double *amount) {
    char *suffix;
    double number = strtod(text, &suffix);
    size_t digits = strspn(text, kind == AMOUNT_COUNT ? "0123456789" : "0123456789.");
    *amount = 0;
    for (int i = 0; digits && suffix == text + digits && UNITS[kind][i].suffix; i++)
        if (strcasecmp(suffix, UNITS[kind][i].suffix) == 0) {
            double scaled = number * UNITS[kind][i].factor;
            *amount = smaller(scaled, most);
            return scaled >= least && scaled <= most;
        }
    return false;
}

bool flag_set(const Flag *flag, const char *source, const char *text, void *settings, Error *error) {
    const char *expected = flag->read(text, (char *)settings + flag->offset);
    return !expected || fail(error, ERROR_INVALID_ARGUMENT, source, "expected %s, not \"%s\"", expected,
                             spelling_show(text).text);
}

// Takes the flag at words[*at], and its value.
static bool take_flag(const Flag *flags, char **words, int count, int *at, void *settings, Error *error) {
    const char *names[MAX_FLAGS + 1] = {0}, *word = words[*at], *equals = strchr(word, '=');
    for (int i = 0; i < MAX_FLAGS && flags[i].name; i++)
        names[i] = flags[i].name;
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    int index = spelling_find(strcmp(name, "-h") == 0 ? "--help" : name, names);
    if (index < 0)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL, "%s is not an option of this command%s",
                    spelling_show(name).text, spelling_hint(name, names).text);
    const Flag *flag = &flags[index];
    if (equals || !flag->value)
        return flag_set(flag, name, equals ? equals + 1 : "1", settings, error);
    if (++*at == count)
        return fail(error, ERROR_INVALID_ARGUMENT, name, "needs a value: %s", flag->value);
    return flag_set(flag, name, words[*at], settings, error);
}

bool flags_parse(const Flag *flags, char **words, int count, void *settings, Words *operands, Error *error) {
    bool only_operands = false;
    for (int at = 0; at < count; at++) {
        bool is_flag = !only_operands && words[at][0] == '-' && words[at][1];
        if (is_flag && strcmp(words[at], "--") == 0)
            only_operands = true;
        else if (is_flag && !take_flag(flags, words, count, &at, settings, error))
            return false;
        else if (!is_flag && !operands) // the word is not shown: it may be a stray address with a password
            return fail(error, ERROR_INVALID_ARGUMENT, NULL, "a value follows no option; see --help");
        else if (!is_flag)
            flag_list(words[at], operands);
    }
    return true;
}

static int width_of(const Flag *flag) {
    return (int)(strlen(flag->name) + (flag->value ? 1 + strlen(flag->value) : 0));
}

void flags_print_help(const Flag *flags, FILE *out) {
    int widest = 0;
    for (const Flag *flag = flags; flag->name; flag++)
        widest = (int)max64(widest, width_of(flag));
    for (const Flag *flag = flags; flag->name; flag++) {
        fprintf(out, "  %s%s%s%*s  %s", flag->name, flag->value ? " " : "", flag->value ? flag->value : "",
                widest - width_of(flag), "", flag->help);
        if (flag->fallback)
            fprintf(out, " (%s)", flag->fallback);
        fputc('\n', out);
    }
}
