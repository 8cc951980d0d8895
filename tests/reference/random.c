#include "tests/reference/random.h"

#include "tests/reference/view.h"

#include <string.h>

typedef struct {
    Dice dice;
    int64_t most;
    int tables;
} Maker;

// Sizes of 1, 2 and 4 bytes are the common ones.
static const ElementType *any_type(Maker *maker, bool real) {
    static const char *const COMMON[] = {"u8", "f16", "bf16", "f32"};
    if (dice_chance(&maker->dice, 40))
        return element_type(DICE_PICK(&maker->dice, COMMON));
    return &ELEMENT_TYPES[dice_below(&maker->dice, real ? ELEMENT_REAL_TYPE_COUNT : ELEMENT_TYPE_COUNT)];
}

static json_t *with_word(json_t *object, const char *key, const char *word) {
    json_object_set_new(object, key, json_string(word));
    return object;
}

static json_t *typed_view(Maker *maker, const ElementType *type, RandomShape shape, int steps,
                          bool one_to_one) {
    RandomViewOptions options = {steps, one_to_one, &maker->tables};
    return with_word(random_view(&maker->dice, shape, options), "dtype", type->name);
}

static json_t *any_value(Maker *maker, const ElementType *type) {
    static const char *const SPECIAL[] = {"inf", "-inf", "nan"};
    static const double REAL[] = {-0.0, 0.1, -1.5, 1e-6, 1000.3, 1e30};
    if (type->kind == 'i' || type->kind == 'u' || dice_chance(&maker->dice, 30))
        return json_integer(dice_between(&maker->dice, type->kind == 'u' ? 0 : -128, 127));
    return dice_chance(&maker->dice, 25) ? json_string(DICE_PICK(&maker->dice, SPECIAL))
                                         : json_real(DICE_PICK(&maker->dice, REAL));
}

// Often one scale for each channel, or a single one.
static json_t *scale_view(Maker *maker, RandomShape shape) {
    const ElementType *type = dice_chance(&maker->dice, 60) ? element_type("f32") : any_type(maker, true);
    if (dice_chance(&maker->dice, 40))
        return typed_view(maker, type, shape, dice_below(&maker->dice, 3), false);
    json_t *lengths = json_array(), *strides = json_array();
    for (int dim = 0, channel = dice_below(&maker->dice, shape.rank + 1); dim < shape.rank; dim++) {
        json_array_append_new(lengths, json_integer(shape.lengths[dim]));
        json_array_append_new(strides, json_integer(dim == channel));
    }
    return json_pack("{sssoso}", "dtype", type->name, "shape", lengths, "strides", strides);
}

static void add_conversion(Maker *maker, json_t *move, RandomShape shape) {
    static const double SCALES[] = {0.5, 3, 1.0 / 255, -1.25, 1e-3};
    if (dice_chance(&maker->dice, 50)) {
        json_object_set_new(move, "scale",
                            dice_chance(&maker->dice, 50) ? scale_view(maker, shape)
                                                          : json_real(DICE_PICK(&maker->dice, SCALES)));
        if (dice_chance(&maker->dice, 30))
            with_word(move, "scale_op", "divide");
    }
    if (dice_chance(&maker->dice, 40))
        with_word(move, "round", "nearest");
}

static json_t *copy(Maker *maker, RandomShape shape) {
    bool converts = dice_chance(&maker->dice, 35), long_source = dice_chance(&maker->dice, 65);
    const ElementType *from = any_type(maker, converts), *to = converts ? any_type(maker, true) : from;
    int many = (int)dice_between(&maker->dice, 1, dice_chance(&maker->dice, 50) ? 3 : 6);
    int few = dice_chance(&maker->dice, 50) ? 0 : (int)dice_between(&maker->dice, 1, 2);
    json_t *move = json_pack("{so}", "src", typed_view(maker, from, shape, long_source ? many : few, false));
    json_object_set_new(move, "dst",
                        long_source && dice_chance(&maker->dice, 30)
                            ? with_word(json_object(), "dtype", to->name)
                            : typed_view(maker, to, shape, long_source ? few : many, true));
    if (dice_chance(&maker->dice, 40))
        json_object_set_new(move, "pad_value", any_value(maker, to));
    if (converts)
        add_conversion(maker, move, shape);
    return move;
}

// The shapes that make a planner choose: two long axes that change places, and tiny ones at either end.
static RandomShape permutation_shape(Maker *maker) {
    Dice *dice = &maker->dice;
    if (dice_chance(dice, 25))
        return random_shape(dice, maker->most);
    RandomShape shape = {.rank = (int)dice_between(dice, 2, dice_chance(dice, 85) ? 4 : RANDOM_RANK)};
    int order[RANDOM_RANK] = {0};
    dice_shuffle(dice, order, shape.rank);
    int64_t room = maker->most, side = 1;
    for (int i = 2; i < shape.rank; i++) {
        shape.lengths[order[i]] = room < 5 ? 1 : dice_between(dice, 2, 5);
        room /= shape.lengths[order[i]];
    }
    while ((side + 1) * (side + 1) <= room)
        side++;
    int64_t first = dice_chance(dice, 25) && room >= 8 ? dice_between(dice, 2, 8)
                                                       : dice_between(dice, (side + 1) / 2, side);
    int64_t second = dice_between(dice, (room / first + 1) / 2, room / first);
    shape.lengths[order[0]] = first > 16 && dice_chance(dice, 50) ? first / 16 * 16 : first;
    shape.lengths[order[1]] = second > 16 && dice_chance(dice, 50) ? second / 16 * 16 : second;
    return shape;
}

