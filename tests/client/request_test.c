// The builder and the layout queries, which need no daemon.
#include "tests/client/fixture.h"

#include <math.h>

Test(builder, spells_every_kind_of_field) {
    weft_request *request = weft_request_new();
    weft_node *root = weft_request_root(request);
    weft_set_int(weft_child(weft_child(root, "vars"), "T"), "max", 9);
    weft_node *move = weft_append_child(root, "moves"), *src = weft_child(move, "src");
    weft_set_string(src, "dtype", "f64");
    weft_set_string(weft_child(move, "src"), "dtype", "f32"); // the same node again
    weft_append_string(src, "shape", "T");
    weft_append_int(src, "shape", 8);
    weft_node *swizzle = weft_transform(src, "xor");
    weft_set_ints(swizzle, "dims", (int64_t[]){0, 1}, 2);
    weft_set_bool(swizzle, "mask", true);
    weft_node *split = weft_transform(src, "rearrange");
    weft_set_string(split, "pattern", "t (a b) -> a t b");
    weft_set_int(weft_child(split, "lengths"), "a", 2);
    weft_set_float(move, "scale", 0.5);
    weft_set_float(move, "pad_value", -INFINITY);

    const char *json;
    weft_error error;
    ASSERT_OK(weft_request_json(request, &json, &error), error);
    cr_assert_str_eq(
        json,
        "{\"vars\":{\"T\":{\"max\":9}},\"moves\":[{\"src\":{\"dtype\":\"f32\",\"shape\":[\"T\",8],"
        "\"chain\":[{\"op\":\"xor\",\"dims\":[0,1],\"mask\":true},{\"op\":\"rearrange\","
        "\"pattern\":\"t (a b) -> a t b\",\"lengths\":{\"a\":2}}]},\"scale\":0.5,\"pad_value\":\"-inf\"}]}");
    weft_layout *layout;
    int64_t shape[3];
    ASSERT_OK(weft_layout_parse(json, &layout, &error), error);
    ASSERT_OK(
        weft_view_shape(layout, weft_view_find(layout, "moves[0].dst"), &(weft_value){7}, 1, shape, &error),
        error);
    cr_assert_arr_eq(shape, ((int64_t[]){2, 7, 4}), sizeof shape);
    weft_layout_free(layout);
    weft_request_free(request);
}

Test(builder, keeps_its_first_failure) {
    weft_request *request = weft_request_new();
    weft_node *root = weft_request_root(request), *replaced = weft_child(root, "src");
    weft_set_int(root, "src", 1);
    weft_set_int(replaced, "offset", 1);
    weft_set_string(weft_child(root, "src"), "dtype", "f32");
    weft_set_string(root, "name", NULL);
    weft_error error;
    weft_kernel *kernel;
    fixture_assert_error(weft_compile_request(request, NULL, &kernel, &error), &error, WEFT_INVALID_ARGUMENT,
                         "src", "other than an object");
    cr_assert_null(kernel);
    weft_request_free(request);
}

Test(builder, refuses_text_that_is_not_utf8) {
    weft_request *request = weft_request_new();
    weft_set_string(weft_request_root(request), "name", "\xFF");
    const char *json;
    weft_error error;
    fixture_assert_error(weft_request_json(request, &json, &error), &error, WEFT_INVALID_ARGUMENT, "",
                         "UTF-8");
    weft_request_free(request);
}

static weft_layout *paged_layout(void) {
    weft_layout *layout;
    weft_error error;
    ASSERT_OK(weft_layout_parse(
                  JSON({
                      "vars" : {"T" : {"min" : 2, "max" : 64, "multiple" : 2}, "S" : {"type" : "float"}},
                      "src" : {
                          "buffer" : "cache",
                          "dtype" : "float16",
                          "shape" : [ 10, 4 ],
                          "offset" : 3,
                          "chain" : [
                              {
                                  "op" : "gather",
                                  "dim" : 0,
                                  "table" : "slots",
                                  "table_dtype" : "i64",
                                  "length" : "T"
                              },
                              {"op" : "pad", "dim" : 1, "left" : 1}
                          ]
                      },
                      "dst" : {"dtype" : "f32"},
                      "scale" : "S"
                  }),
                  &layout, &error),
              error);
    return layout;
}

Test(layout, describes_buffers_and_variables_in_order) {
    weft_layout *layout = paged_layout();
    cr_assert(weft_buffer_count(layout) == 3 && weft_variable_count(layout) == 2 &&
              weft_view_count(layout) == 2);
    const weft_buffer_info *cache = weft_buffer_at(layout, 0), *slots = weft_buffer_at(layout, 1),
                           *dst = weft_buffer_at(layout, 2);
    cr_assert_str_eq(cache->dtype, "f16");
    cr_assert(cache->read && !cache->written && !cache->is_table && cache->element_bytes == 2);
    cr_assert(slots->read && slots->is_table && slots->alignment == 8 &&
              weft_buffer_find(layout, "slots") == 1);
    cr_assert(dst->written && !dst->read);
    const weft_variable_info *tokens = weft_variable_at(layout, 0);
    cr_assert_str_eq(tokens->name, "T");
    cr_assert(tokens->min == 2 && tokens->max == 64 && tokens->multiple == 2 &&
              weft_variable_at(layout, 1)->is_float);
    cr_assert(!weft_buffer_at(layout, 3) && !weft_variable_at(layout, -1) &&
              weft_variable_find(layout, "N") == -1);

    weft_error error;
    size_t bytes[3];
    for (int i = 0; i < 3; i++)
        ASSERT_OK(weft_buffer_bytes(layout, i, (weft_value[]){{.i = 6}, {.f = 1}}, 2, &bytes[i], &error),
                  error);
    cr_assert_arr_eq(bytes, ((size_t[]){86, 48, 120}), sizeof bytes);
    fixture_assert_error(weft_buffer_bytes(layout, 0, (weft_value[]){{.i = 7}, {.f = 1}}, 2, bytes, &error),
                         &error, WEFT_INVALID_REQUEST, "vars.T", "7");
    fixture_assert_error(weft_buffer_bytes(layout, 0, NULL, 0, bytes, &error), &error, WEFT_INVALID_ARGUMENT,
                         "vars", "2 variables");
    weft_layout_free(layout);
}

