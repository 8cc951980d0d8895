// Random formulas, valid by construction, whose results are exact: there is no approximate function, and
// reals are summed only where the order cannot matter. Most look like real kernels, with packed views, axes
// in their order and reductions along the last, so that the fast schedules are what is tested. The rest are
// anything.
#include "tests/reference/element.h"
#include "tests/reference/random.h"

#include <stdarg.h>
#include <string.h>

enum { MOST_AXES = 4, MOST_READS = 9, MOST_LOCALS = 16 };

// Kinds of value are 'I', 'R' and 'C'.
typedef struct {
    const char *text;
    unsigned axes;
    char kind;
} Piece;

typedef struct {
    Dice dice;
    const char *prefix; // of its buffers, to tell them from other moves'
    json_t *texts, *views, *lines, *vars, *values;
    int axis_count, local_count, tables;
    unsigned varying; // the axes whose lengths are variables
    bool is_general;  // any of them may be, and the last one is
    int64_t lengths[MOST_AXES];
    bool is_tidy, is_wide, has_pairs;
    Piece locals[MOST_LOCALS];
} Maker;

static const char *const AXES[] = {"a", "b", "c", "d"};

__attribute__((format(printf, 2, 3))) static const char *text(Maker *maker, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    json_t *string = json_vsprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(maker->texts, string);
    return json_string_value(string);
}

static bool chance(Maker *maker, int percent) {
    return dice_chance(&maker->dice, percent);
}

// Of something that real kernels seldom do.
static bool odd_chance(Maker *maker, int percent) {
    return chance(maker, maker->is_tidy ? percent / 5 : percent);
}

#define PICK(maker, ...) DICE_PICK(&(maker)->dice, ((const char *const[]){__VA_ARGS__}))

static const char *any_type(Maker *maker, char kind) {
    if (kind == 'C')
        return maker->is_wide ? "c128" : "c64";
    if (kind == 'I')
        return PICK(maker, "i8", "u8", "u8", "i16", "u16", "i32", "i32", "u32", "i64", "u64", "bool", "int4",
                    "uint4", "uint4", "int2", "uint2", "bit");
    if (maker->is_wide && chance(maker, 50))
        return "f64";
    return PICK(maker, "f32", "f32", "f16", "bf16", "bf16", "bf16", "f8e4m3", "f8e4m3", "f8e5m2",
                "f8e4m3fnuz", "f8e5m2fnuz", "f4e2m1", "f8e8m0");
}

static unsigned all_axes(const Maker *maker) {
    return (1U << maker->axis_count) - 1;
}

static unsigned some_axes(Maker *maker) {
    return chance(maker, 65) ? all_axes(maker) : (unsigned)dice_below(&maker->dice, (int)all_axes(maker) + 1);
}

// The variable that is an axis's length, or NULL.
static const char *length_name(Maker *maker, int axis) {
    return maker->varying >> axis & 1 ? text(maker, "%sN%s", maker->prefix, AXES[axis]) : NULL;
}

static const char *add_view(Maker *maker, json_t *view, const char *type) {
    const char *name = text(maker, "%sv%zu", maker->prefix, json_object_size(maker->views));
    json_object_set_new(view, "dtype", json_string(type));
    json_object_set_new(maker->views, name, view);
    return name;
}

static const char *table(Maker *maker, int64_t length) {
    return add_view(maker, json_pack("{s[I]}", "shape", (json_int_t)length), PICK(maker, "i32", "i64"));
}

// A view's subscripts while they are being chosen.
typedef struct {
    const char *text;
    RandomShape shape;
    json_t *lengths; // the shape again, with the variable where it belongs
} Subscripts;

static void add_subscript(Maker *maker, Subscripts *to, const char *subscript, int64_t length,
                          const char *derived) {
    to->text = text(maker, "%s%s%s", to->text, *to->text ? ", " : "", subscript);
    to->shape.lengths[to->shape.rank++] = length;
    json_array_append_new(to->lengths, derived ? json_string(derived) : json_integer(length));
}

// One that repeats, so only a read may have it.
static const char *repeating(Maker *maker, const char *index, int64_t n) {
    switch (dice_below(&maker->dice, 4)) {
    case 0: return text(maker, "(%s) // %s", index, PICK(maker, "2", "3", "16"));
    case 1: return text(maker, "(%s) * 6 %% %lld", index, (long long)n);
    case 2: return text(maker, "clamp(%s - 2, 0, %lld)", index, (long long)n / 2);
    default: return text(maker, "%s[(%s) // 4] + (%s) %% 4", table(maker, n / 4 + 1), index, index);
    }
}