static json_t *permutation(Maker *maker) {
    RandomShape shape = permutation_shape(maker), upper = shape;
    int order[RANDOM_RANK] = {0};
    dice_shuffle(&maker->dice, order, shape.rank);
    bool reverse = dice_chance(&maker->dice, 35), converts = dice_chance(&maker->dice, 20);
    json_t *lengths = json_array(), *dims = json_array();
    for (int i = 0; i < shape.rank; i++) {
        int dim = reverse ? shape.rank - 1 - i : order[i];
        upper.lengths[i] = shape.lengths[dim];
        json_array_append_new(lengths, json_integer(shape.lengths[i]));
        json_array_append_new(dims, json_integer(dim));
    }
    json_t *move = json_pack("{s{sssos[{ssso}]}}", "src", "dtype", any_type(maker, converts)->name, "shape",
                             lengths, "chain", "op", "permute", "order", dims);
    if (converts) {
        json_object_set_new(move, "dst", with_word(json_object(), "dtype", any_type(maker, true)->name));
        add_conversion(maker, move, upper);
    }
    return move;
}

static json_t *fill(Maker *maker, RandomShape shape) {
    const ElementType *type = any_type(maker, false);
    json_t *dst = typed_view(maker, type, shape, dice_below(&maker->dice, 5), false);
    return json_pack("{soso}", "dst", dst, "value", any_value(maker, type));
}

// All its terms are whole and not negative, so that the order of the additions does not matter.
static json_t *sum(Maker *maker, RandomShape shape) {
    static const char *const TYPES[] = {"f64", "f32", "f16", "bf16", "i32", "i64", "u32", "u64"};
    const ElementType *to = element_type(DICE_PICK(&maker->dice, TYPES));
    const ElementType *from = dice_chance(&maker->dice, 70) ? to : any_type(maker, true);
    json_t *src = typed_view(maker, from, shape, dice_below(&maker->dice, 3), false);
    json_t *dst = typed_view(maker, to, shape, dice_below(&maker->dice, 5), false);
    json_t *move = json_pack("{sososssi}", "src", src, "dst", dst, "mode", "add", "pad_value",
                             dice_below(&maker->dice, 2));
    if (dice_chance(&maker->dice, 20))
        json_object_set_new(move, "scale",
                            dice_chance(&maker->dice, 50) ? json_integer(2) : scale_view(maker, shape));
    return move;
}

static json_t *any_move(Maker *maker) {
    int kind = dice_below(&maker->dice, 100);
    if (kind < 25)
        return permutation(maker);
    RandomShape shape = random_shape(&maker->dice, maker->most);
    return (kind < 35 ? fill : kind < 43 ? sum : copy)(maker, shape);
}

static void name_buffer(json_t *move, const char *role, int number) {
    if (strcmp(role, "dst") == 0 && !json_object_get(move, role))
        json_object_set_new(move, role, json_object());
    if (json_is_object(json_object_get(move, role)))
        json_object_set_new(json_object_get(move, role), "buffer", json_sprintf("%s%d", role, number));
}

static json_t *unrelated_moves(Maker *maker, int count) {
    json_t *moves = json_array();
    for (int i = 0; i < count; i++) {
        json_t *move = any_move(maker);
        name_buffer(move, "src", i);
        name_buffer(move, "scale", i);
        name_buffer(move, "dst", i);
        json_array_append_new(moves, move);
    }
    return moves;
}

// Equal parts of one buffer, side by side or interleaved, are joined into it or split out of it.
static json_t *sliced_moves(Maker *maker, int count) {
    RandomShape part = random_shape(&maker->dice, maker->most);
    if (part.rank == 0 || part.lengths[0] == 0)
        part = (RandomShape){1, {1}};
    int dim = dice_below(&maker->dice, part.rank);
    int64_t n = part.lengths[dim];
    bool interleaved = n > 0 && dice_chance(&maker->dice, 30), joins = dice_chance(&maker->dice, 60);
    const ElementType *type = any_type(maker, false);
    RandomShape all = part;
    all.lengths[dim] *= count;
    json_t *whole =
        with_word(typed_view(maker, type, all, dice_below(&maker->dice, 3), true), "buffer", "whole");
    json_t *moves = json_array();
    for (int i = 0; i < count; i++) {
        json_t *slice = json_deep_copy(whole);
        json_array_append_new(json_object_get(slice, "chain"),
                              json_pack("{sssisIsIsi}", "op", "slice", "dim", dim, "begin",
                                        (json_int_t)(interleaved ? i : i * n), "end",
                                        (json_int_t)(interleaved ? count * n : (i + 1) * n), "step",
                                        interleaved ? count : 1));
        json_t *other = typed_view(maker, type, part, dice_below(&maker->dice, 3), !joins);
        json_t *move = json_pack("{soso}", "src", joins ? other : slice, "dst", joins ? slice : other);
        name_buffer(move, joins ? "src" : "dst", i);
        json_array_append_new(moves, move);
    }
    json_decref(whole);
    return moves;
}

