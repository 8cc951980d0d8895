// Clashes: layouts that are known to be safe or not, and random ones against brute force.
#include "tests/protocol/helpers.h"
#include "tests/reference/random.h"
#include "tests/reference/reference.h"

#include <stdlib.h>
#include <string.h>

#define FOUND "a clash was found"
#define DOUBTED "a clash could not be ruled out"
#define VARS \
    "'vars': {'A': {'max': 1000000}, 'B': {'max': 1000000}, 'S': {'min': -1000000, 'max': 1000000}}, "

static void expect_copy(const char *shape, const char *dst, const char *values, const char *wanted) {
    char text[2048];
    snprintf(text, sizeof text, "{%s'src': {'dtype': 'u8', 'shape': %s}, 'dst': {%s}}", values ? VARS : "",
             shape, dst);
    expect_verdict(text, values, wanted);
}

static void expect_fills(const char *layout, const char *first, const char *second, const char *values,
                         const char *wanted) {
    char text[2048];
    snprintf(text, sizeof text,
             "{%s'moves': [{'value': 1, 'dst': {'dtype': 'u8', %s %s}}, {'value': 2, 'dst': {'dtype': 'u8', "
             "%s %s}}]}",
             values ? VARS : "", layout, first, layout, second);
    expect_verdict(text, values, wanted);
}

Test(clash, large_one_to_one_destinations_are_proved) {
    const char *shape = "[4096, 4096]";
    expect_copy(shape, "'strides': [-1, 4099], 'offset': 4095", NULL, "ok");
    expect_copy(shape, "'strides': [4097, 4096]", NULL, "ok"); // not nested, but they never meet
    expect_copy(shape, "'chain': [{'op': 'xor', 'dims': [0, 1]}, {'op': 'roll', 'dim': 0, 'shift': 5}]", NULL,
                "ok");
    expect_copy(shape, "'shape': [4000, 4096], 'chain': [{'op': 'pad', 'dim': 0, 'multiple': 4096}]", NULL,
                "ok");
    expect_copy(shape,
                "'shape': [9000000], 'chain': [{'op': 'embed', 'dim': 0, 'lengths': [4096, 4096], "
                "'coefficients': [-1, 5000], 'mask': true}]",
                NULL, "ok");
    expect_copy(shape, "'chain': [{'op': 'modulo', 'dim': 0, 'length': 4096}]", NULL, "ok");
}

Test(clash, a_repeat_that_is_never_used_is_no_clash) {
    const char *shape = "[4096, 4096]";
    expect_copy(shape,
                "'chain': [{'op': 'insert', 'dim': 0, 'length': 9}, {'op': 'xor', 'dims': [1, 2]}, "
                "{'op': 'freeze', 'dim': 0, 'index': 3}]",
                NULL, "ok");
    expect_copy(
        shape,
        "'shape': [3, 4096, 4096], 'strides': [0, 4096, 1], 'chain': [{'op': 'merge', 'dims': [0, 1]}, "
        "{'op': 'slice', 'dim': 0, 'begin': 4096, 'end': 8192}]",
        NULL, "ok");
    expect_copy(shape,
                "'shape': [4096, 9000], 'strides': [4096, 1], 'chain': [{'op': 'slice', 'dim': 1, 'begin': "
                "7, 'end': 4103}]",
                NULL, "ok");
    expect_copy(shape,
                "'chain': [{'op': 'pad', 'dim': 1, 'left': 2, 'mode': 'edge'}, {'op': 'slice', 'dim': 1, "
                "'begin': 2}]",
                NULL, "ok");
}

Test(clash, the_error_says_whether_it_was_found) {
    expect_copy("[6, 8]", "'strides': [4, 1]", NULL,
                "refused dst: " FOUND
                ": element 4 of the buffer \"dst\" is written by dst at [0, 4] and again by dst at [1, 0]");
    expect_copy("[4096, 4096]", "'strides': [4095, 1]", NULL, "refused dst: " FOUND);
    expect_copy("[2, 4194304]", "'strides': [4194303, 1]", NULL, "refused dst: " DOUBTED);
    expect_verdict("{'src': {'dtype': 'f32', 'shape': [4]}, 'dst': {'buffer': 'src', 'offset': 1}}", NULL,
                   "refused dst: " FOUND);
}

