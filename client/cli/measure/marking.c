#include "client/cli/measure/marking.h"

#include "protocol/base/integers.h"
#include "protocol/request/compute.h"

#include <inttypes.h>
#include <string.h>

const char MARKS[] = "weft_bench_marks", ONE[] = "weft_bench_one";

// A longer expression becomes a local, so that nodes which are used twice do not double the text.
enum { LONGEST_INLINE = 200 };

// Each "%s" is an input.
static const char *const FORMS[] = {
    [NODE_CONVERT] = "(%s * 1.0)",
    [NODE_ADD] = "(%s + %s)",
    [NODE_SUB] = "(%s - %s)",
    [NODE_MUL] = "(%s * %s)",
    [NODE_NEG] = "(-%s)",
    [NODE_ABS] = "abs(%s)",
    [NODE_MIN] = "min(%s, %s)",
    [NODE_MAX] = "max(%s, %s)",
    [NODE_WHERE] = "where(%s, %s, %s)",
    [NODE_LESS] = "(%s < %s)",
    [NODE_LESS_EQUAL] = "(%s <= %s)",
    [NODE_EQUAL] = "(%s == %s)",
    [NODE_NOT_EQUAL] = "(%s != %s)",
    [NODE_FLOOR_DIV] = "(%s // %s)",
    [NODE_MOD] = "(%s %% %s)",
    [NODE_AND] = "(%s & %s)",
    [NODE_OR] = "(%s | %s)",
    [NODE_XOR] = "(%s ^ %s)",
    [NODE_SHIFT_LEFT] = "(%s << %s)",
    [NODE_SHIFT_RIGHT] = "(%s >> %s)",
    [NODE_DIV] = "(%s / %s)",
    [NODE_FLOOR] = "floor(%s)",
    [NODE_CEIL] = "ceil(%s)",
    [NODE_TRUNC] = "trunc(%s)",
    [NODE_RINT] = "rint(%s)",
    [NODE_ROUND_AWAY] = "round_away(%s)",
    [NODE_SQRT] = "sqrt(%s)",
    [NODE_FLOOR_POW2] = "floor_pow2(%s)",
    [NODE_CEIL_POW2] = "ceil_pow2(%s)",
    [NODE_EXP] = "exp(%s)",
    [NODE_LOG] = "log(%s)",
    [NODE_TANH] = "tanh(%s)",
    [NODE_ERF] = "erf(%s)",
    [NODE_RSQRT] = "rsqrt(%s)",
    [NODE_SUM_OVER] = "sum_over(%s%s)",
    [NODE_MAX_OVER] = "max_over(%s%s)",
    [NODE_MIN_OVER] = "min_over(%s%s)",
};

// Its names start with "weft_", to keep clear of the job's variables.
typedef struct {
    Arena *arena;
    const Trial *trial;
    const Use *use;
    const Graph *graph;
    const char **spellings; // by node
    Text locals;
    uint64_t axes, views; // that have been named
} Marking;

static const char *spell(Marking *m, const Node *node);

static int64_t length_of(const Marking *m, int axis) {
    return m->trial->results[m->graph->axes[axis].length];
}

static const char *spell_axis(Marking *m, int axis) {
    m->axes |= bit(axis);
    return arena_printf(m->arena, "weft_axis%d", axis);
}

static const char *spell_subscripts(Marking *m, int operand) {
    Text text = {.arena = m->arena};
    int rank = operand_view(m->graph, operand)->shape.rank;
    for (int dim = 0; dim < rank; dim++) {
        const Node *subscript = m->graph->operands[operand].subscripts[dim];
        // A negative literal is refused, but a negative difference is not.
        bool is_fixed = subscript->op == NODE_CONST || subscript->op == NODE_LAUNCH;
        text_printf(&text, "%s%s%s", dim ? ", " : "[", spell(m, subscript), is_fixed ? " - 0" : "");
    }
    return rank ? arena_printf(m->arena, "%s]", text.data) : "";
}