// Subscripts for a position below n, some of which may fall out of range.
static void place(Maker *maker, Subscripts *to, const char *index, int64_t n, const char *derived,
                  bool is_stored) {
    if (odd_chance(maker, 12)) {
        index = chance(maker, 50)
                    ? text(maker, "%lld - (%s)", (long long)n - 1, index)
                    : text(maker, "%s %s", index, PICK(maker, "+ 1", "- 1", "+ 8", "- 16", "^ 1"));
        index = text(maker, "(%s)", index);
    } else if (!is_stored && odd_chance(maker, 12)) {
        index = repeating(maker, index, n);
    } else if (chance(maker, to->shape.rank == 0 ? 12 : 3)) {
        index = text(maker, "%s[%s]", table(maker, n), index);
        derived = NULL;
    }
    if (n > 4 && odd_chance(maker, 15)) {
        int64_t radix = DICE_PICK(&maker->dice, ((int64_t[]){2, 3, 4, 16}));
        add_subscript(maker, to, text(maker, "(%s) // %lld", index, (long long)radix),
                      (n + radix - 1) / radix, NULL);
        add_subscript(maker, to, text(maker, "(%s) %% %lld", index, (long long)radix), radix, NULL);
    } else if (n > 4 && chance(maker, 10)) {
        add_subscript(maker, to, index, n - dice_between(&maker->dice, 1, 4), NULL);
    } else {
        add_subscript(maker, to, index, n, derived);
    }
}

static Subscripts subscripts_over(Maker *maker, unsigned axes, bool is_stored) {
    int order[MOST_AXES] = {0, 1, 2, 3}, count = 0;
    if (chance(maker, maker->is_tidy ? 20 : 45))
        dice_shuffle(&maker->dice, order, maker->axis_count);
    for (int i = 0; i < maker->axis_count; i++)
        if (axes >> order[i] & 1)
            order[count++] = order[i];
    Subscripts subscripts = {.text = "", .lengths = json_array()};
    for (int i = 0; i < count; i++) {
        const char *index = AXES[order[i]];
        const char *derived = length_name(maker, order[i]);
        int64_t n = maker->lengths[order[i]];
        if (i + 1 < count && chance(maker, 25)) {
            long long inner = maker->lengths[order[++i]];
            const char *step = maker->is_general ? length_name(maker, order[i]) : NULL;
            const char *outer = derived || !step ? derived : text(maker, "%lld", (long long)n);
            step = step ? step : text(maker, "%lld", inner);
            index = text(maker, "%s * %s + %s", step, index, AXES[order[i]]);
            derived = outer ? text(maker, "%s * %s", outer, step) : NULL;
            n *= inner;
        }
        place(maker, &subscripts, index, n, derived, is_stored);
    }
    return subscripts;
}

// A new view, with subscripts over `axes`.
static const char *operand(Maker *maker, const char *type, unsigned axes, bool is_stored) {
    Subscripts subscripts = subscripts_over(maker, axes, is_stored);
    json_t *view;
    if (subscripts.shape.rank > 0 && odd_chance(maker, 35)) {
        RandomViewOptions options = {dice_below(&maker->dice, 4), is_stored,
                                     *maker->prefix ? NULL : &maker->tables};
        view = random_view(&maker->dice, subscripts.shape, options);
        json_decref(subscripts.lengths);
    } else {
        view = json_pack("{so}", "shape", subscripts.lengths);
        if (subscripts.shape.rank > 0 && subscripts.shape.lengths[0] <= 16 && chance(maker, 12)) {
            json_object_set(view, "parts", json_array_get(subscripts.lengths, 0));
            json_array_remove(subscripts.lengths, 0);
        }
    }
    if (chance(maker, 25))
        json_object_set_new(view, "pad_value", json_integer(1));
    const char *name = add_view(maker, view, type);
    return subscripts.shape.rank ? text(maker, "%s[%s]", name, subscripts.text) : name;
}

