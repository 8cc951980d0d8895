// Changing the bytes of a request seldom leaves a valid one. So most mutations here change the parsed
// document: a number moves to an edge or becomes a variable, an entry comes or goes, a piece of a formula is
// rewritten, or a fresh request is drawn.
#include "tests/reference/random.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

enum { MOST_PLACES = 2048 };

typedef struct {
    json_t *parent, *value;
    const char *key; // NULL in a list
    size_t index;
} Place;

typedef struct {
    Place places[MOST_PLACES];
    int count;
} Places;

static void collect(json_t *json, Places *all) {
    size_t index = 0;
    void *member = json_object_iter(json);
    while (all->count < MOST_PLACES && (member || index < json_array_size(json))) {
        json_t *value = member ? json_object_iter_value(member) : json_array_get(json, index);
        all->places[all->count++] = (Place){json, value, json_object_iter_key(member), index++};
        collect(value, all);
        member = json_object_iter_next(json, member);
    }
}

static void replace(const Place *place, json_t *value) {
    if (place->key)
        json_object_set_new(place->parent, place->key, value);
    else
        json_array_set_new(place->parent, place->index, value);
}

static json_t *other_integer(Dice *dice, json_int_t old) {
    uint64_t power = UINT64_C(1) << dice_below(dice, 64), near = (uint64_t)dice_between(dice, -2, 2);
    const uint64_t choices[] = {
        near, (uint64_t)old + near, (uint64_t)old * 2, -(uint64_t)old, power, power + near, -power};
    return json_integer((json_int_t)DICE_PICK(dice, choices));
}

static void make_variable(Dice *dice, json_t *request, const Place *place) {
    char name[] = {'W', (char)('0' + dice_below(dice, 4)), '\0'};
    static const char *const DERIVED[] = {"%s",         "%s",       "(%s + 127) // 128", "2 * %s + 1",
                                          "max(%s, 3)", "64 // %s", "-%s %% 5"};
    replace(place, json_sprintf(DICE_PICK(dice, DERIVED), name));
    if (!json_object_get(request, "vars"))
        json_object_set_new(request, "vars", json_object());
    json_int_t max = (json_int_t)(UINT64_MAX >> dice_between(dice, 1, 63));
    json_object_set_new(json_object_get(request, "vars"), name,
                        json_pack("{sIsI}", "min", dice_chance(dice, 20) ? -max : 0, "max", max));
}

typedef struct {
    int start, size;
} Piece;

// A number or a name, with the brackets that follow it.
static Piece some_operand(Dice *dice, const char *text) {
    int length = (int)strlen(text), start = dice_below(dice, length + 1);
    while (start < length && !isalnum((unsigned char)text[start]))
        start++;
    while (start > 0 && (isalnum((unsigned char)text[start - 1]) || strchr("_.", text[start - 1])))
        start--;
    int end = start;
    for (int depth = 0;
         text[end] && (depth > 0 || isalnum((unsigned char)text[end]) || strchr("_.([", text[end])); end++)
        depth += (strchr("([", text[end]) != NULL) - (strchr(")]", text[end]) != NULL);
    return (Piece){start, end - start};
}