static const char *spell_number(const Marking *m, const Node *node) {
    int64_t bits = node->op == NODE_CONST ? node->number : m->trial->results[node->number];
    Dtype dtype = node_storage(node);
    if (dtype_is_integer(dtype))
        return arena_printf(m->arena, "(%" PRId64 ")",
                            (int64_t)number_cast((uint64_t)bits, dtype, DTYPE_I64, false));
    return arena_printf(m->arena, "(%.17e)", number_decode((uint64_t)bits, dtype));
}

// An element is spelled as the number that it holds.
static const char *spell_element(Marking *m, const Node *node, const char *a, const char *b) {
    if (node->op == NODE_REINTERPRET)
        return arena_printf(m->arena, "%s(%s)", node->dtype == DTYPE_F32 ? "from_bits" : "bits", a);
    if (node->op == NODE_DECODE)
        return DTYPES[node->a->dtype].kind == KIND_COMPLEX
                   ? arena_printf(m->arena, "%s(%s)", node->number ? "imag" : "real", a)
                   : a;
    return node->b ? arena_printf(m->arena, "%s(complex(%s, %s))", DTYPES[node->dtype].name, a, b)
                   : arena_printf(m->arena, "%s(%s)", DTYPES[node->dtype].name, a);
}

static const char *spell_anew(Marking *m, const Node *node) {
    if (node->op == NODE_CONST || node->op == NODE_LAUNCH)
        return spell_number(m, node);
    if (node->op == NODE_AXIS) // a copy may have more dimensions than a formula has axes
        return length_of(m, (int)node->number) == 1 ? "0" : spell_axis(m, (int)node->number);
    if (node->op == NODE_READ) {
        int view = m->graph->operands[node->number].view;
        m->views |= bit(view);
        return arena_printf(m->arena, "weft_view%d%s", view, spell_subscripts(m, (int)node->number));
    }
    const char *a = spell(m, node->a), *b = node->b ? spell(m, node->b) : "",
               *c = node->c ? spell(m, node->c) : "";
    if (node->op == NODE_SEGMENT) {
        m->views |= bit((int)node->number);
        return arena_printf(m->arena, "segment(weft_view%d, %s)", (int)node->number, a);
    }
    if (node->op == NODE_DECODE || node->op == NODE_ENCODE || node->op == NODE_REINTERPRET)
        return spell_element(m, node, a, b);
    for (uint64_t axes = node->over; axes; axes &= axes - 1)
        b = arena_printf(m->arena, "%s, %s", b, spell_axis(m, __builtin_ctzll(axes)));
    ARENA_ASSERT(m->arena, node->op < sizeof FORMS / sizeof *FORMS && FORMS[node->op]);
    return arena_printf(m->arena, FORMS[node->op], a, b, c);
}

static const char *spell(Marking *m, const Node *node) {
    if (m->spellings[node->id])
        return m->spellings[node->id];
    const char *text = spell_anew(m, node);
    if (strlen(text) > LONGEST_INLINE) {
        text_printf(&m->locals, "\"weft_node%d = %s\",", node->id, text);
        text = arena_printf(m->arena, "weft_node%d", node->id);
    }
    return m->spellings[node->id] = text;
}

// A field of a view, as the job wrote it, if it did.
static void copy_field(Text *out, const Marking *m, int view, const char *key) {
    const json_t *request = m->trial->job->request, *moves = json_object_get(request, "moves");
    const json_t *move = moves ? json_array_get(moves, (size_t)m->use->move) : request;
    const json_t *views = json_object_get(move, "views");
    const json_t *field =
        json_object_get(json_object_get(views ? views : move, m->graph->views[view].name), key);
    if (!field)
        return;
    size_t size = json_dumpb(field, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY);
    char *text = arena_alloc(m->arena, size + 1, 1);
    if (size == 0 || json_dumpb(field, text, size, JSON_COMPACT | JSON_ENCODE_ANY) != size)
        arena_fail(m->arena, ERROR_OUT_OF_MEMORY, NULL, "out of memory");
    text_printf(out, ",\"%s\":%s", key, text);
}

