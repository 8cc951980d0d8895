// Random formulas against the plain interpreter, before any kernel is made: the valid ones are accepted with
// the buffers that they need, and clashes are decided as by watching every read and write.
#include "tests/protocol/helpers.h"
#include "tests/reference/random.h"
#include "tests/reference/reference.h"
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>

Test(random_formula, valid_ones_are_accepted) {
    for (uint64_t seed = 0; seed < 3000; seed++) {
        RandomRequest random = random_formula(seed, 30000);
        Checked checked;
        if (!compile_request(&checked, random.request) || !launch_request(&checked, random.values))
            cr_assert_fail("seed %d: %s: %s\n%s", (int)seed, checked.error.path, checked.error.message,
                           show(random.request));
        Reference *job = reference_open(random.request, random.values);
        bool agree = job->buffer_count == checked.request.buffer_count;
        for (int i = 0; agree && i < job->buffer_count; i++) {
            const Buffer *buffer = &checked.request.buffers[i];
            agree = strcmp(buffer->name, job->buffers[i].name) == 0 &&
                    buffer->written == job->buffers[i].written &&
                    checked.results[buffer->has_parts ? buffer->part_bytes : buffer->bytes] ==
                        (int64_t)job->buffers[i].part_bytes;
        }
        if (!agree)
            cr_assert_fail("seed %d: the buffers differ for %s", (int)seed, show(random.request));
        reference_close(job);
        arena_free(&checked.arena);
        random_request_free(random);
    }
}

static const char *const AXES[] = {"i", "j", "k"};

// Joins two strings with a third between them, and takes over the two.
static json_t *joined(json_t *left, const char *between, json_t *right) {
    json_t *both = json_sprintf("%s%s%s", json_string_value(left), between, json_string_value(right));
    json_decref(left);
    json_decref(right);
    return both;
}

static json_t *wrapped(const char *before, json_t *inside, const char *after) {
    return joined(joined(json_string(before), "", inside), "", json_string(after));
}

static json_t *small_number(Dice *dice) {
    static const char *const NUMBERS[] = {"1", "2",  "2",  "3", "4", "4", "5",
                                          "8", "12", "16", "S", "S", "T", "(S + 1)"};
    return json_string(DICE_PICK(dice, NUMBERS));
}

static json_t *sum_of_axes(Dice *dice) {
    json_t *sum = json_sprintf("%d", dice_chance(dice, 50) ? 0 : dice_below(dice, 20));
    for (int k = 0; k < 3; k++)
        if (dice_chance(dice, 45)) {
            json_t *factor = dice_chance(dice, 40) ? json_string("1") : small_number(dice);
            sum = joined(sum, dice_chance(dice, 88) ? " + " : " - ",
                         joined(factor, " * ", json_string(AXES[k])));
        }
    return sum;
}

// `p` is a local that subscripts share, so that they may hold its digits.
static json_t *subscript(Dice *dice, int depth) {
    static const char *const BY_NUMBER[] = {" // ", " // ", " % ",  " % ",  " * ",
                                            " + ",  " - ",  " >> ", " << ", " & "};
    static const char *const OF_TWO[] = {" + ", " + ", " + ", " - ", " * ", " ^ ", " < "};
    if (depth == 0 || dice_chance(dice, 25))
        return dice_chance(dice, 40) ? json_string("p") : wrapped("(", sum_of_axes(dice), ")");
    json_t *left = subscript(dice, depth - 1);
    if (dice_chance(dice, 8)) {
        json_t *rest = wrapped("(", json_incref(left), " - ");
        int divisor = (int)dice_between(dice, 2, 4), factor = dice_chance(dice, 80) ? divisor : 2;
        return joined(joined(rest, "", left), " // ", json_sprintf("%d * %d)", divisor, factor));
    }
    if (dice_chance(dice, 70))
        return wrapped("(", joined(left, DICE_PICK(dice, BY_NUMBER), small_number(dice)), ")");
    json_t *right = subscript(dice, depth - 1);
    if (dice_chance(dice, 80))
        return wrapped("(", joined(left, DICE_PICK(dice, OF_TWO), right), ")");
    static const char *const CALLS[] = {"min(", "max(", "where(i < 2, "};
    return wrapped(DICE_PICK(dice, CALLS), joined(left, ", ", right), ")");
}

static json_t *operand(Dice *dice, const char *view, int rank) {
    json_t *list = subscript(dice, dice_below(dice, 4));
    for (int dim = 1; dim < rank; dim++)
        list = joined(list, ", ", subscript(dice, dice_below(dice, 3)));
    return joined(json_string(view), "", wrapped("[", list, "]"));
}