Test(clash, a_copy_may_have_two_equal_views) {
#define ROWS "'buffer': 'b', 'dtype': 'f32', 'shape': ['A', 8], 'strides': ['S', 1]"
#define ROLLED ROWS ", 'chain': [{'op': 'roll', 'dim': 1, 'shift': 3}]"
    const char *values = "{'A': 5, 'B': 0, 'S': 8}";
    expect_verdict("{" VARS "'src': {" ROLLED "}, 'dst': {" ROLLED "}, 'scale': 2}", values, "ok");
    expect_verdict("{" VARS "'src': {" ROWS "}, 'dst': {" ROWS "}, 'scale': {" ROWS "}}", values, "ok");
    expect_verdict("{" VARS "'src': {" ROWS "}, 'dst': {" ROWS "}, 'scale': 2}", "{'A': 5, 'B': 0, 'S': 7}",
                   "at launch dst");
    expect_verdict("{" VARS "'src': {" ROWS "}, 'dst': {" ROLLED "}}", values, "at launch dst");
    expect_verdict("{" VARS "'src': {" ROWS "}, 'dst': {" ROWS "}, 'mode': 'add'}", values, "at launch dst");
    expect_verdict("{" VARS "'moves': [{'src': {" ROWS "}}, {'dst': {" ROWS "}, 'value': 0}]}", values,
                   "at launch moves[1].dst");
}

Test(clash, what_is_assumed_disjoint_is_only_searched) {
#define UNPACK                                                                                               \
    "'src': {'dtype': 'f64', 'shape': [4, 4]}, 'dst': {'shape': [100], 'chain': [{'op': 'embed', 'dim': 0, " \
    "'lengths': [97, 4], 'coefficients': [1, 1]}, {'op': 'gather', 'dim': 0, 'table': 'd', 'length': 4}]}"
#define ASSUMED "'assume_disjoint': true, "
    expect_verdict("{" UNPACK "}", NULL, "refused dst: " DOUBTED);
    expect_verdict("{" ASSUMED UNPACK "}", NULL, "ok");
    expect_verdict("{" ASSUMED "'src': {'dtype': 'u8', 'shape': [6, 8]}, 'dst': {'strides': [4, 1]}}", NULL,
                   "refused dst: " FOUND);
    expect_verdict("{" ASSUMED VARS "'src': {'dtype': 'u8', 'shape': [6, 8]}, 'dst': {'strides': ['S', 1]}}",
                   "{'A': 0, 'B': 0, 'S': 4}", "ok");
}

// The rolled halves of a wrapped row miss each other, which no span can show.
Test(clash, the_search_is_exact_up_to_its_limit) {
    const char *first = "{'op': 'roll', 'dim': 1, 'shift': 1}, {'op': 'slice', 'dim': 1, 'end': 2}]";
    const char *second = "{'op': 'slice', 'dim': 1, 'begin': 1, 'end': 3}]";
    expect_fills("'shape': [262144, 4], 'chain': [", first, second, NULL, "ok");
    expect_fills("'shape': [262145, 4], 'chain': [", first, second, NULL, "refused moves[1].dst: " DOUBTED);
}