static void write_input(Text *out, const Marking *m, int view) {
    static const char *const KEYS[] = {"dtype",  "shape", "strides", "column_major",
                                       "offset", "chain", "parts",   "pad_value"};
    const Buffer *buffer = &m->trial->request->buffers[m->graph->views[view].view.buffer];
    text_printf(out, ",\"weft_view%d\":{\"buffer\":\"%s\"", view, buffer->name);
    for (size_t i = 0; i < sizeof KEYS / sizeof *KEYS; i++)
        copy_field(out, m, view, KEYS[i]);
    text_printf(out, "}");
}

// The view over u32 in another buffer: placed as it is, with its parts `pitch` apart, or all in one element
// if `pitch` is 0.
static void write_twin(Text *out, const Marking *m, int index, const char *buffer, int64_t pitch) {
    const View *view = &m->graph->views[index].view;
    const int64_t *results = m->trial->results;
    text_printf(out, "\"%s\":{\"dtype\":\"u32\",\"offset\":%" PRId64 ",\"shape\":[", buffer,
                pitch ? results[view->offset] : 0);
    for (int dim = 0; dim < view->memory.rank; dim++)
        text_printf(out, "%s%" PRId64, dim ? "," : "", results[view->memory.lengths[dim]]);
    text_printf(out, "],\"strides\":[");
    for (int dim = 0; dim < view->memory.rank; dim++) {
        int64_t stride = view->has_parts && dim == 0 ? pitch : results[view->strides[dim]];
        text_printf(out, "%s%" PRId64, dim ? "," : "", pitch ? stride : 0);
    }
    text_printf(out, "]");
    copy_field(out, m, index, "chain");
    text_printf(out, "}");
}

static const char *spell_tests(Marking *m) {
    const Use *use = m->use;
    int target = use->store->operand;
    Text text = {.arena = m->arena};
    if (use->tests_condition)
        text_printf(&text, " and %s", spell(m, use->store->condition));
    if (use->tests_chain)
        text_printf(&text, " and %s%s", ONE, spell_subscripts(m, target));
    for (uint64_t dims = use->tested_dims; dims; dims &= dims - 1) {
        int dim = __builtin_ctzll(dims);
        const char *subscript = spell(m, m->graph->operands[target].subscripts[dim]);
        text_printf(&text, " and %s >= 0 and %s < %" PRId64, subscript, subscript,
                    m->trial->results[operand_view(m->graph, target)->shape.lengths[dim]]);
    }
    return text.data ? arena_printf(m->arena, "if %s: ", text.data + strlen(" and ")) : "";
}

void marking_write(Text *out, const Trial *trial, const Use *use, int64_t pitch) {
    const Graph *graph = use->graph;
    Arena *arena = out->arena;
    Marking m = {arena,
                 trial,
                 use,
                 graph,
                 ARENA_NEW(arena, const char *, graph->node_count),
                 .locals = {.arena = arena}};
    const char *tests = spell_tests(&m),
               *subscripts = use->operand < 0 ? "[weft_entry]" : spell_subscripts(&m, use->operand);
    text_printf(out, "{\"formula\":[%s\"%s%s%s += 1\"],\"axes\":{\"weft_entry\":%" PRId64,
                m.locals.data ? m.locals.data : "", tests, MARKS, subscripts,
                use->operand < 0 ? trial->results[graph->views[use->view].view.shape.lengths[0]] : 0);
    for (uint64_t axes = m.axes; axes; axes &= axes - 1)
        text_printf(out, ",\"weft_axis%d\":%" PRId64, __builtin_ctzll(axes),
                    length_of(&m, __builtin_ctzll(axes)));
    text_printf(out, "},\"views\":{");
    write_twin(out, &m, use->view, MARKS, pitch);
    if (use->tests_chain) {
        text_printf(out, ",");
        write_twin(out, &m, graph->operands[use->store->operand].view, ONE, 0);
    }
    for (uint64_t views = m.views; views; views &= views - 1)
        write_input(out, &m, __builtin_ctzll(views));
    text_printf(out, "}}");
}
