// The device library against the reference, for every pair of types. The kernels are written here rather than
// by the generator, so that they call the library at many widths and a failure can only be the library's.
#include "jit/emit/prelude.h"
#include "protocol/request/parse.h"
#include "tests/compiler/toolchain.h"
#include "tests/conversion/inputs.h"

#include <criterion/criterion.h>
#include <criterion/parameterized.h>
#include <stdlib.h>
#include <string.h>

enum { TYPES = ELEMENT_REAL_TYPE_COUNT, SCALED_COUNT = 1 << 12, BLOCKS = 256, THREADS = 256 };

static const char *const ADDED[] = {"f64", "f32", "f16", "bf16", "i32", "i64", "u32", "u64"};
enum { ADDED_COUNT = sizeof ADDED / sizeof *ADDED };

static const char HELPER[] =
    "template <int N, class T> WEFT_DEVICE Vec<T, N> take(const T *from, int first, int count) {\n"
    "    Vec<T, N> v = {};\n"
    "    for (int i = 0; i < N; i++) put(v, i, first + i < count ? from[first + i] : (T)0);\n"
    "    return v;\n"
    "}\n"
    "template <int N, class T> WEFT_DEVICE void give(T *to, int first, int count, Vec<T, N> v) {\n"
    "    for (int i = 0; i < N; i++) if (first + i < count) to[first + i] = get(v, i);\n"
    "}\n";

static json_t *view(const char *role, int number, const ElementType *type, int count) {
    return json_pack("{s:o, s:s, s:[i]}", "buffer", json_sprintf("%s%d", role, number), "dtype", type->name,
                     "shape", count);
}

static json_t *add_move(json_t *moves, const ElementType *from, const ElementType *to, int count) {
    json_t *move = json_pack("{s:o, s:o}", "src", view("src", (int)(from - ELEMENT_TYPES), from, count),
                             "dst", view("dst", (int)json_array_size(moves), to, count));
    json_array_append_new(moves, move);
    return move;
}

static void add_scaled(json_t *moves, const ElementType *from, const ElementType *to, int scale,
                       bool divides) {
    json_t *move = add_move(moves, from, to, SCALED_COUNT);
    json_object_set_new(move, "scale", view("scale", scale, &ELEMENT_TYPES[scale], SCALED_COUNT));
    json_object_set_new(move, "scale_op", json_string(divides ? "divide" : "multiply"));
    json_object_set_new(move, "round", json_string(divides ? "nearest" : "trunc"));
}

// Every third element of the destination, so that both halves of a word are met, and each has a neighbour.
static void add_sums(json_t *moves) {
    for (int i = 0; i < ADDED_COUNT; i++) {
        const ElementType *type = element_type(ADDED[i]);
        json_t *move = add_move(moves, type, type, inputs_count(type));
        json_object_set_new(move, "mode", json_string("add"));
        json_object_set_new(json_object_get(move, "dst"), "strides", json_pack("[i]", 3));
    }
}

static void write_move(Text *out, const Request *request, int number) {
    static const int WIDTHS[] = {1, 2, 3, 4, 5, 8, 16};
    const Move *move = &request->moves[number];
    int64_t count = 0;
    program_is_const(request->program, move->dst.shape.lengths[0], &count);
    int n = WIDTHS[(number + move->src.dtype) % (sizeof WIDTHS / sizeof *WIDTHS)];
    if (move->add) {
        text_printf(out, "if (t < %d) atomic_add_%s(b%d + 3 * t, take<1>(b%d, t, %d));\n", (int)count,
                    DTYPES[move->dst.dtype].name, move->dst.buffer, move->src.buffer, (int)count);
        return;
    }
    const char *range = arena_printf(out->arena, "t * %d, %d", n, (int)count);
    text_printf(out, "if (t * %d < %d) give(b%d, %s, ", n, (int)count, move->dst.buffer, range);
    if (move_converts(move))
        text_printf(out, "convert%d", number);
    text_printf(out, "(take<%d>(b%d, %s)", n, move->src.buffer, range);
    if (move->scale_kind == SCALE_VIEW)
        text_printf(out, ", take<%d>(b%d, %s)", n, move->scale.buffer, range);
    text_printf(out, "));\n");
}

typedef struct {
    Request request;
    Text source;
} Writing;