static json_t *shared_view(Dice *dice, int rank, bool has_parts) {
    static const char *const TYPES[] = {"i32", "i32", "i32", "i32", "i32", "u8", "uint4", "i64"};
    RandomShape shape = {.rank = rank - has_parts};
    for (int dim = 0; dim < shape.rank; dim++)
        shape.lengths[dim] = dice_between(dice, 3, rank == 1 ? 120 : 24);
    int steps = has_parts || dice_chance(dice, 60) ? 0 : 2;
    json_t *view = random_view(dice, shape, (RandomViewOptions){steps, dice_chance(dice, 80), NULL});
    json_object_set_new(view, "dtype", json_string(DICE_PICK(dice, TYPES)));
    json_object_set_new(view, "buffer", json_string("shared"));
    if (has_parts)
        json_object_set_new(view, "parts", json_integer(9));
    return view;
}

// A store, and perhaps another store or a read in the same buffer. A read has a view of its own, so it is
// never in place, and it has all the axes of its store, so it is needed just where that is valid.
static json_t *crowded_formula(Dice *dice) {
    int rank = (int)dice_between(dice, 1, 3), others = dice_below(dice, 3);
    bool has_parts = dice_chance(dice, 10);
    json_t *views = json_pack("{so}", "y", shared_view(dice, rank, has_parts));
    json_t *lines = json_pack("[o]", wrapped("p = ", sum_of_axes(dice), ""));
    if (others)
        json_object_set_new(views, "z",
                            dice_chance(dice, 60) ? json_deep_copy(json_object_get(views, "y"))
                                                  : shared_view(dice, rank, has_parts));
    json_t *value = others == 1 ? operand(dice, "z", rank) : json_string("1");
    if (others == 1) {
        json_t *all = wrapped("", value, "");
        value =
            json_sprintf("%.*s + 0 * (i + j + k)]", (int)json_string_length(all) - 1, json_string_value(all));
        json_decref(all);
    }
    json_array_append_new(lines, joined(operand(dice, "y", rank), " = ", value));
    if (others == 2)
        json_array_append_new(lines, wrapped("", operand(dice, "z", rank), " = 2"));
    return json_pack("{sosos{sssssi}}", "views", views, "formula", lines, "axes", "i", "S", "j", "J", "k",
                     dice_below(dice, 4) + 1);
}

typedef struct {
    uint8_t *reads, *writes; // by bit
} Tally;

static void count_use(void *context, const ReferenceView *view, int64_t offset, bool is_written) {
    uint8_t *counts = is_written ? ((Tally *)context)->writes : ((Tally *)context)->reads;
    for (int64_t bit = offset * view->type->bits; bit < (offset + 1) * view->type->bits; bit++)
        counts[bit] += counts[bit] < 2;
}

static bool really_clashes(json_t *request, json_t *values) {
    Reference *job = reference_open(request, values);
    size_t bits = 8 * job->buffers[0].bytes;
    Tally tally = {calloc(bits + 1, 1), calloc(bits + 1, 1)};
    cr_assert(tally.reads && tally.writes);
    job->watch = count_use;
    job->context = &tally;
    reference_fill(job, 0);
    reference_run(job);
    bool clash = false;
    for (size_t bit = 0; bit < bits; bit++)
        clash |= tally.writes[bit] + (tally.reads[bit] > 0) > 1;
    free(tally.reads);
    free(tally.writes);
    reference_close(job);
    return clash;
}

static json_t *any_values(Dice *dice) {
    return json_pack("{sIsIsI}", "S", (json_int_t)dice_between(dice, dice_chance(dice, 95), 6), "J",
                     (json_int_t)dice_between(dice, 1, 5), "T", (json_int_t)dice_between(dice, -3, 9));
}

// The same request with numbers for its variables, which become locals.
static json_t *with_numbers(const json_t *request, json_t *values) {
    json_t *fixed = json_deep_copy(request), *value;
    const char *name;
    json_object_set(json_object_get(fixed, "axes"), "i", json_object_get(values, "S"));
    json_object_set(json_object_get(fixed, "axes"), "j", json_object_get(values, "J"));
    json_object_foreach(values, name, value) {
        json_array_insert_new(json_object_get(fixed, "formula"), 0,
                              json_sprintf("%s = %d", name, (int)json_integer_value(value)));
    }
    return fixed;
}

static int seeds(void) {
    return 4000 * count_from("WEFT_TEST_SCALE", 1);
}