// Blocks of a head and a body along the last axis, as quantised formats have them.
static void record(Maker *maker, const char *body_type, const char **head, const char **body) {
    const char *head_type = PICK(maker, "f16", "f32", "f8e8m0");
    int last = maker->axis_count - 1, head_bits = element_type(head_type)->bits,
        bits = element_type(body_type)->bits;
    json_int_t unit = head_bits > bits ? head_bits : bits, count = 1, n = maker->lengths[last];
    json_int_t period = unit + (n * bits + unit - 1) / unit * unit;
    const char *index = "0",
               *buffer = text(maker, "%sblocks%zu", maker->prefix, json_object_size(maker->views));
    for (int k = 0; k < last; k++) {
        index = k ? text(maker, "(%s) * %lld + %s", index, (long long)maker->lengths[k], AXES[k]) : AXES[k];
        count *= maker->lengths[k];
    }
    json_t *view = json_pack("{sss[I]s[I]}", "buffer", buffer, "shape", count, "strides", period / head_bits);
    *head = text(maker, "%s[%s]", add_view(maker, view, head_type), index);
    view = json_pack("{sss[II]s[Ii]sI}", "buffer", buffer, "shape", count, n, "strides", period / bits, 1,
                     "offset", unit / bits);
    *body = text(maker, "%s[%s, %s]", add_view(maker, view, body_type), index, AXES[last]);
}

static const char *variable(Maker *maker, char kind) {
    const char *name = text(maker, "%s%c", maker->prefix, kind);
    json_object_set_new(maker->vars, name,
                        kind == 'R' ? json_pack("{ss}", "type", "float")
                                    : json_pack("{sisi}", "min", -99, "max", 99));
    json_object_set_new(maker->values, name, kind == 'R' ? json_real(-0.3) : json_integer(5));
    return name;
}

static Piece leaf(Maker *maker, char kind) {
    Piece local = maker->locals[dice_below(&maker->dice, maker->local_count)];
    if (local.kind == kind && chance(maker, 50))
        return local;
    bool has_room = json_object_size(maker->views) < MOST_READS;
    int axis = dice_below(&maker->dice, maker->axis_count);
    if (has_room && kind == 'R' && chance(maker, 5)) {
        const char *head, *body;
        record(maker, PICK(maker, "i8", "uint4", "f4e2m1", "f8e4m3"), &head, &body);
        return (Piece){text(maker, "(%s * %s)", head, body), all_axes(maker), kind};
    }
    if (has_room && chance(maker, 75)) {
        unsigned axes = some_axes(maker);
        return (Piece){operand(maker, any_type(maker, kind), axes, false), axes, kind};
    }
    if (has_room && kind == 'I' && chance(maker, 30))
        return (Piece){
            text(maker, "segment(%s, %s)", table(maker, dice_between(&maker->dice, 1, 9)), AXES[axis]),
            1U << axis, kind};
    if (kind == 'I' && chance(maker, 50))
        return (Piece){AXES[axis], 1U << axis, kind};
    if (kind == 'C')
        return (Piece){"complex(0.5, -2)", 0, kind};
    if (chance(maker, 25))
        return (Piece){variable(maker, kind), 0, kind};
    return (Piece){kind == 'I' ? PICK(maker, "1", "2", "3", "7", "(-5)", "255")
                               : PICK(maker, "0.5", "3.0", "0.1", "448.0", "1e-10", "(-0.0)"),
                   0, kind};
}

static Piece as_local(Maker *maker, Piece piece) {
    const char *name = text(maker, "t%zu", json_array_size(maker->lines));
    json_array_append_new(maker->lines, json_sprintf("%s = %s", name, piece.text));
    piece.text = name;
    return piece;
}

static unsigned axes_to_reduce(Maker *maker) {
    if (chance(maker, maker->is_tidy ? 75 : 30))
        return 1U << (maker->axis_count - 1);
    return (unsigned)dice_between(&maker->dice, 1, all_axes(maker));
}

static Piece reduced(Maker *maker, const char *name, Piece piece, unsigned over) {
    const char *list = "";
    for (int k = 0; k < maker->axis_count; k++)
        list = over >> k & 1 ? text(maker, "%s, %s", list, AXES[k]) : list;
    return (Piece){text(maker, "%s(%s%s)", name, piece.text, list), piece.axes & ~over, piece.kind};
}

static Piece term(Maker *maker, char kind, int depth);

