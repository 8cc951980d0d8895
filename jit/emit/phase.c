#include "jit/emit/phase.h"

#include "jit/emit/tidy.h"
#include "protocol/base/integers.h"

typedef struct {
    Printer *printer;
    const Route *route;
    const Phase *phase;
    const Nest *nest;
    bool converts, needs_edges;
    Expr *common;     // the condition around a whole step
    const char *slot; // the subscript of a loaded value: one for each step of the batch, or none
    const char *loaded[OPERAND_SLOTS][MOST_ITEM_ELEMENTS];
} Emitter;

#define FORMAT(emitter, ...) arena_printf((emitter)->printer->pool->arena, __VA_ARGS__)

const char *emit_element_type(int size) {
    static const char *const NAMES[] = {"u8", "u16", "u32", "u64", "u128"};
    return NAMES[__builtin_ctz((unsigned)size)];
}

const char *emit_uniform_argument(Printer *printer, const Values *values, int count) {
    if (!values->uniform)
        return "";
    int size = DTYPES[real_dtype(values->uniform)].size;
    return arena_printf(printer->pool->arena, ", filled<%s, %d>(%s)", emit_element_type(size), count,
                        print_bits(printer, values->uniform_bits, size));
}

static int element_size(const Emitter *e, int operand) {
    return goal_element_size(&e->route->goal, phase_is_shared(e->phase, operand) ? DST : operand);
}

// "u16, 8"
static const char *vector_of(const Emitter *e, int operand, int count) {
    return FORMAT(e, "%s, %d", emit_element_type(element_size(e, operand)), count);
}

static const char *buffer_of(const Emitter *e, int operand) {
    if (phase_is_shared(e->phase, operand))
        return "staged";
    return print_buffer(e->printer, e->nest->operands[operand].view->buffer);
}

static const char *address_of(const Emitter *e, int operand, Expr *offset) {
    return expr_is(offset, 0)
               ? buffer_of(e, operand)
               : FORMAT(e, "%s + %s", buffer_of(e, operand), print_operand(e->printer, offset));
}

static const char *value_bits(const Emitter *e) {
    return print_bits(e->printer, e->nest->values.pad_bits, element_size(e, DST) > 4 ? 8 : 4);
}

static const char *access_suffix(Emitter *e, int operand) {
    bool by_parts = e->route->goal.any_pointer && !phase_is_shared(e->phase, operand) &&
                    DTYPES[e->nest->operands[DST].view->dtype].kind == KIND_COMPLEX;
    e->needs_edges |= by_parts;
    return by_parts ? "_parts" : "";
}

static bool has_loads(const Emitter *e, int operand) {
    return operand == SRC ? transfers_widest(&e->phase->transfers[SRC]) > 0 : e->converts;
}

// Whether a load that is skipped may still be stored, as padding.
static bool needs_default(const Emitter *e, int operand) {
    return e->phase->terms > 1 ||
           (!e->phase->reads_shared && !expr_is(e->nest->operands[operand].access.valid, 1));
}

static const char *load_call(Emitter *e, int operand, const Transfer *load) {
    Printer *printer = e->printer;
    Expr *offset = load->access.offset;
    if (!e->phase->clips || operand != SRC) {
        const char *suffix = access_suffix(e, operand);
        bool is_read_only = !phase_is_shared(e->phase, operand) &&
                            !printer->request->buffers[e->nest->operands[operand].view->buffer].written;
        return FORMAT(e, "%s%s<%d>(%s)", is_read_only && !*suffix ? "fetch" : "load", suffix, load->count,
                      address_of(e, operand, offset));
    }
    e->needs_edges = true;
    Expr *extent = expr_from_value(printer->pool, e->nest->operands[SRC].view->extent);
    bool wide = expr_is_wide(extent) || expr_is_wide(expr_plus(printer->pool, offset, VECTOR_BYTES)) ||
                expr_is_wide(offset);
    const char *at = print_expr(printer, offset);
    return FORMAT(e, "load_clipped<%d, %s, %s>(%s, %s, %s)", load->count,
                  emit_element_type(element_size(e, operand)), wide ? "i64" : "i32", buffer_of(e, operand),
                  at, print_expr(printer, extent));
}

static void emit_load(Emitter *e, int operand, int index) {
    Printer *printer = e->printer;
    const Transfer *load = &e->phase->transfers[operand].list[index];
    const char *name = e->loaded[operand][index], *vector = vector_of(e, operand, load->count);
    const char *declaration = *e->slot ? "" : FORMAT(e, "Vec<%s> ", vector);
    Expr *valid = load->access.valid;
    if (expr_is(valid, 1)) {
        print_line(printer, "%s%s%s = %s;", declaration, name, e->slot, load_call(e, operand, load));
        return;
    }
    if (needs_default(e, operand))
        print_line(printer, "%s%s%s = filled<%s>(%s);", declaration, name, e->slot, vector,
                   e->converts ? "0" : value_bits(e));
    else if (*declaration)
        print_line(printer, "%s%s;", declaration, name);
    if (!expr_is(valid, 0)) {
        const char *condition = print_expr(printer, valid);
        print_line(printer, "if (%s) %s%s = %s;", condition, name, e->slot, load_call(e, operand, load));
    }
}