Test(layout, locates_an_index) {
    weft_layout *layout = paged_layout();
    const weft_value values[] = {{.i = 2}, {.f = 1}};
    int64_t slots[] = {7, -1}, element;
    weft_buffer tables[] = {{0}, {slots, sizeof slots}, {0}};
    static const int64_t CASES[][3] = {{0, 3, 3 + 7 * 4 + 2}, {0, 0, -1}, {1, 3, -1}};
    weft_error error;
    for (int i = 0; i < 3; i++) {
        ASSERT_OK(weft_view_locate(layout, 0, values, 2, tables, CASES[i], &element, &error), error);
        cr_assert_eq(element, CASES[i][2]);
    }
    fixture_assert_error(weft_view_locate(layout, 0, values, 2, tables, (int64_t[]){0, 5}, &element, &error),
                         &error, WEFT_INVALID_ARGUMENT, "src", "outside dimension 1");
    fixture_assert_error(weft_view_locate(layout, 0, values, 2, NULL, CASES[0], &element, &error), &error,
                         WEFT_INVALID_ARGUMENT, "", "`tables`");
    tables[1].bytes--;
    fixture_assert_error(weft_view_locate(layout, 0, values, 2, tables, CASES[0], &element, &error), &error,
                         WEFT_INVALID_ARGUMENT, "slots", "needs 16");
    weft_layout_free(layout);
}

Test(options, may_come_from_a_newer_header_only_if_its_new_fields_are_unset) {
    struct {
        weft_options known;
        const char *later;
    } newer = {WEFT_OPTIONS_INIT, NULL};
    newer.known.size = sizeof newer;
    weft_error error;
    fixture_assert_error(weft_prefetch("{}", &newer.known, &error), &error, WEFT_INVALID_REQUEST, "src",
                         "a move needs");
    newer.later = "set";
    fixture_assert_error(weft_prefetch("{}", &newer.known, &error), &error, WEFT_INVALID_ARGUMENT, "",
                         "does not know");
    fixture_assert_error(weft_prefetch("{}", &(weft_options){0}, &error), &error, WEFT_INVALID_ARGUMENT, "",
                         "WEFT_OPTIONS_INIT");
}

Test(layout, describes_a_built_formula_with_parts_and_a_record) {
    weft_request *request = weft_request_new();
    weft_node *move = weft_request_root(request);
    weft_set_int(weft_child(weft_child(move, "vars"), "L"), "max", 80);
    weft_set_string(weft_child(move, "axes"), "l", "L");
    weft_node *step = weft_formula_view(move, "step", "f16"),
              *code = weft_formula_view(move, "code", "uint4");
    weft_node *layers = weft_formula_view(move, "layers", "int2");
    weft_set_ints(step, "shape", NULL, 0);
    weft_set_ints(code, "shape", NULL, 0);
    weft_set_string(step, "buffer", "code");
    weft_set_int(code, "offset", 4);
    weft_set_ints(layers, "shape", (int64_t[]){9}, 1);
    weft_set_string(layers, "parts", "L");
    weft_set_ints(weft_transform(layers, "merge"), "dims", (int64_t[]){0, 1}, 2);
    weft_formula_statement(move, "layers[l] = code * step");
    const char *json;
    weft_layout *layout;
    weft_error error;
    ASSERT_OK(weft_request_json(request, &json, &error), error);
    ASSERT_OK(weft_layout_parse(json, &layout, &error), error);
    weft_request_free(request);

    const weft_buffer_info *record = weft_buffer_at(layout, 0), *parted = weft_buffer_at(layout, 1);
    cr_assert(record->is_record && record->read && record->alignment == 2 && !record->has_parts);
    cr_assert(parted->has_parts && parted->written && parted->element_bits == 2 && parted->alignment == 8);
    cr_assert_str_eq(weft_view_at(layout, weft_view_find(layout, "views.code"))->dtype, "uint4");
    const weft_value values[] = {{.i = 5}};
    size_t bytes, parts, part_bytes;
    ASSERT_OK(weft_buffer_bytes(layout, 1, values, 1, &bytes, &error), error);
    ASSERT_OK(weft_buffer_parts(layout, 1, values, 1, &parts, &part_bytes, &error), error);
    cr_assert(bytes == 40 && parts == 5 && part_bytes == 3);
    fixture_assert_error(weft_buffer_parts(layout, 0, values, 1, &parts, &part_bytes, &error), &error,
                         WEFT_INVALID_ARGUMENT, "code", "no parts");
    int64_t part, element;
    ASSERT_OK(weft_view_locate_part(layout, 1, values, 1, NULL, (int64_t[]){29}, &part, &element, &error),
              error);
    cr_assert(part == 3 && element == 2);
    weft_layout_free(layout);
}