static void write_kernel(void *context) {
    const Request *request = &((Writing *)context)->request;
    Text *out = &((Writing *)context)->source;
    Prelude prelude = {.library = {.arena = out->arena}, .functions = {.arena = out->arena}};
    library_use(&prelude.library, PART_VECTOR);
    for (int i = 0; i < request->move_count; i++) {
        Values values = values_of(request->moves[i].graph);
        prelude_add(&prelude, &values, i);
    }
    prelude_emit(&prelude, out);
    text_printf(out, "%sWEFT_KERNEL(%d, 1) weft_move(", HELPER, THREADS);
    for (int i = 0; i < request->buffer_count; i++)
        text_printf(out, "%su%d *b%d", i ? ", " : "", 8 * DTYPES[request->buffers[i].dtype].size, i);
    text_printf(out, ") {\nint t = block_index() * %d + thread_index();\n", THREADS);
    for (int i = 0; i < request->move_count; i++)
        write_move(out, request, i);
    text_printf(out, "}\n");
}

static const char *source_for(Arena *arena, const json_t *json) {
    Writing writing = {.source = {.arena = arena}};
    Error error;
    cr_assert(request_from_json(arena, json, &writing.request, &error) &&
                  arena_run(arena, write_kernel, &writing, &error),
              "%s: %s", error.path, error.message);
    return writing.source.data;
}

static void run_on_host(json_t *moves) {
    Arena arena = {0};
    json_t *json = json_pack("{s:o}", "moves", moves);
    Compiler *compiler = toolchain_open(TOOLCHAIN_HOST);
    HostModuleLaunch *launch = toolchain_load(compiler, source_for(&arena, json));
    Reference *job = reference_open(json, NULL);
    void *copies[REFERENCE_BUFFERS];
    for (int i = 0; i < job->buffer_count; i++) {
        ReferenceBuffer *buffer = &job->buffers[i];
        inputs_fill(buffer, (uint64_t)i);
        copies[i] = memcpy(malloc(buffer->bytes), buffer->data, buffer->bytes);
    }
    cr_assert_null(launch(BLOCKS, THREADS, copies));
    reference_run(job);
    for (int i = 0; i < job->move_count; i++) {
        const ReferenceBuffer *dst = job->moves[i].dst.buffer;
        const char *fault = reference_compare(job, dst->name, copies[dst - job->buffers]);
        cr_expect_null(fault, "%s: %s", fault ? json_dumps(job->moves[i].json, 0) : "", fault);
    }
    for (int i = 0; i < job->buffer_count; i++)
        free(copies[i]);
    reference_close(job);
    compiler_close(compiler);
    json_decref(json);
    arena_free(&arena);
}

ParameterizedTestParameters(conversion, from_each_type_to_every_other) {
    static int types[TYPES];
    for (int i = 0; i < TYPES; i++)
        types[i] = i;
    return cr_make_param_array(int, types, TYPES);
}

ParameterizedTest(const int *source, conversion, from_each_type_to_every_other) {
    const ElementType *from = &ELEMENT_TYPES[*source];
    json_t *moves = json_array();
    for (int i = 0; i < TYPES; i++) {
        const ElementType *to = &ELEMENT_TYPES[i];
        add_move(moves, from, to, inputs_count(from));
        if (from->kind == 'f' && strchr("iu", to->kind))
            json_object_set_new(add_move(moves, from, to, inputs_count(from)), "round",
                                json_string("nearest"));
        add_scaled(moves, from, to, (*source + i) % TYPES, (*source + i / 2) % 2);
    }
    run_on_host(moves);
}

Test(conversion, sums_round_to_their_type_and_leave_their_neighbours) {
    json_t *moves = json_array();
    add_sums(moves);
    run_on_host(moves);
}

// Each type as a source, a scale and a destination, and each sum.
static void compile_for(Toolchain toolchain, const char *const *targets) {
    Compiler *compiler = toolchain_open(toolchain);
    Arena arena = {0};
    json_t *moves = json_array(), *json = json_pack("{s:o}", "moves", moves);
    for (int i = 0; i < TYPES; i++)
        add_scaled(moves, &ELEMENT_TYPES[i], &ELEMENT_TYPES[(i + 8) % TYPES], (i + 3) % TYPES, i % 2);
    add_sums(moves);
    for (const char *source = source_for(&arena, json); *targets; targets++)
        free(toolchain_compile(compiler, *targets, source).bytes);
    json_decref(json);
    arena_free(&arena);
    compiler_close(compiler);
}

Test(conversion, compiles_for_amd) {
    compile_for(TOOLCHAIN_ROCM, (const char *const[]){"gfx906", "gfx90a", NULL});
}

Test(conversion, compiles_for_amd_with_rocm6) {
    compile_for(TOOLCHAIN_ROCM6, (const char *const[]){"gfx942", "gfx1201", NULL});
}

Test(conversion, compiles_for_amd_with_rocm7) {
    compile_for(TOOLCHAIN_ROCM7, (const char *const[]){"gfx950", "gfx1250", NULL});
}

Test(conversion, compiles_for_nvidia) {
    compile_for(TOOLCHAIN_NVRTC, (const char *const[]){"sm_75", "sm_89", "sm_90", NULL});
}