static void emit_loads(Emitter *e) {
    FOR_EACH_READ (operand, e->nest)
        for (int i = 0; has_loads(e, operand) && i < e->phase->transfers[operand].count; i++)
            emit_load(e, operand, i);
}

static const char *word_at(const Emitter *e, int operand, Place place, int word) {
    return FORMAT(e, "%s%s.word[%d]", e->loaded[operand][place.transfer], e->slot,
                  place.position * element_size(e, operand) / 4 + word);
}

// Whether `count` places are the positions of one load, in order, from a multiple of `alignment`.
static bool are_in_order(const Place *places, int count, int alignment) {
    for (int i = 1; i < count; i++)
        if (places[i].transfer != places[0].transfer || places[i].position != places[0].position + i)
            return false;
    return places[0].position % alignment == 0;
}

static bool are_all_one(const Place *places, int count) {
    for (int i = 1; i < count; i++)
        if (places[i].transfer != places[0].transfer || places[i].position != places[0].position)
            return false;
    return true;
}

// One word from up to four small elements. A short one repeats its last.
static const char *packed_word(const Emitter *e, int operand, const Place *places, int count) {
    int per_word = 4 / element_size(e, operand), which = 0;
    if (are_in_order(places, count, per_word))
        return word_at(e, operand, places[0], 0);
    Text text = {.arena = e->printer->pool->arena};
    for (int i = 0; i < per_word; i++) {
        Place place = places[min64(i, count - 1)];
        text_printf(&text, "%s, ", word_at(e, operand, place, 0));
        which |= place.position % per_word << 4 * i;
    }
    return FORMAT(e, "%s(%s0x%0*x)", per_word == 4 ? "bytes" : "halves", text.data, per_word, which);
}

// The loaded elements that a store is made of, as one Vec.
static const char *gathered(const Emitter *e, int operand, const Transfer *store) {
    const Transfers *loads = &e->phase->transfers[operand];
    Place places[VECTOR_BYTES] = {0};
    for (int i = 0; i < store->count; i++)
        places[i] = loads->places[store->elements[i]];
    if (loads->list[places[0].transfer].count == store->count &&
        are_in_order(places, store->count, store->count))
        return FORMAT(e, "%s%s", e->loaded[operand][places[0].transfer], e->slot);
    if (element_size(e, operand) <= 8 && are_all_one(places, store->count))
        return FORMAT(e, "filled<%s>(get(%s%s, %d))", vector_of(e, operand, store->count),
                      e->loaded[operand][places[0].transfer], e->slot, places[0].position);
    int size = element_size(e, operand), count = (int)ceil_div(store->count * size, 4);
    Text words = {.arena = e->printer->pool->arena};
    for (int w = 0; w < count; w++) {
        int first = w * 4 / size;
        const char *word =
            size >= 4 ? word_at(e, operand, places[first], w % (size / 4))
                      : packed_word(e, operand, places + first, (int)min64(4 / size, store->count - first));
        if (w && size < 4)
            text_printf(&words, ",\n%*s%s", 4 * e->printer->depth + 8, "", word);
        else
            text_printf(&words, "%s%s", w ? ", " : "", word);
    }
    return FORMAT(e, "Vec<%s>{{%s}}", vector_of(e, operand, store->count), words.data);
}

// Replaces each of the named vector's elements by `bits` where its condition fails.
static void replace_unless(Emitter *e, const char *name, const Transfer *store, Expr *const *conditions,
                           const char *bits) {
    Printer *printer = e->printer;
    bool is_uniform = true;
    for (int i = 1; i < store->count; i++)
        is_uniform &= conditions[store->elements[i]] == conditions[store->elements[0]];
    for (int i = 0; i < (is_uniform ? 1 : store->count); i++) {
        if (expr_is(conditions[store->elements[i]], 1))
            continue;
        const char *condition = print_operand(printer, conditions[store->elements[i]]);
        if (is_uniform)
            print_line(printer, "if (!%s) %s = filled<%s>(%s);", condition, name,
                       vector_of(e, DST, store->count), bits);
        else
            print_line(printer, "if (!%s) replace(%s, %d, (%s)%s);", condition, name, i,
                       emit_element_type(element_size(e, DST)), bits);
        e->needs_edges |= !is_uniform;
    }
}

