// The formula language as far as the graph: what expressions mean, what is refused and where, and the buffers
// that views declare. Constants fold, so an expression's value can be read off its store.
#include "protocol/element/number.h"
#include "protocol/request/graph.h"
#include "protocol/request/parse.h"
#include "tests/protocol/helpers.h"

#include <math.h>
#include <string.h>

// Over the axes i and j; `views` is spelled with ' for ".
static json_t *request_of(const char *views, const char *formula) {
    json_t *request =
        load("{'vars': {'T': {'max': 9}, 'alpha': {'type': 'float'}}, 'axes': {'i': 6, 'j': 8}}");
    json_object_set_new(request, "views", load(views));
    json_object_set_new(request, "formula", json_string(formula));
    return request;
}

static bool parse(Checked *checked, json_t *request) {
    *checked = (Checked){0};
    bool ok = request_from_json(&checked->arena, request, &checked->request, &checked->error);
    json_decref(request);
    return ok;
}

static uint64_t stored_bits(const char *dtype, const char *expression) {
    char views[64], formula[256];
    snprintf(views, sizeof views, "{'y': {'dtype': '%s', 'shape': []}}", dtype);
    snprintf(formula, sizeof formula, "y = %s", expression);
    Checked checked;
    cr_assert(parse(&checked, request_of(views, formula)), "%s", checked.error.message);
    const Node *value = checked.request.moves->graph->stores->value;
    cr_assert_eq(value->op, NODE_CONST, "%s", expression);
    uint64_t bits = (uint64_t)value->number;
    arena_free(&checked.arena);
    return bits;
}

// Where Python has the expression, this is what it gives.
Test(formula, integers_follow_python) {
    static const struct {
        const char *expression;
        int64_t value;
    } CASES[] = {
        {"2 + 3 * 4 - 5", 9},
        {"10 - 3 - 2", 5},
        {"-7 // 2", -4},
        {"-7 % 3", 2},
        {"7 % -3", -2},
        {"2 * -3 // 4", -2},
        {"1 << 2 + 1", 8},
        {"6 & 3 << 1", 6},
        {"1 | 6 ^ 3 & 5", 7},
        {"3 & 1 == 1", 1},
        {"-8 >> 1", -4},
        {"not 1 == 2", 1},
        {"not 0 and 0", 0},
        {"1 or 0 and 0", 1},
        {"(2 < 3) + (2 >= 3) + (3 > 2)", 2},
        {"(1 < 2) < 2", 1},
        {"+-+3", -3},
        {"0x_Ff + 0b11 + 0o17 + 1_000", 1273},
        {"min(3, -4,) * max(1, 2)", -8},
        {"-9223372036854775808", INT64_MIN},
        // From here on, formulas have rules of their own.
        {"2 and 4", 1},
        {"0.0 or 0.5", 1},
        {"5 // 0 + 5 % 0", 0},
        {"1 << 65", 2},
        {"0xFFFFFFFFFFFFFFFF", -1},
        {"9223372036854775807 + 1", INT64_MIN},
        {"where(nan, 1, 2)", 1},
        {"clamp(9, 0, 4)", 4},
        {"i8(300) + i8(300.5) + uint4(-1)", 44 + 127 + 15},
        {"bit(2) + bool(0.1) + int2(2)", 0},
        {"bits(-2.0)", 0xC0000000},
        {"16777217 == 16777216.0", 1},
        {"16777217 == 16777216", 0},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++)
        cr_expect_eq((int64_t)stored_bits("i64", CASES[i].expression), CASES[i].value, "%s",
                     CASES[i].expression);
}

Test(formula, reals_are_as_wide_as_the_views) {
    static const struct {
        const char *expression;
        float value;
    } CASES[] = {
        {"1 / 3", 1.0F / 3},
        {"1. + .5 + 1_0e-1 + 2E+1", 22.5F},
        {"16777216.0 + 1 - 16777216", 0},
        {"-inf", -INFINITY},
        {"min(0.0, -0.0)", -0.0F},
        {"max(nan, 2)", 2},
        {"rint(2.5) + round_away(2.5)", 5},
        {"floor(-1) + ceil(0.5)", 0},
        {"floor_pow2(-5) + ceil_pow2(5)", 12},
        {"bf16(257) + float16(2049)", 2304},
        {"f4e2m1(5) * f8e8m0(3)", 16},
        {"from_bits(0x3F800000 + (1 << 32))", 1},
        {"real(complex(1, 2) * conj(complex(3, 4)))", 11},
        {"imag(2 - complex(1, 2) * 3)", -6},
        {"imag(where(0, 1, -complex(0, 1))) + imag(5)", -1},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++)
        cr_expect_eq(stored_bits("f32", CASES[i].expression), number_encode_float(CASES[i].value, DTYPE_F32),
                     "%s", CASES[i].expression);
    cr_expect_eq(stored_bits("f64", "1 / 3"), number_encode_float(1.0 / 3, DTYPE_F64));
    cr_expect_eq(stored_bits("f64", "f32(1 / 3)"), number_encode_float(1.0F / 3, DTYPE_F64));
}