Test(clash, large_disjoint_slices_are_proved) {
    const char *layout =
        "'shape': [4096, 4095, 6], 'strides': [7, 28675, 1], 'chain': [{'op': 'merge', 'dims': [1, 0]}, "
        "{'op': 'roll', 'dim': 0, 'shift': 3},";
    expect_fills(layout, "{'op': 'slice', 'dim': 0, 'end': 9999}]",
                 "{'op': 'slice', 'dim': 0, 'begin': 9999}]", NULL, "ok");
    expect_fills(layout, "{'op': 'slice', 'dim': 0, 'step': 4}]",
                 "{'op': 'slice', 'dim': 0, 'begin': 1, 'step': 6}]", NULL, "ok");
    expect_fills(layout, "{'op': 'freeze', 'dim': 1, 'index': 2}]",
                 "{'op': 'permute', 'order': [1, 0]}, {'op': 'slice', 'dim': 0, 'begin': 3}, {'op': 'merge', "
                 "'dims': [1, 0]}]",
                 NULL, "ok");
    expect_fills(layout, "{'op': 'slice', 'dim': 0, 'step': 4}]",
                 "{'op': 'slice', 'dim': 0, 'begin': 2, 'step': 6}]", NULL, "refused moves[1].dst: " FOUND);
    const char *rows = "'strides': [100001, 100, 1],";
    expect_fills(rows, "'shape': [900, 1000, 60]", "'shape': [800, 999, 40], 'offset': 60", NULL, "ok");
    expect_fills(rows, "'shape': [900, 1000, 60]", "'shape': [800, 999, 41], 'offset': 60", NULL,
                 "refused moves[1].dst");
    expect_fills("", "'shape': [4096, 4096]", "'shape': [9999999], 'offset': 16777216", NULL, "ok");
    expect_verdict(
        "{'src': {'dtype': 'u8', 'shape': [4096, 8192], 'chain': [{'op': 'slice', 'dim': 1, 'end': 4096}, "
        "{'op': 'permute', 'order': [1, 0]}]}, 'dst': {'buffer': 'src', 'strides': [8192, 1], 'offset': "
        "4096}}",
        NULL, "ok");
}

Test(clash, sums_fills_and_tables_may_repeat) {
#define ADD "{'mode': 'add', 'src': {'dtype': 'f32', 'shape': [8]}, 'dst': {'strides': [0]}}"
#define SCATTER(table, half)                                                                             \
    "{'src': {'dtype': 'i32', 'shape': [5, 4]}, 'dst': {'shape': [9, 2, 4], 'chain': [{'op': 'gather', " \
    "'dim': 0, "                                                                                         \
    "'table': '" table "', 'length': 5}, {'op': 'freeze', 'dim': 1, 'index': " half "}]}}"
    expect_verdict("{'moves': [" ADD ", " ADD "]}", NULL, "ok");
    expect_verdict("{'moves': [" ADD ", {'dst': {'dtype': 'f32', 'shape': [1]}, 'value': 0}]}", NULL,
                   "refused moves[1].dst: " FOUND);
    expect_verdict("{'dst': {'dtype': 'f32', 'shape': [8], 'strides': [0]}, 'value': 0}", NULL, "ok");
    expect_verdict("{'moves': [" SCATTER("a", "0") ", " SCATTER("b", "1") "]}", NULL, "ok");
    expect_verdict("{'moves': [" SCATTER("a", "0") ", " SCATTER("b", "0") "]}", NULL,
                   "refused moves[1].dst: " DOUBTED);
    expect_verdict(SCATTER("dst", "0"), NULL, "refused dst: " DOUBTED);
    expect_verdict(
        "{'moves': [" SCATTER("a", "0") ", {'value': 0, 'dst': {'buffer': 'a', 'dtype': 'i32', 'shape': [3], "
                                        "'offset': 5}}]}",
        NULL, "ok");
    expect_verdict(
        "{'moves': [" SCATTER("a", "0") ", {'value': 0, 'dst': {'buffer': 'a', 'dtype': 'i32', 'shape': [3], "
                                        "'offset': 4}}]}",
        NULL, "refused moves[1].dst: " DOUBTED);
    // A repeated entry excuses writing twice, but not reading what is written.
    expect_verdict(
        "{'src': {'dtype': 'u8', 'shape': [9], 'chain': [{'op': 'gather', 'dim': 0, 'table': 't', 'length': "
        "2}, "
        "{'op': 'freeze', 'dim': 0, 'index': 0}]}, 'dst': {'buffer': 'src', 'shape': [9], 'chain': [{'op': "
        "'gather', 'dim': 0, 'table': 't', 'length': 2}, {'op': 'freeze', 'dim': 0, 'index': 1}]}}",
        NULL, "refused dst: " DOUBTED);
}