// A new view at subscripts that are any integers at all, or those brought into range.
static Piece looked_up(Maker *maker, const char *type, char kind, int depth) {
    Subscripts subscripts = {.text = "", .lengths = json_array()};
    unsigned axes = 0;
    for (int rank = (int)dice_between(&maker->dice, 1, 2); rank > 0; rank--) {
        Piece index = term(maker, 'I', depth);
        long long n = DICE_PICK(&maker->dice, ((int[]){3, 16, 200}));
        add_subscript(maker, &subscripts,
                      chance(maker, 60) ? text(maker, "%s %% %lld", index.text, n)
                                        : text(maker, "%s + a", index.text),
                      n, NULL);
        axes |= index.axes | 1;
    }
    const char *name = add_view(maker, json_pack("{so}", "shape", subscripts.lengths), type);
    return (Piece){text(maker, "%s[%s]", name, subscripts.text), axes, kind};
}

static Piece reduction(Maker *maker, char kind, int depth) {
    const char *name = PICK(maker, "max_over", "max_over", "min_over", "sum_over");
    Piece piece = term(maker, kind, depth - 1);
    if (kind == 'R' && name[0] == 's') // halves of small integers add exactly
        piece.text = text(maker, "int4(%s) * 0.5", piece.text);
    return reduced(maker, name, piece, axes_to_reduce(maker));
}

// Each capital letter in a form stands for a term of that kind.
static const char *any_form(Maker *maker, char kind) {
    if (kind == 'C')
        return PICK(maker, "(C + C)", "(C - R)", "(C * C)", "(R * C)", "(-C)", "conj(C)", "complex(R, R)",
                    "where(I, C, C)");
    if (kind == 'R' && maker->has_pairs && chance(maker, 20))
        return PICK(maker, "real(C)", "imag(C)");
    if (chance(maker, 8))
        return text(maker, "%s(%s)", any_type(maker, kind), PICK(maker, "R", "R", "I"));
    if (kind == 'R')
        return PICK(maker, "(R + R)", "(R - I)", "(R * R)", "(R * R + R)", "(R / R)", "(R / R)", "(I / I)",
                    "(-R)", "abs(R)", "max(R, R)", "min(R, I)", "clamp(R, -1.5, R)", "where(R < R, R, I)",
                    "where(I, R, R)", "rint(R)", "floor(R)", "ceil(R)", "trunc(R)", "round_away(R)",
                    "sqrt(R)", "floor_pow2(R)", "ceil_pow2(R)", "from_bits(I)");
    return PICK(maker, "(I + I)", "(I - I)", "(I * I)", "(I // I)", "(I % I)", "(I & I)", "(I | I)",
                "(I ^ I)", "(I >> I)", "(I << I)", "(-I)", "abs(I)", "max(I, I)", "min(I, I)", "(R >= R)",
                "(R == I)", "(R != R)", "(I <= I)", "(I > I and not I or I)", "where(I, I, I)",
                "bits(max(R, -inf))"); // the bits of a NaN are unspecified
}

static Piece term(Maker *maker, char kind, int depth) {
    Piece piece = {"", 0, kind};
    if (depth == 0 || chance(maker, 15))
        piece = leaf(maker, kind);
    else if (kind != 'C' && chance(maker, 25))
        piece = reduction(maker, kind, depth);
    else if (json_object_size(maker->views) < MOST_READS && odd_chance(maker, 15))
        piece = looked_up(maker, any_type(maker, kind), kind, depth - 1);
    else
        for (const char *at = any_form(maker, kind); *at; at++) {
            Piece part =
                strchr("IRC", *at) ? term(maker, *at, depth - 1) : (Piece){text(maker, "%c", *at), 0, 0};
            piece = (Piece){text(maker, "%s%s", piece.text, part.text), piece.axes | part.axes, kind};
        }
    if (piece.axes && maker->local_count < MOST_LOCALS && chance(maker, 30))
        piece = maker->locals[maker->local_count++] = as_local(maker, piece);
    return piece;
}

static void add_store(Maker *maker, const char *guard, const char *target, const char *combine,
                      const char *value) {
    json_array_append_new(maker->lines, json_sprintf("%s%s %s %s", guard, target, combine, value));
}