#define X_AND_Y "{'x': {'dtype': 'f32', 'shape': [6, 8]}, 'y': {'dtype': 'f16', 'shape': [6, 8]}}"

Test(formula, a_store_runs_over_the_axes_that_it_mentions) {
    static const struct {
        const char *formula;
        uint64_t axes; // i is 1, and j is 2
    } CASES[] = {
        {"y[0, 0] += x[0, 0]", 0},
        {"y[0, 0] += 0 * x[i, 0]", 1},
        {"v = x[0, j]\nunused = i\ny[0, 0] += v", 2},
        {"if j > 2: y[0, 0] += x[0, 0]", 2},
        {"y[0, 0] += sum_over(x[i, j], j)", 1},
        {"y[0, 0] += max_over(x[i, j], i, j) * j", 2},
        {"y[0, 0] += imag(x[i, 0]) + real(complex(1, j))", 3},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        Checked checked;
        cr_assert(parse(&checked, request_of(X_AND_Y, CASES[i].formula)), "%s", checked.error.message);
        cr_expect_eq(checked.request.moves->graph->stores->axes, CASES[i].axes, "%s", CASES[i].formula);
        arena_free(&checked.arena);
    }
}

Test(formula, an_error_has_its_statement_and_column) {
    static const struct {
        const char *formula;
        int statement, column;
        const char *words;
    } CASES[] = {
        {"y[i, j] = sqr(x[i, j])", 0, 11, "unknown function \"sqr\"; did you mean \"sqrt\"?"},
        {"y[i, j] = max_ovr(x[i, j], i)", 0, 11, "did you mean \"max_over\"?"},
        {"y[i, j] = round(x[i, j])", 0, 11, "use rint"},
        {"y[i, j] = i4(x[i, j])", 0, 11, "choose int4 or i32"},
        {"y[i, j] = x(i, j)", 0, 11, "square brackets"},
        {"\n  # a note\n  scale = 2\n\n  y[i, j] = x[i, j] * scael", 1, 23, "did you mean \"scale\"?"},
        {"y[i, j] = alhpa", 0, 11, "did you mean \"alpha\"?"},
        {"v = v + 1", 0, 5, "unknown name \"v\""},
        {"yy[i, j] = 1", 0, 1, "none of the views; did you mean \"y\"?"},
        {"y[i, j] = T[i]", 0, 11, "T is a variable"},
        {"y[i, j] = (x[i, j] + 1\nv = 2", 0, 11, "\"(\" is not closed"},
        {"y[i, j] = (x[i, j] +\n    1 1)", 0, 11, "\"(\" is not closed"},
        {"y[i, j] = x[i, j)", 0, 17, "expected an operator or \"]\""},
        {"y[i, j] = x[i, j] +", 0, 20, "expected a value, but nothing follows"},
        {"y[i, j] = x[i]", 0, 11, "takes 2 subscripts, but is given 1"},
        {"y = x[i, j]", 0, 1, "takes 2 subscripts, but is given 0"},
        {"y[i, j] = x[i / 2, j]", 0, 13, "a subscript needs an integer"},
        {"y[i, j] = x[i, (-1)]", 0, 16, "does not count from the end"},
        {"y[i, :] = 1", 0, 6, "no slices"},
        {"y[i, j] = 1 << x[i, j]", 0, 16, "<< needs an integer"},
        {"y[i, j] = from_bits(1.0)", 0, 21, "needs an integer"},
        {"y[i, j] = 0 < i < 3", 0, 17, "do not chain"},
        {"y[i, j] = 1 + not i", 0, 15, "expected a value"},
        {"y[i, j] = x[i, j] ** 2", 0, 19, "no powers"},
        {"y[i, j] = 1 if i else 2", 0, 13, "where(c, a, b)"},
        {"y[i, j] = 1; y[i, j] = 2", 0, 12, "its own line"},
        {"y[i, j] = \"", 0, 11, "the character \"\\x22\""},
        {"y[i, j] = é", 0, 11, "not ASCII"},
        {"y[i, j] = 1.0f", 0, 11, "not a number"},
        {"y[i, j] = 1e", 0, 11, "not a number"},
        {"y[i, j] = 1__0", 0, 11, "not a number"},
        {"y[i, j] = 2j", 0, 11, "complex(0, 1)"},
        {"y[i, j] = 010", 0, 11, "octal"},
        {"y[i, j] = 1 -9223372036854775808", 0, 14, "does not fit i64"},
        {"y[i, j] = 1e999", 0, 11, "too large"},
        {"y[i, j] = min(1)", 0, 11, "min takes 2 arguments"},
        {"y[i, j] = abs(1, 2)", 0, 11, "abs takes 1 argument"},
        {"y[i, j] = complex(1, 2)", 0, 11, "complex, which f16 cannot take"},
        {"y[i, j] = real(1 / complex(1, 2))", 0, 20, "complex, which / cannot take"},
        {"y[i, j] = sum_over(x[i, j])", 0, 27, "the axes to reduce over"},
        {"y[i, j] = sum_over(x[i, j], T)", 0, 29, "T is a variable"},
        {"y[i, j] = sum_over(x[i, j], j, j)", 0, 32, "named twice"},
        {"y[i, j] = segment(x, i)", 0, 19, "integers in one dimension"},
        {"v = 1\nv = 2", 1, 1, "already a local"},
        {"i = 1", 0, 1, "already an axis"},
        {"nan = 1", 0, 1, "a local's name or a store"},
        {"v = 1\nv += 1", 1, 1, "v is a local"},
        {"if i: v = 1", 0, 7, "only a store"},
        {"if i:\n  y[i, j] = 1", 0, 6, "on the same line"},
        {"if i y[i, j] = 1", 0, 6, "\":\""},
        {"y[i, j] -= 1", 0, 9, "with +="},
        {"y[i, j] max= 1", 0, 9, "cannot store to f16"},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        Checked checked;
        char path[32], column[32];
        snprintf(path, sizeof path, "formula[%d]", CASES[i].statement);
        snprintf(column, sizeof column, "column %d of ", CASES[i].column);
        const Error *error = &checked.error;
        cr_expect(!parse(&checked, request_of(X_AND_Y, CASES[i].formula)) &&
                      error->code == ERROR_INVALID_REQUEST && strcmp(error->path, path) == 0 &&
                      strstr(error->message, column) == error->message &&
                      strstr(error->message, CASES[i].words),
                  "%s\n    got: %s: %s", CASES[i].formula, error->path, error->message);
        arena_free(&checked.arena);
    }
}