// In a form, @ stands for the operand that is replaced, # for any other, and $ for an axis.
static json_t *rewritten(Dice *dice, const char *text, json_t *axes) {
    static const char *const FORMS[] = {
        "#",
        "$",
        "0",
        "-1",
        "0x7fffffffffffffff",
        "1e38",
        "nan",
        "(@ + #)",
        "(@ - 1)",
        "(@ * #)",
        "(@ * 4611686018427387904)",
        "(@ / #)",
        "(@ // #)",
        "(@ // 16)",
        "(@ % 16)",
        "(@ % -3)",
        "(@ << #)",
        "(@ >> 1)",
        "(@ ^ $)",
        "(@ & 7)",
        "(32 * @ + $)",
        "(@ < #)",
        "(@ and not #)",
        "(-@)",
        "where(#, @, #)",
        "min(@, $)",
        "clamp(@, 0, #)",
        "i32(@)",
        "bit(@)",
        "f4e2m1(@)",
        "f8e8m0(@)",
        "c64(@)",
        "imag(@)",
        "complex(@, #)",
        "bits(@)",
        "exp(@)",
        "ceil_pow2(@)",
        "sum_over(@, $)",
        "max_over(@, $)",
        "min_over(@, $, $)",
        "segment(@, $)",
        "if #: @",
        "@ +",
        "@ max",
        "@\n",
    };
    Piece old = some_operand(dice, text);
    char *result;
    size_t size;
    FILE *out = open_memstream(&result, &size);
    fprintf(out, "%.*s", old.start, text);
    for (const char *at = DICE_PICK(dice, FORMS); *at; at++) {
        void *axis = json_object_iter(axes);
        for (int skip = dice_below(dice, (int)json_object_size(axes) + !axis); skip > 0; skip--)
            axis = json_object_iter_next(axes, axis);
        Piece piece = *at == '#' ? some_operand(dice, text) : old;
        if (*at == '@' || *at == '#')
            fprintf(out, "%.*s", piece.size, text + piece.start);
        else if (*at == '$' && axis)
            fputs(json_object_iter_key(axis), out);
        else
            fputc(*at, out);
    }
    fputs(text + old.start + old.size, out);
    fclose(out);
    json_t *json = json_string(result);
    free(result);
    return json;
}

// False if the move has no formula.
static bool change_statement(Dice *dice, json_t *request) {
    json_t *moves = json_object_get(request, "moves");
    json_t *move = json_array_size(moves)
                       ? json_array_get(moves, (size_t)dice_below(dice, (int)json_array_size(moves)))
                       : request;
    json_t *formula = json_object_get(move, "formula");
    size_t index = (size_t)dice_below(dice, (int)json_array_size(formula) + !json_array_size(formula));
    const char *text = json_string_value(json_is_array(formula) ? json_array_get(formula, index) : formula);
    if (!text)
        return false;
    Place place = {json_is_array(formula) ? formula : move, .key = json_is_array(formula) ? NULL : "formula",
                   .index = index};
    replace(&place, rewritten(dice, text, json_object_get(move, "axes")));
    return true;
}

static void change(Dice *dice, json_t *request) {
    static Places all;
    if (dice_chance(dice, 50) && change_statement(dice, request))
        return;
    all.count = 0;
    collect(request, &all);
    if (all.count == 0)
        return;
    const Place *place = &all.places[dice_below(dice, all.count)],
                *donor = &all.places[dice_below(dice, all.count)];
    for (int tries = 0;
         tries < 200 && (json_typeof(donor->value) != json_typeof(place->value) || donor == place); tries++)
        donor = &all.places[dice_below(dice, all.count)];
    if (json_is_integer(place->value) && dice_chance(dice, 70))
        replace(place, other_integer(dice, json_integer_value(place->value)));
    else if (json_is_integer(place->value) && dice_chance(dice, 50))
        make_variable(dice, request, place);
    else if (dice_chance(dice, 40))
        place->key ? json_object_del(place->parent, place->key)
                   : json_array_remove(place->parent, place->index);
    else if (!place->key && dice_chance(dice, 60))
        json_array_insert_new(place->parent, place->index, json_deep_copy(donor->value));
    else
        replace(place, json_deep_copy(donor->value));
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    Dice dice = {seed};
    json_t *request = NULL;
    if (dice_chance(&dice, 4)) {
        RandomRequest random = (dice_chance(&dice, 60) ? random_formula : random_request)(
            seed, INT64_C(1) << dice_between(&dice, 4, 34));
        request = random.request;
        json_decref(random.values);
    } else if (dice_chance(&dice, 70) && (request = json_loadb((const char *)data, size, 0, NULL))) {
        if (dice_chance(&dice, 30))
            json_object_del(request, "dst"); // then any source has a destination that fits
        change(&dice, request);
    }
    char *text = request ? json_dumps(request, JSON_COMPACT) : NULL;
    json_decref(request);
    size_t length = text ? strnlen(text, most + 1) : 0;
    if (text && length <= most)
        memcpy(data, text, length); // NOLINT(bugprone-not-null-terminated-result): an input is bytes
    free(text);
    return length > 0 && length <= most ? length : LLVMFuzzerMutate(data, size, most);
}