Test(clash, variables_decide_at_launch) {
    const char *strided = "'strides': ['S', 'B'], 'offset': 100";
    expect_copy("['A', 8]", strided, "{'A': 6, 'S': 8, 'B': 1}", "ok");
    expect_copy("['A', 8]", strided, "{'A': 6, 'S': -1, 'B': 6}", "ok");
    expect_copy("['A', 8]", strided, "{'A': 1, 'S': 0, 'B': 1}", "ok");
    expect_copy("['A', 8]", strided, "{'A': 0, 'S': 0, 'B': 0}", "ok");
    expect_copy("['A', 8]", strided, "{'A': 6, 'S': 7, 'B': 1}", "at launch dst");
    expect_copy("[3, 'A']", "'strides': [9, 1]", "{'A': 9, 'S': 0, 'B': 0}", "ok");
    expect_copy("[3, 'A']", "'strides': [9, 1]", "{'A': 10, 'S': 0, 'B': 0}", "at launch dst");
    const char *layout = "'shape': [7, 'S'], 'chain': [{'op': 'slice', 'dim': 1,";
    expect_fills(layout, "'end': 'A'}]", "'begin': 'B'}]", "{'A': 5, 'B': 5, 'S': 9}", "ok");
    expect_fills(layout, "'end': 'A'}]", "'begin': 'B'}]", "{'A': 6, 'B': 5, 'S': 9}",
                 "at launch moves[1].dst");
    expect_fills(layout, "'begin': 'A', 'step': 2}]", "'begin': 'B', 'step': 4}]",
                 "{'A': 2, 'B': 1, 'S': 99}", "ok");
    expect_fills(layout, "'begin': 'A', 'step': 2}]", "'begin': 'B', 'step': 4}]",
                 "{'A': 3, 'B': 1, 'S': 99}", "at launch");
    const char *left = "'shape': [7, 'A']", *right = "'shape': [7, 'B'], 'offset': 'A'";
    expect_fills("'strides': ['S', 1],", left, right, "{'A': 5, 'B': 4, 'S': 9}", "ok");
    expect_fills("'strides': ['S', 1],", left, right, "{'A': 5, 'B': 5, 'S': 9}", "at launch moves[1].dst");
}

// Changes one of the integers in a document a little.
static void nudge(Dice *dice, json_t *json) {
    for (int tries = 0; tries < 20; tries++) {
        json_t *at = json;
        while (json_array_size(at) > 0 || json_object_size(at) > 0) {
            int which = dice_below(dice, (int)(json_array_size(at) + json_object_size(at)));
            void *member = json_object_iter(at);
            for (int i = 0; member && i < which; i++)
                member = json_object_iter_next(at, member);
            at = member ? json_object_iter_value(member) : json_array_get(at, (size_t)which);
        }
        if (json_integer_set(at, json_integer_value(at) + dice_between(dice, -2, 3)) == 0)
            return;
    }
}

static json_t *small_view(Dice *dice, RandomShape shape) {
    RandomViewOptions options = {dice_below(dice, 4), dice_chance(dice, 50), NULL};
    json_t *view = random_view(dice, shape, options);
    json_object_set_new(view, "dtype", json_string("i32"));
    json_object_set_new(view, "buffer", json_string("shared"));
    return view;
}

// Slices some dimensions, and returns the new shape.
static RandomShape cut(Dice *dice, json_t *view, RandomShape shape) {
    for (int dim = 0; dim < shape.rank; dim++) {
        if (dice_chance(dice, 40) || shape.lengths[dim] == 0)
            continue;
        json_int_t begin = dice_between(dice, 0, shape.lengths[dim] - 1), step = dice_between(dice, 1, 3);
        json_int_t end = dice_between(dice, begin + 1, shape.lengths[dim]);
        json_array_append_new(
            json_object_get(view, "chain"),
            json_pack("{sssisIsIsI}", "op", "slice", "dim", dim, "begin", begin, "end", end, "step", step));
        shape.lengths[dim] = (end - begin + step - 1) / step;
    }
    return shape;
}

// A fill of the view, a copy or a sum into it, or a copy out of it.
static json_t *use(Dice *dice, json_t *view, RandomShape shape, int number) {
    int kind = dice_below(dice, 6);
    if (kind == 0)
        return json_pack("{sosi}", "dst", view, "value", 1);
    json_t *other = random_view(dice, shape, (RandomViewOptions){dice_below(dice, 2), true, NULL});
    json_object_set_new(other, "dtype", json_string("i32"));
    json_object_set_new(other, "buffer", json_sprintf("other%d", number));
    if (kind == 1)
        return json_pack("{soso}", "src", view, "dst", other);
    return json_pack("{sososs}", "src", other, "dst", view, "mode", kind == 2 ? "add" : "set");
}