Test(formula, functions_have_their_own_names) {
    Checked checked;
    cr_assert(
        parse(&checked,
              request_of("{'abs': {'dtype': 'i32', 'shape': [6]}, 'min': {'dtype': 'i32', 'shape': []}}",
                         "max=abs(abs[i])\nmin min=max(max, 1)")),
        "%s", checked.error.message);
    cr_expect_eq(checked.request.moves->graph->stores->combine, COMBINE_MIN);
    arena_free(&checked.arena);
}

static const char *canonical_of(Arena *arena, const char *text) {
    json_t *json = load(text);
    Error error;
    cr_assert(request_canonical(arena, json, &text, &error), "%s: %s", error.path, error.message);
    json_decref(json);
    return text;
}

Test(formula, spellings_share_one_canonical_text) {
    Arena arena = {0};
    const char *canonical = canonical_of(
        &arena, "{'formula': '\\n  v=-x[ 2*i+1,]  # odd ones\\n  if not(v<0):y max=(v\\n -1)\\n', "
                "'assume_disjoint': false,"
                "'views': {'y': {'dtype': 'float32', 'shape': [], 'buffer': 'y', 'pad_value': 'T-T'},"
                "          'x': {'parts': '(T+1)//2', 'dtype': 'int4', 'shape': []}},"
                "'axes': {'j': '2*2', 'i': '(T)'}, 'vars': {'T': {'max': 9}}}");
    json_t *wanted =
        load("{'vars': {'T': {'max': 9}}, 'axes': {'i': 'T', 'j': 4}, 'views': {'x': {'dtype': 'int4', "
             "'shape': [], 'parts': '(T + 1) // 2'}, 'y': {'dtype': 'f32', 'shape': []}},"
             "'formula': ['v = -x[2 * i + 1,]', 'if not (v < 0): y max= (v - 1)']}");
    cr_expect_str_eq(canonical, show(wanted));
    cr_expect_str_eq(canonical_of(&arena, canonical), canonical);
    json_decref(wanted);
    arena_free(&arena);
}