Test(random_formula, constants_are_decided_as_brute_force_decides) {
    int accepted = 0, refused = 0;
    for (int seed = 0; seed < seeds(); seed++) {
        Dice dice = {(uint64_t)seed};
        json_t *general = crowded_formula(&dice), *values = any_values(&dice),
               *request = with_numbers(general, values);
        const char *verdict = verdict_of(request, NULL);
        bool ok = strcmp(verdict, "ok") == 0, found = strstr(verdict, "a clash was found");
        if (strstr(verdict, "ruled out") || ((ok || found) && really_clashes(request, NULL) != found))
            cr_assert_fail("seed %d: %s for %s", seed, verdict, show(request));
        accepted += ok;
        refused += found;
        json_decref(general);
        json_decref(values);
        json_decref(request);
    }
    cr_assert(accepted > seeds() / 4 && refused > seeds() / 4, "%d accepted, %d refused", accepted, refused);
}

// Deals the digits of `p` among two subscripts, each of which is a sum that nests.
static json_t *store_by_digits(Dice *dice) {
    static const int RADICES[] = {2, 3, 4, 5, 8, 16, 32, 128};
    json_t *sums[2] = {json_string("0"), json_string("0")};
    int weight = 1, steps[2] = {1, 1};
    for (int left = (int)dice_between(dice, 1, 3); left >= 0; left--) {
        int radix = DICE_PICK(dice, RADICES), dim = dice_below(dice, 2), form = dice_below(dice, 3);
        json_t *digit = left == 0   ? json_sprintf("p // %d", weight)
                        : form == 0 ? json_sprintf("p // %d %% %d", weight, radix)
                        : form == 1 ? json_sprintf("p %% %d // %d", weight * radix, weight)
                                    : json_sprintf("(p // %d - p // %d * %d)", weight, weight * radix, radix);
        sums[dim] = joined(sums[dim], " + ", joined(digit, " * ", json_sprintf("%d", steps[dim])));
        weight *= left ? radix : 1;
        steps[dim] *= left ? radix : 1;
    }
    return wrapped("y[", joined(sums[0], ", ", sums[1]), "] = 1");
}

Test(random_formula, digits_of_nested_sums_are_proved_at_any_size) {
    json_t *values = json_pack("{si}", "T", 3000000);
    for (int seed = 0; seed < seeds() / 4; seed++) {
        Dice dice = {(uint64_t)seed};
        int j = (int)dice_between(&dice, 2, 48), k = (int)dice_between(&dice, 2, 32),
            k_step = (int)dice_between(&dice, 1, 3);
        int j_step = k * k_step + dice_below(&dice, 2), i_step = j * j_step + dice_below(&dice, 3);
        json_t *p = json_sprintf("p = %d * i + %d * (%d - j) + %d * k + %d", i_step, j_step, j, k_step,
                                 dice_below(&dice, 9));
        json_t *request =
            json_pack("{s{s{sI}}s{sssisi}s{s{sss[ii]}}s[oo]}", "vars", "T", "max",
                      (json_int_t)1 << dice_between(&dice, 22, 62), "axes", "i", "T", "j", j, "k", k, "views",
                      "y", "dtype", "u8", "shape", 1 << 30, 1 << 30, "formula", p, store_by_digits(&dice));
        const char *verdict = verdict_of(request, values);
        if (strcmp(verdict, "ok") != 0)
            cr_assert_fail("seed %d: %s for %s", seed, verdict, show(request));
        json_decref(request);
    }
    json_decref(values);
}

Test(random_formula, guards_never_let_a_clash_through) {
    int accepted = 0, refused = 0;
    for (int seed = 0; seed < seeds(); seed++) {
        Dice dice = {(uint64_t)seed};
        json_t *request = crowded_formula(&dice);
        json_int_t most = dice_chance(&dice, 50) ? 9 : INT64_C(1) << dice_between(&dice, 4, 62);
        json_object_set_new(request, "vars",
                            json_pack("{s{sI}s{si}s{sIsI}}", "S", "max", most, "J", "max", 5, "T", "min",
                                      -most, "max", most));
        Checked checked;
        for (int round = compile_request(&checked, request) ? 0 : 6; round < 6; round++) {
            json_t *values = any_values(&dice);
            bool ok = launch_request(&checked, values);
            if (ok && really_clashes(request, values))
                cr_assert_fail("seed %d: accepted %s at %s", seed, show(request), json_dumps(values, 0));
            accepted += ok;
            refused += !ok;
            json_decref(values);
        }
        arena_free(&checked.arena);
        json_decref(request);
    }
    cr_assert(accepted > seeds() / 2 && refused > seeds() / 2, "%d accepted, %d refused", accepted, refused);
}