typedef struct {
    Dice *dice;
    json_t *declarations, *values;
    json_t *choices; // by number: its variable's name, or null to leave it
    int percent;
} Chooser;

static json_t *declare(Chooser *chooser, json_t *value, json_t *declaration) {
    json_t *name = json_sprintf("V%zu", json_object_size(chooser->values));
    json_object_set(chooser->values, json_string_value(name), value);
    json_object_set_new(chooser->declarations, json_string_value(name), declaration);
    return name;
}

static json_t *declare_integer(Chooser *chooser, json_t *value) {
    json_int_t number = json_integer_value(value), size = number < 0 ? -number : number;
    const json_int_t tops[] = {size, 4 * size + 3, size + 65536, size + (INT64_C(1) << 40)};
    json_int_t max = DICE_PICK(chooser->dice, tops), multiple = 1;
    json_int_t min = number < 0 ? -max : number > 0 && dice_chance(chooser->dice, 40);
    if (dice_chance(chooser->dice, 30))
        while (multiple < 64 && number % (2 * multiple) == 0)
            multiple *= 2;
    return declare(chooser, value, json_pack("{sIsIsI}", "min", min, "max", max, "multiple", multiple));
}

// A number gets the same variable wherever it stands, which keeps a shared layout shared. Returns the name
// that replaces it, or NULL.
static json_t *choose(Chooser *chooser, json_t *number, bool is_element) {
    bool has_room = json_object_size(chooser->values) < 12;
    if (is_element) {
        if (!json_is_number(number) || !has_room || !dice_chance(chooser->dice, 50))
            return NULL;
        return json_is_integer(number) && dice_chance(chooser->dice, 60)
                   ? declare_integer(chooser, number)
                   : declare(chooser, number, json_pack("{ss}", "type", "float"));
    }
    char key[24];
    snprintf(key, sizeof key, "%lld", (long long)json_integer_value(number));
    if (!json_object_get(chooser->choices, key))
        json_object_set_new(chooser->choices, key,
                            has_room && dice_chance(chooser->dice, chooser->percent)
                                ? declare_integer(chooser, number)
                                : json_null());
    json_t *name = json_object_get(chooser->choices, key);
    return json_is_string(name) ? json_incref(name) : NULL;
}

static void replace_numbers(Chooser *chooser, json_t *object) {
    const char *key;
    json_t *json, *item, *name;
    size_t i;
    json_object_foreach(object, key, json) {
        bool is_element = reference_is_among(key, " value pad_value scale ");
        bool may_vary = reference_is_among(
            key, " shape strides offset lengths length coefficients left right begin end step index shift "
                 "size modulus tilde_begin tilde_slice dot_slice ratio k0 m k1 ");
        if (json_is_object(json))
            replace_numbers(chooser, json);
        json_array_foreach(json, i, item) {
            bool is_inferred = json_integer_value(item) == -1 && strcmp(key, "lengths") == 0;
            if (json_is_object(item))
                replace_numbers(chooser, item);
            else if (may_vary && !is_inferred && (name = choose(chooser, item, false)))
                json_array_set_new(json, i, name);
        }
        if (json_is_number(json) && (may_vary || is_element) && (name = choose(chooser, json, is_element)))
            json_object_set_new(object, key, name);
    }
}

json_t *random_variables(Dice *dice, json_t *request) {
    Chooser chooser = {dice, json_object(), json_object(), json_object(), dice_chance(dice, 70) ? 25 : 80};
    replace_numbers(&chooser, request);
    json_object_set_new(request, "vars", chooser.declarations);
    json_decref(chooser.choices);
    return chooser.values;
}

RandomRequest random_request(uint64_t seed, int64_t most) {
    Maker maker = {{seed * 0x2545F4914F6CDD1D}, most, 0};
    json_t *request;
    if (dice_chance(&maker.dice, 85)) {
        request = any_move(&maker);
    } else {
        int count = (int)dice_between(&maker.dice, 2, 4);
        maker.most = most / count + 1;
        request = json_pack("{so}", "moves",
                            (dice_chance(&maker.dice, 50) ? sliced_moves : unrelated_moves)(&maker, count));
    }
    json_t *values = dice_chance(&maker.dice, 35) ? random_variables(&maker.dice, request) : json_object();
    return (RandomRequest){request, values};
}

void random_request_free(RandomRequest random) {
    json_decref(random.request);
    json_decref(random.values);
}