// "NAME:TYPE:FLAGS:BYTES" for each, and for parts ":COUNTxBYTES".
static const char *buffers_of(const char *request, const char *values) {
    static char text[512];
    Checked checked;
    json_t *given = load(values);
    cr_assert(parse(&checked, load(request)) && launch_request(&checked, given), "%s", checked.error.message);
    int size = 0;
    for (int i = 0; i < checked.request.buffer_count; i++) {
        const Buffer *buffer = &checked.request.buffers[i];
        size += sprintf(text + size, "%s%s:%s:%s%s%s:%d", i ? " " : "", buffer->name,
                        DTYPES[buffer->dtype].name, buffer->read ? "r" : "", buffer->written ? "w" : "",
                        buffer->is_record ? "+" : "", (int)checked.results[buffer->bytes]);
        if (buffer->has_parts)
            size += sprintf(text + size, ":%dx%d", (int)checked.results[buffer->parts],
                            (int)checked.results[buffer->part_bytes]);
    }
    json_decref(given);
    arena_free(&checked.arena);
    return text;
}

Test(formula, buffers_follow_the_byte_order_of_the_views) {
    cr_expect_str_eq(
        buffers_of("{'formula': 'b[0] = a + _ + Z[0] + b[0]', 'views': {"
                   "'b': {'dtype': 'u8', 'shape': [3]}, 'a': {'dtype': 'f16', 'shape': [], 'buffer': 'z'},"
                   "'_': {'dtype': 'i64', 'shape': [], 'buffer': 'A'}, 'Z': {'dtype': 'bit', 'shape': [9], "
                   "'chain': [{'op': 'gather', 'dim': 0, 'table': 't', 'length': 2}]}}}",
                   "{}"),
        "Z:bit:r:2 t:i32:r:8 A:i64:r:8 z:f16:r:2 b:u8:rw:3");
}

Test(formula, packed_types_records_and_parts_have_their_sizes) {
    cr_expect_str_eq(
        buffers_of("{'vars': {'N': {'max': 99}}, 'src': {'dtype': 'uint2', 'shape': ['N'], 'offset': 4},"
                   "'dst': {'dtype': 'f4e2m1'}}",
                   "{'N': 5}"),
        "src:uint2:r:3 dst:f4e2m1:w:3");
    cr_expect_str_eq(
        buffers_of("{'axes': {'n': 3, 'i': 32}, 'formula': ['d[n] = 1', 'codes[n, i] = i'], 'views': {"
                   "'codes': {'buffer': 'blocks', 'dtype': 'uint4', 'shape': [3, 32], 'strides': [36, 1], "
                   "'offset': 4},"
                   "'d': {'buffer': 'blocks', 'dtype': 'f16', 'shape': [3], 'strides': [9]}}}",
                   "{}"),
        "blocks:f16:w+:54");
    cr_expect_str_eq(
        buffers_of(
            "{'vars': {'L': {'max': 99}}, 'axes': {'l': 'L'}, 'formula': 'v[l, 0] = k[l, 0]', 'views': {"
            "'k': {'buffer': 'kv', 'dtype': 'f16', 'shape': [4], 'parts': 'L'},"
            "'v': {'buffer': 'kv', 'dtype': 'f16', 'shape': [4], 'parts': 'L', 'offset': 4}}}",
            "{'L': 5}"),
        "kv:f16:rw:40:5x16");
}

// Python's floor division and remainder, and as in a formula, 0 for a divisor of 0.
Test(formula, derived_numbers_are_worked_out_at_launch) {
    static const struct {
        const char *expression;
        int a, b;
        int64_t value;
    } CASES[] = {
        {"(A + 127) // 128 * 128", 129, 0, 256},
        {"A - B - 1", 9, 3, 5},
        {"-A // B", 7, 2, -4},
        {"A // B", 7, -2, -4},
        {"A % B", 7, -2, -1},
        {"A % B", -7, 2, 1},
        {"A // B + A % B", 7, 0, 0},
        {"max(A, B, 5) * min(A, 0x10)", 2, 3, 10},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        json_t *request = load("{'vars': {'A': {'min': -999, 'max': 999}, 'B': {'min': -9, 'max': 9}},"
                               "'dst': {'dtype': 'i64', 'shape': []}}");
        json_object_set_new(request, "value", json_string(CASES[i].expression));
        json_t *values = json_pack("{si si}", "A", CASES[i].a, "B", CASES[i].b);
        Checked checked;
        cr_assert(parse(&checked, request) && launch_request(&checked, values), "%s", checked.error.message);
        cr_expect_eq(checked.results[checked.request.moves->value_bits], CASES[i].value, "%s",
                     CASES[i].expression);
        json_decref(values);
        arena_free(&checked.arena);
    }
}

Test(formula, the_upper_half_of_u64_is_written_as_a_string) {
    Checked checked;
    cr_assert(
        parse(&checked, load("{'dst': {'dtype': 'u64', 'shape': []}, 'value': '18446744073709551614'}")));
    cr_expect_eq(checked.request.moves->graph->stores->value->number, -2);
    arena_free(&checked.arena);
}