static bool always_hold(const Transfer *store, Expr *const *conditions) {
    for (int i = 0; i < store->count; i++)
        if (!expr_is(conditions[store->elements[i]], 1))
            return false;
    return true;
}

// The pad value is not scaled or converted, so it goes in afterwards.
static const char *converted(Emitter *e, const Transfer *store) {
    Printer *printer = e->printer;

    Text others = {.arena = printer->pool->arena};

    for (int operand = SRC + 1; operand < e->nest->read_count; operand++)
        text_printf(&others, ", %s", gathered(e, operand, store));
    text_printf(&others, "%s", emit_uniform_argument(printer, &e->nest->values, store->count));
    const char *name = print_name(printer, "y"), *vector = vector_of(e, DST, store->count);
    print_line(printer, "Vec<%s> %s = convert%d(%s%s);", vector, name, e->nest->move, gathered(e, SRC, store),
               others.data);
    if (!always_hold(store, e->phase->source_valid))
        replace_unless(e, name, store, e->phase->source_valid, value_bits(e));
    return name;
}

static const char *value_of(Emitter *e, const Transfer *store) {
    if (!has_loads(e, SRC))
        return FORMAT(e, "filled<%s>(%s)", vector_of(e, DST, store->count), value_bits(e));
    return e->converts ? converted(e, store) : gathered(e, SRC, store);
}

// A term that does not exist counts as the number that changes no sum, which for floats is -0.
static const char *sum_of_terms(Emitter *e, const Transfer *store) {
    const DtypeInfo *type = &DTYPES[e->nest->operands[DST].view->dtype];
    const char *nothing = type->kind == KIND_FLOAT ? FORMAT(e, "0x%llxull", 1ULL << (type->bits - 1)) : "0";
    Text terms = {.arena = e->printer->pool->arena};
    for (int t = 0; t < e->phase->terms; t++) {
        Transfer term = *store;
        for (int i = 0; i < term.count; i++)
            term.elements[i] += t * e->phase->element_count;
        const char *value = value_of(e, &term);
        if (!always_hold(&term, e->phase->has_term)) {
            const char *name = print_name(e->printer, "term");
            print_line(e->printer, "Vec<%s> %s = %s;", vector_of(e, DST, term.count), name, value);
            replace_unless(e, name, &term, e->phase->has_term, nothing);
            value = name;
        }
        text_printf(&terms, "%s%s", t ? ", " : "", value);
    }
    return FORMAT(e, "sum_%s(%s)", type->name, terms.data);
}

static void emit_store(Emitter *e, const Transfer *store) {
    const char *value = e->phase->terms > 1 ? sum_of_terms(e, store) : value_of(e, store);
    const char *address = address_of(e, DST, store->access.offset);
    if (e->nest->values.adds && !e->phase->writes_shared)
        print_line(e->printer, "atomic_add_%s(%s, %s);", DTYPES[e->nest->operands[DST].view->dtype].name,
                   address, value);
    else
        print_line(e->printer, "store%s(%s, %s);", access_suffix(e, DST), address, value);
}

static void emit_stores(Emitter *e) {
    const Transfers *stores = &e->phase->transfers[DST];
    for (int i = 0, end; i < stores->count; i = end) {
        Expr *valid = stores->list[i].access.valid;
        for (end = i; end < stores->count && stores->list[end].access.valid == valid;)
            end++;
        if (expr_is(valid, 0))
            continue;
        bool is_conditional = !expr_is(valid, 1);
        if (is_conditional)
            print_open(e->printer, "if (%s)", print_expr(e->printer, valid));
        for (int k = i; k < end; k++)
            emit_store(e, &stores->list[k]);
        if (is_conditional)
            print_close(e->printer);
    }
}

static void for_each_expr(const Emitter *e, void (*visit)(Printer *, Expr *)) {
    visit(e->printer, e->common);
    FOR_EACH_OPERAND (operand, e->nest)
        for (int i = 0; (operand == DST || has_loads(e, operand)) && i < e->phase->transfers[operand].count;
             i++) {
            Access access = e->phase->transfers[operand].list[i].access;
            if (expr_is(access.valid, 0))
                continue;
            visit(e->printer, access.valid);
            visit(e->printer, expr_named(access.offset, operand == DST ? "to" : "from"));
        }
    const Transfers *stores = &e->phase->transfers[DST];
    for (int i = 0; i < e->phase->element_count * e->phase->terms; i++) {
        if (expr_is(stores->list[stores->places[i % e->phase->element_count].transfer].access.valid, 0))
            continue;
        if (e->converts)
            visit(e->printer, e->phase->source_valid[i]);
        if (e->phase->has_term)
            visit(e->printer, e->phase->has_term[i]);
    }
}

