// A program that knows only the header of release 0.1.0. It calls every function there, and reads every field
// of the structs that the library allocates, so that a change of meaning or of layout shows.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft.h>

static weft_error error;

static void expect(bool holds, const char *what, int line) {
    if (!holds) {
        fprintf(stderr, "line %d: %s (last error: %s: %s)\n", line, what, error.path, error.message);
        exit(EXIT_FAILURE);
    }
}
#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define EXPECT_TEXT(text, wanted) EXPECT(strcmp(text, wanted) == 0)

// dst[c][t] = S * src[rows[t]][c], and 0.5 where there is no such row.
static weft_request *build_request(void) {
    weft_request *request = weft_request_new();
    weft_node *root = weft_request_root(request), *vars = weft_child(root, "vars");
    weft_set_int(weft_child(vars, "T"), "max", 64);
    weft_set_string(weft_child(vars, "S"), "type", "float");
    weft_node *move = weft_append_child(root, "moves"), *src = weft_child(move, "src");
    weft_set_string(move, "scale", "S");
    weft_set_float(move, "pad_value", 0.5);
    weft_set_string(src, "dtype", "f32");
    weft_set_ints(src, "shape", (const int64_t[]){4, 2}, 2);
    weft_node *gather = weft_transform(src, "gather"), *embed = weft_transform(src, "embed");
    weft_set_int(gather, "dim", 0);
    weft_set_string(gather, "table", "rows");
    weft_set_string(gather, "length", "T");
    weft_set_int(embed, "dim", 0);
    weft_append_string(embed, "lengths", "T");
    weft_append_int(embed, "coefficients", 1);
    weft_set_bool(embed, "mask", true);
    weft_set_ints(weft_transform(src, "permute"), "order", (const int64_t[]){1, 0}, 2);
    return request;
}

static const weft_value VALUES[] = {{.i = 3}, {.f = 2}};
static float src[] = {0, 1, 2, 3, 4, 5, 6, 7}, dst[6];
static int32_t rows[] = {3, -1, 1};
static const weft_buffer BUFFERS[] = {{src, sizeof src}, {rows, WEFT_UNKNOWN_SIZE}, {dst, sizeof dst}};

static void check_layout(const weft_layout *layout) {
    EXPECT(weft_buffer_count(layout) == 3 && weft_buffer_find(layout, "dst") == 2);
    const weft_buffer_info *table = weft_buffer_at(layout, 1), *written = weft_buffer_at(layout, 2);
    EXPECT_TEXT(table->name, "rows");
    EXPECT_TEXT(table->dtype, "i32");
    EXPECT(table->element_bytes == 4 && table->alignment == 4);
    EXPECT(table->read && !table->written && table->is_table);
    EXPECT(!written->read && written->written && !written->is_table);

    EXPECT(weft_variable_count(layout) == 2 && weft_variable_find(layout, "S") == 1);
    const weft_variable_info *count = weft_variable_at(layout, 0);
    EXPECT_TEXT(count->name, "T");
    EXPECT(count->min == 0 && count->max == 64 && count->multiple == 1 && !count->is_float);
    EXPECT(weft_variable_at(layout, 1)->is_float);

    EXPECT(weft_view_count(layout) == 2 && weft_view_find(layout, "moves[0].dst") == 1);
    const weft_view_info *view = weft_view_at(layout, 1);
    EXPECT_TEXT(view->path, "moves[0].dst");
    EXPECT(view->buffer == 2 && view->rank == 2);

    size_t bytes;
    int64_t shape[2], element;
    EXPECT(!weft_buffer_bytes(layout, 2, VALUES, 2, &bytes, &error) && bytes == sizeof dst);
    EXPECT(!weft_view_shape(layout, 0, VALUES, 2, shape, &error) && shape[0] == 2 && shape[1] == 3);
    EXPECT(!weft_view_locate(layout, 0, VALUES, 2, BUFFERS, (const int64_t[]){1, 0}, &element, &error));
    EXPECT(element == 7);
}

static void check_result(void) {
    static const float wanted[] = {12, 0.5F, 4, 14, 0.5F, 6};
    for (int i = 0; i < 6; i++)
        EXPECT(dst[i] == wanted[i]);
    memset(dst, 0, sizeof dst);
}

static void check_launches(weft_kernel *kernel) {
    EXPECT(!weft_launch(kernel, BUFFERS, 3, VALUES, 2, NULL, 0, &error));
    check_result();
    EXPECT(!weft_kernel_load(kernel, 0, &error));
    EXPECT(!weft_launch_on(kernel, 0, BUFFERS, 3, VALUES, 2, NULL, WEFT_ALLOW_OVERLAP, &error));
    check_result();

    const weft_value too_many[] = {{.i = 65}, {.f = 2}};
    EXPECT(weft_launch(kernel, BUFFERS, 3, too_many, 2, NULL, 0, &error) == WEFT_INVALID_REQUEST);
    EXPECT(error.status == WEFT_INVALID_REQUEST);
    EXPECT_TEXT(error.path, "vars.T");
    const weft_buffer overlapping[] = {BUFFERS[0], BUFFERS[1], BUFFERS[0]};
    EXPECT(weft_launch(kernel, overlapping, 3, VALUES, 2, NULL, 0, &error) == WEFT_INVALID_ARGUMENT);
    EXPECT_TEXT(error.path, "dst");
}

static void check_texts(const char *json, const weft_options *options) {
    static const char *const WORDS[] = {[WEFT_TEXT_SOURCE] = "WEFT_KERNEL(",
                                        [WEFT_TEXT_EXPLANATION] = "gather",
                                        [WEFT_TEXT_INDEX_FUNCTION] = "weft_src_index("};
    for (int kind = 0; kind < 3; kind++) {
        char *text;
        EXPECT(!weft_text(json, (weft_text_kind)kind, options, &text, &error) && strstr(text, WORDS[kind]));
        weft_text_free(text);
    }
}

int main(void) {
    // Bytes past the struct must not be taken for the fields of a later release.
    struct {
        weft_options options;
        unsigned char beyond[256];
    } padded = {.options = WEFT_OPTIONS_INIT};
    memset(padded.beyond, 0xFF, sizeof padded.beyond);
    weft_options *options = &padded.options;
    options->target = "host";

    weft_request *request = build_request();
    const char *json;
    weft_layout *layout = NULL;
    EXPECT(!weft_request_json(request, &json, &error) && !weft_layout_parse(json, &layout, &error));
    check_layout(layout);
    weft_layout_free(layout);
    check_texts(json, options);

    weft_kernel *kernel;
    options->flags = WEFT_CACHE_ONLY | WEFT_NO_AUTOSTART;
    EXPECT(weft_compile(json, options, &kernel, &error) == WEFT_NOT_CACHED && !kernel);
    EXPECT_TEXT(weft_status_name(error.status), "not_cached");
    options->flags = 0;
    EXPECT(!weft_prefetch(json, options, &error));
    EXPECT(!weft_compile_request(request, options, &kernel, &error));
    weft_request_free(request);

    const weft_kernel_info *about = weft_kernel_about(kernel);
    EXPECT_TEXT(about->target, "host");
    EXPECT(strlen(about->key) == 64 && *about->plan && about->device == 0);
    check_layout(weft_kernel_layout(kernel));
    check_launches(kernel);
    weft_kernel_free(kernel);
    printf("works with %s\n", weft_version());
    return EXIT_SUCCESS;
}