static json_t *crowded_request(Dice *dice) {
    RandomShape shape = random_shape(dice, dice_chance(dice, 50) ? 24 : 200);
    json_t *layout = small_view(dice, shape), *moves = json_array();
    for (int i = 0, count = (int)dice_between(dice, 1, 2); i < count; i++) {
        bool apart = i > 0 && dice_chance(dice, 25);
        RandomShape own = apart ? random_shape(dice, 24) : shape;
        json_t *view = apart ? small_view(dice, own) : json_deep_copy(layout);
        if (dice_chance(dice, 25))
            json_object_set_new(
                view, "offset",
                json_integer(json_integer_value(json_object_get(view, "offset")) + dice_below(dice, 30)));
        if (dice_chance(dice, 40))
            nudge(dice, view);
        json_array_append_new(moves, use(dice, view, cut(dice, view, own), i));
    }
    json_decref(layout);
    return json_pack("{so}", "moves", moves);
}

typedef struct {
    int sets, adds, reads, last_fill;
} Uses;

static bool clashes_in(const Reference *job, const ReferenceBuffer *buffer) {
    Uses *uses = calloc(buffer->bytes / 4 + 1, sizeof *uses);
    cr_assert_not_null(uses);
    for (int i = 0; i < job->move_count; i++) {
        const ReferenceMove *move = &job->moves[i];
        for (int64_t flat = 0, to, from; flat < move->dst.elements; flat++) {
            if (!reference_locate(&move->dst, flat, &to))
                continue;
            if (move->src.buffer == buffer && reference_locate(&move->src, flat, &from))
                uses[from].reads++;
            if (move->dst.buffer != buffer || uses[to].last_fill == i + 1)
                continue;
            (*(move->adds ? &uses[to].adds : &uses[to].sets))++;
            uses[to].last_fill = move->src.buffer ? 0 : i + 1;
        }
    }
    bool clash = false;
    for (size_t i = 0; i < buffer->bytes / 4; i++)
        clash |= uses[i].sets + (uses[i].adds > 0) + (uses[i].reads > 0) > 1;
    free(uses);
    return clash;
}

static bool really_clashes(json_t *request, json_t *values) {
    Reference *job = reference_open(request, values);
    bool clash = false;
    for (int i = 0; i < job->buffer_count; i++)
        clash |= job->buffers[i].written && clashes_in(job, &job->buffers[i]);
    reference_close(job);
    return clash;
}

enum { SEEDS = 12000 };

Test(clash, constants_are_decided_as_brute_force_decides) {
    int accepted = 0, refused = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        json_t *request = crowded_request(&(Dice){seed});
        const char *verdict = verdict_of(request, NULL);
        bool ok = strcmp(verdict, "ok") == 0, found = strstr(verdict, FOUND);
        if (strstr(verdict, DOUBTED) || ((ok || found) && really_clashes(request, NULL) != found))
            cr_assert_fail("seed %d: %s for %s", (int)seed, verdict, show(request));
        accepted += ok;
        refused += found;
        json_decref(request);
    }
    cr_assert(accepted > SEEDS / 4 && refused > SEEDS / 20, "%d accepted, %d refused", accepted, refused);
}

Test(clash, guards_never_let_a_clash_through) {
    int accepted = 0, refused = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        Dice dice = {seed};
        json_t *request = crowded_request(&dice), *values = random_variables(&dice, request);
        Checked checked;
        for (int round = compile_request(&checked, request) ? 0 : 4; round < 4; round++) {
            json_t *tried = json_deep_copy(values);
            if (round > 0)
                nudge(&dice, tried);
            bool ok = launch_request(&checked, tried);
            if (ok && really_clashes(request, tried))
                cr_assert_fail("seed %d, round %d: accepted %s", (int)seed, round, show(request));
            accepted += ok;
            refused += !ok && strstr(checked.error.message, DOUBTED);
            json_decref(tried);
        }
        arena_free(&checked.arena);
        json_decref(request);
        json_decref(values);
    }
    cr_assert(accepted > SEEDS / 2 && refused > SEEDS / 20, "%d accepted, %d refused", accepted, refused);
}