// A scale from a reduction, and the values divided by it.
static void quantise(Maker *maker) {
    Piece x = term(maker, 'R', dice_below(&maker->dice, 2));
    x = as_local(maker,
                 (Piece){text(maker, "%s + %s", operand(maker, "bf16", all_axes(maker), false), x.text),
                         all_axes(maker), 'R'});
    bool is_record = chance(maker, 25);
    unsigned over = is_record ? 1U << (maker->axis_count - 1) : axes_to_reduce(maker);
    Piece scale = reduced(maker, "max_over", (Piece){text(maker, "abs(%s)", x.text), x.axes, 'R'}, over);
    scale.text =
        text(maker, PICK(maker, "max(%s, 1e-10) / 448", "f8e8m0(ceil_pow2(%s / 6))", "%s / 127"), scale.text);
    scale = as_local(maker, scale);
    const char *head, *body, *type = PICK(maker, "f8e4m3", "f8e5m2fnuz", "i8", "f4e2m1", "int4");
    if (is_record) {
        record(maker, type, &head, &body);
    } else {
        head = operand(maker, PICK(maker, "f32", "f8e8m0"), scale.axes, true);
        body = operand(maker, type, x.axes, true);
    }
    add_store(maker, "", head, "=", scale.text);
    add_store(maker, "", body, "=", text(maker, "%s / %s", x.text, scale.text));
}

static void combine_atomically(Maker *maker, const char *guard, unsigned axes) {
    bool adds = chance(maker, 50);
    const char *type = adds ? PICK(maker, "f32", "f16", "bf16", "i32", "i64", "u32", "u64")
                            : PICK(maker, "f32", "f32", "i32", "i64", "u32", "u64");
    bool is_real = element_type(type)->kind == 'f';
    Piece value = term(maker, is_real ? 'R' : 'I', dice_below(&maker->dice, 2));
    axes = (axes | value.axes) & (unsigned)dice_bits(&maker->dice);
    const char *target =
        chance(maker, 30) ? looked_up(maker, type, 'I', 1).text : operand(maker, type, axes, true);
    add_store(maker, guard, target, adds ? "+=" : PICK(maker, "max=", "min="),
              adds && is_real ? text(maker, "%s > 0", value.text) : value.text);
}

static void update_in_place(Maker *maker, const char *guard, Piece value) {
    const char *target = operand(maker, any_type(maker, value.kind), value.axes, true);
    Piece old = as_local(maker, (Piece){target, value.axes, value.kind});
    const char *result = text(maker, "%s - %s", value.text, old.text);
    if (value.kind != 'C' && chance(maker, 50)) {
        Piece peak = as_local(maker, reduced(maker, "max_over", old, axes_to_reduce(maker)));
        result = text(maker, "%s + %s", result, peak.text);
        if (chance(maker, 50))
            add_store(maker, "", operand(maker, "f32", peak.axes, true), "=", peak.text);
    }
    add_store(maker, guard, target, "=", result);
}

static void store(Maker *maker) {
    Piece condition = chance(maker, 15) ? term(maker, 'I', 1) : (Piece){0};
    const char *guard = condition.text ? text(maker, "if %s: ", condition.text) : "";
    if (chance(maker, 12)) {
        combine_atomically(maker, guard, condition.axes);
        return;
    }
    char kind = (char)(maker->has_pairs && chance(maker, 60) ? 'C' : chance(maker, 75) ? 'R' : 'I');
    Piece value = term(maker, kind, dice_below(&maker->dice, 4));
    value.axes |= condition.axes | some_axes(maker);
    if (chance(maker, 20)) {
        update_in_place(maker, guard, value);
        return;
    }
    const char *type = any_type(maker, (char)(kind == 'C' ? 'C' : chance(maker, 70) ? 'R' : 'I'));
    add_store(maker, guard, operand(maker, type, value.axes, true), "=", value.text);
}

static void declare_length(Maker *maker, const char *name, int64_t n) {
    json_object_set_new(maker->vars, name,
                        json_pack("{sI}", "max", (json_int_t)(chance(maker, 50) ? n : 1 << 20)));
    json_object_set_new(maker->values, name,
                        json_integer(chance(maker, 70) ? n : dice_between(&maker->dice, 0, n)));
}

static void declare_any_length(Maker *maker, const char *name, int64_t n) {
    json_t *declaration = json_pack("{sI}", "max", (json_int_t)(chance(maker, 15) ? n : 1 << 15));
    if (chance(maker, 20))
        json_object_set_new(declaration, "typical", json_integer(n));
    json_object_set_new(maker->vars, name, declaration);
    json_object_set_new(maker->values, name, json_integer(n));
}