static void open_loop(const Emitter *e, const char *counter, int count, bool unrolled) {
    print_line(e->printer, "#pragma unroll%s", unrolled ? "" : " 1");
    print_open(e->printer, "for (i32 %s = 0; %s < %d; %s++)", counter, counter, count, counter);
}

static void open_rounds(const Emitter *e, const char *counter) {
    const Phase *phase = e->phase;
    if (!phase->rounds) {
        open_loop(e, counter, phase->steps / phase->batch, phase->batch == 1 && phase->unrolled);
        return;
    }
    const char *rounds = print_expr(e->printer, phase->rounds);
    print_line(e->printer, "#pragma unroll 1");
    print_open(e->printer, "for (i32 %s = 0; %s < %s; %s++)", counter, counter, rounds, counter);
}

static void emit_batched(Emitter *e) {
    Printer *printer = e->printer;
    const Phase *phase = e->phase;
    bool is_repeated = phase->steps > phase->batch;
    e->slot = is_repeated ? "[k]" : "[step]";
    if (is_repeated)
        open_rounds(e, "batch");
    FOR_EACH_READ (operand, e->nest)
        for (int i = 0; has_loads(e, operand) && i < phase->transfers[operand].count; i++)
            print_line(printer, "Vec<%s> %s[%d];",
                       vector_of(e, operand, phase->transfers[operand].list[i].count), e->loaded[operand][i],
                       phase->batch);
    for (int is_store = 0; is_store < 2; is_store++) {
        open_loop(e, is_repeated ? "k" : "step", phase->batch, true);
        if (is_repeated)
            print_line(printer, "const i32 step = batch * %d + k;", phase->batch);
        (is_store ? emit_stores : emit_loads)(e);
        print_close(printer);
    }
    if (is_repeated)
        print_close(printer);
}

// False if the vector turned out not to be whole on both sides.
static bool emit_staging(const Emitter *e) {
    const Transfers *loads = &e->phase->transfers[SRC], *stores = &e->phase->transfers[DST];
    if (!e->phase->is_async || loads->count != 1 || stores->count != 1 ||
        !expr_is(loads->list->access.valid, 1) || !expr_is(stores->list->access.valid, 1))
        return false;
    const char *from = address_of(e, SRC, loads->list->access.offset);
    print_line(e->printer, "stage<%d>(%s, %s);", loads->list->count,
               address_of(e, DST, stores->list->access.offset), from);
    return true;
}

static void emit_step_by_step(Emitter *e) {
    const Phase *phase = e->phase;
    if (phase->steps > 1)
        open_rounds(e, "step");
    if (!expr_is(e->common, 1))
        print_open(e->printer, "if (%s)", print_expr(e->printer, e->common));
    if (!emit_staging(e)) {
        emit_loads(e);
        emit_stores(e);
    }
    if (!expr_is(e->common, 1))
        print_close(e->printer);
    if (phase->steps > 1)
        print_close(e->printer);
}

bool emit_phase(Printer *printer, const Route *route, const Phase *phase) {
    Emitter e = {.printer = printer, .route = route, .phase = phase, .nest = route->goal.nest, .slot = ""};
    e.phase = phase = phase_tidy(route, phase, &e.common);
    e.converts = !phase->reads_shared && has_loads(&e, SRC) && e.nest->values.converts;
    if (expr_is(phase->when, 0))
        return false;
    if (phase->title)
        print_line(printer, "// %s", phase->title);
    if (!expr_is(phase->when, 1))
        print_open(printer, "if (%s)", print_expr(printer, phase->when));
    for_each_expr(&e, print_expect);
    if (phase->steps > 1)
        for_each_expr(&e, print_hoist);
    FOR_EACH_READ (operand, e.nest)
        for (int i = 0; has_loads(&e, operand) && i < phase->transfers[operand].count; i++)
            e.loaded[operand][i] = print_name(printer, operand == SRC ? "x" : "scale");
    if (phase->batch > 1) {
        emit_batched(&e);
    } else {
        emit_step_by_step(&e);
    }
    if (!expr_is(phase->when, 1))
        print_close(printer);
    return e.needs_edges;
}

bool emit_gaps(Printer *printer, const Route *route) {
    const Gaps *gaps = &route->gaps;
    if (!gaps->steps)
        return false;
    print_line(printer,
               "// The sectors at the ends of rows are written in part, so memory has to read them.");
    print_expect(printer, gaps->end.valid);
    print_expect(printer, gaps->end.offset);
    print_line(printer, "#pragma unroll 1");
    print_open(printer, "for (i32 step = 0; step < %d; step++)", gaps->steps);
    print_open(printer, "if (%s)", print_expr(printer, gaps->end.valid));
    print_line(printer, "prefetch(%s + %s);",
               print_buffer(printer, route->goal.nest->operands[DST].view->buffer),
               print_operand(printer, gaps->end.offset));
    print_close(printer);
    print_close(printer);
    return true;
}