static json_t *choose_axes(Maker *maker, int64_t most) {
    static const int64_t ROUND[] = {2, 4, 8, 16, 16, 32, 32, 64, 128, 128, 256, 512, 1024, 2880, 7168, 32768};
    static const int64_t ODD[] = {1, 2, 3, 3, 5, 6, 7, 12, 17, 24, 33, 49, 72, 100, 130, 300, 1000, 4099};
    maker->axis_count = DICE_PICK(&maker->dice, ((int[]){1, 2, 2, 2, 3, 3, 3, 4}));
    json_t *axes = json_object();
    for (int k = maker->axis_count - 1; k >= 0; k--) {
        int64_t *length = &maker->lengths[k];
        *length = chance(maker, maker->is_tidy && k > 0 ? 85 : 30) ? DICE_PICK(&maker->dice, ROUND)
                                                                   : DICE_PICK(&maker->dice, ODD);
        while (*length > 1 && *length << k > most)
            *length /= 2;
        most /= *length;
        json_object_set_new(axes, AXES[k], json_integer(*length));
    }
    if (maker->is_general)
        maker->varying = some_axes(maker) | 1U << (maker->axis_count - 1);
    else if (chance(maker, 35))
        maker->varying = 1U << (chance(maker, 65) ? 0 : dice_below(&maker->dice, maker->axis_count));
    for (int k = 0; k < maker->axis_count; k++)
        if (length_name(maker, k)) {
            json_object_set_new(axes, AXES[k], json_string(length_name(maker, k)));
            (maker->is_general ? declare_any_length : declare_length)(maker, length_name(maker, k),
                                                                      maker->lengths[k]);
        }
    return axes;
}

static json_t *formula_move(Maker *maker, int64_t most) {
    maker->views = json_object();
    maker->lines = json_array();
    maker->is_tidy = chance(maker, maker->is_general ? 80 : 55);
    maker->is_wide = chance(maker, 8);
    maker->has_pairs = chance(maker, 8);
    json_t *axes = choose_axes(maker, most);
    for (int i = DICE_PICK(&maker->dice, ((int[]){1, 1, 1, 2, 2, 3}));
         i > 0 && json_object_size(maker->views) <= MOST_READS; i--)
        (chance(maker, 25) ? quantise : store)(maker);
    return json_pack("{sososo}", "axes", axes, "views", maker->views, "formula", maker->lines);
}

// A copy or a fill with a packed type or f8e8m0, which the kernels of formulas serve too.
static json_t *narrow_move(Maker *maker, int64_t most) {
    RandomShape shape = random_shape(&maker->dice, most);
    const char *narrow = DICE_PICK(&maker->dice, ELEMENT_NARROW_TYPES).name;
    const char *other = chance(maker, 40) ? narrow : any_type(maker, chance(maker, 50) ? 'R' : 'I');
    bool fills = chance(maker, 20), packs = fills || chance(maker, 60);
    json_t *dst =
        random_view(&maker->dice, shape, (RandomViewOptions){dice_below(&maker->dice, 3), !fills, NULL});
    json_object_set_new(dst, "dtype", json_string(packs ? narrow : other));
    if (fills)
        return json_pack("{sosi}", "dst", dst, "value", 1);
    json_t *src =
        random_view(&maker->dice, shape, (RandomViewOptions){dice_below(&maker->dice, 4), false, NULL});
    json_object_set_new(src, "dtype", json_string(packs ? other : narrow));
    json_t *move = json_pack("{sososiss}", "src", src, "dst", dst, "pad_value", dice_below(&maker->dice, 2),
                             "round", PICK(maker, "trunc", "nearest"));
    if (chance(maker, 25))
        json_object_set_new(move, "scale", json_real(0.75));
    return move;
}

static RandomRequest make_request(uint64_t seed, int64_t most, bool is_general) {
    Maker first = {{seed * 0x2545F4914F6CDD1D + 1}, "",
                   .is_general = is_general,        .texts = json_array(),
                   .vars = json_object(),           .values = json_object()};
    Maker second = first;
    json_t *request = (!is_general && chance(&first, 10) ? narrow_move : formula_move)(&first, most);
    if (chance(&first, 10)) {
        second.dice = first.dice;
        second.prefix = "m";
        request = json_pack("{s[oo]}", "moves", request, formula_move(&second, most));
    }
    json_object_set_new(request, "vars", first.vars);
    json_decref(first.texts);
    return (RandomRequest){request, first.values};
}

RandomRequest random_formula(uint64_t seed, int64_t most) {
    return make_request(seed, most, false);
}

RandomRequest random_general_formula(uint64_t seed, int64_t most) {
    return make_request(seed, most, true);
}
