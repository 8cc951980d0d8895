// One phase: a loop over steps that loads, rearranges, converts and stores. With a batch of several steps it
// is two loops, so that all the loads are in flight before the first is waited for.
#include "jit/emit/kernel.h"

#include "jit/emit/prelude.h"
#include "protocol/base/integers.h"

typedef struct {
    Printer *printer;
    const Route *route;
    const Phase *phase;
    const Move *move;
    int move_index;
    bool converts, needs_edges;
    Expr *assumed;    // the condition of the `if` that is open
    const char *slot; // the subscript of a loaded value: one for each step of the batch, or none
    const char *loaded[SIDE_COUNT][MOST_ITEM_ELEMENTS];
} Emitter;

#define FORMAT(emitter, ...) arena_printf((emitter)->printer->pool->arena, __VA_ARGS__)

const char *emit_element_type(int size) {
    static const char *const NAMES[] = {"u8", "u16", "u32", "u64", "u128"};
    return NAMES[__builtin_ctz((unsigned)size)];
}

static int element_size(const Emitter *e, Side side) {
    if (side == SIDE_SCALE)
        return DTYPES[e->move->scale_dtype].size;
    return job_element_size(&e->route->job, phase_is_shared(e->phase, side) ? SIDE_DST : side);
}

// "u16, 8"
static const char *vector_of(const Emitter *e, Side side, int count) {
    return FORMAT(e, "%s, %d", emit_element_type(element_size(e, side)), count);
}

static const char *buffer_of(const Emitter *e, Side side) {
    if (phase_is_shared(e->phase, side))
        return "staged";
    return print_buffer(e->printer, move_view(e->move, side)->buffer);
}

static const char *address_of(const Emitter *e, Side side, Expr *offset) {
    return expr_is(offset, 0) ? buffer_of(e, side)
                              : FORMAT(e, "%s + %s", buffer_of(e, side), print_operand(e->printer, offset));
}

static const char *value_bits(const Emitter *e) {
    return print_bits(e->printer, e->move->value_bits, element_size(e, SIDE_DST) > 4 ? 8 : 4);
}

static const char *access_suffix(Emitter *e, Side side) {
    bool by_parts = e->route->job.any_pointer && !phase_is_shared(e->phase, side) &&
                    DTYPES[e->move->dst.dtype].kind == KIND_COMPLEX;
    e->needs_edges |= by_parts;
    return by_parts ? "_parts" : "";
}

static bool has_loads(const Emitter *e, Side side) {
    if (side == SIDE_SCALE && (!e->converts || e->move->scale_kind != SCALE_VIEW))
        return false;
    return side == SIDE_SCALE || transfers_widest(&e->phase->transfers[SIDE_SRC]) > 0;
}

// Whether a load that is skipped may still be stored, as padding.
static bool needs_default(const Emitter *e, Side side) {
    if (side == SIDE_SCALE)
        return !expr_is(e->route->job.nest->access[SIDE_SCALE].valid, 1);
    return !e->phase->reads_shared && !expr_is(e->route->job.nest->access[SIDE_SRC].valid, 1);
}

static const char *load_call(Emitter *e, Side side, const Transfer *load) {
    Printer *printer = e->printer;
    Expr *offset = load->access.offset;
    if (!e->phase->clips || side != SIDE_SRC) {
        const char *suffix = access_suffix(e, side);
        bool is_read_only = !phase_is_shared(e->phase, side) &&
                            !printer->request->buffers[move_view(e->move, side)->buffer].written;
        return FORMAT(e, "%s%s<%d>(%s)", is_read_only && !*suffix ? "fetch" : "load", suffix, load->count,
                      address_of(e, side, offset));
    }
    e->needs_edges = true;
    Expr *extent = expr_from_value(printer->pool, e->move->src.extent);
    bool wide = expr_is_wide(extent) || expr_is_wide(expr_plus(printer->pool, offset, VECTOR_BYTES)) ||
                expr_is_wide(offset);
    const char *at = print_expr(printer, offset);
    return FORMAT(e, "load_clipped<%d, %s, %s>(%s, %s, %s)", load->count,
                  emit_element_type(element_size(e, side)), wide ? "i64" : "i32", buffer_of(e, side), at,
                  print_expr(printer, extent));
}

static void emit_load(Emitter *e, Side side, int index) {
    Printer *printer = e->printer;
    const Transfer *load = &e->phase->transfers[side].list[index];
    const char *name = e->loaded[side][index], *vector = vector_of(e, side, load->count);
    const char *declaration = *e->slot ? "" : FORMAT(e, "Vec<%s> ", vector);
    Expr *valid = load->access.valid;
    if (expr_is(valid, 1) || valid == e->assumed) {
        print_line(printer, "%s%s%s = %s;", declaration, name, e->slot, load_call(e, side, load));
        return;
    }
    if (needs_default(e, side))
        print_line(printer, "%s%s%s = filled<%s>(%s);", declaration, name, e->slot, vector,
                   e->converts ? "0" : value_bits(e));
    else if (*declaration)
        print_line(printer, "%s%s;", declaration, name);
    if (!expr_is(valid, 0)) {
        const char *condition = print_expr(printer, valid);
        print_line(printer, "if (%s) %s%s = %s;", condition, name, e->slot, load_call(e, side, load));
    }
}

static void emit_loads(Emitter *e) {
    for (Side side = SIDE_SRC; side <= SIDE_SCALE; side++)
        for (int i = 0; has_loads(e, side) && i < e->phase->transfers[side].count; i++)
            emit_load(e, side, i);
}

static const char *word_at(const Emitter *e, Side side, Place place, int word) {
    return FORMAT(e, "%s%s.word[%d]", e->loaded[side][place.transfer], e->slot,
                  place.lane * element_size(e, side) / 4 + word);
}

// Whether `count` places are the lanes of one load, in order, from a multiple of `alignment`.
static bool are_in_order(const Place *places, int count, int alignment) {
    for (int i = 1; i < count; i++)
        if (places[i].transfer != places[0].transfer || places[i].lane != places[0].lane + i)
            return false;
    return places[0].lane % alignment == 0;
}

// One word from up to four small elements. A short one repeats its last.
static const char *packed_word(const Emitter *e, Side side, const Place *places, int count) {
    int per_word = 4 / element_size(e, side), which = 0;
    if (are_in_order(places, count, per_word))
        return word_at(e, side, places[0], 0);
    Text text = {.arena = e->printer->pool->arena};
    for (int i = 0; i < per_word; i++) {
        Place place = places[min64(i, count - 1)];
        text_printf(&text, "%s, ", word_at(e, side, place, 0));
        which |= place.lane % per_word << 4 * i;
    }
    return FORMAT(e, "%s(%s0x%0*x)", per_word == 4 ? "bytes" : "halves", text.data, per_word, which);
}

// The loaded elements that a store is made of, as one Vec.
static const char *gathered(const Emitter *e, Side side, const Transfer *store) {
    const Transfers *loads = &e->phase->transfers[side];
    Place places[VECTOR_BYTES] = {0};
    for (int i = 0; i < store->count; i++)
        places[i] = loads->places[store->elements[i]];
    if (loads->list[places[0].transfer].count == store->count &&
        are_in_order(places, store->count, store->count))
        return FORMAT(e, "%s%s", e->loaded[side][places[0].transfer], e->slot);
    int size = element_size(e, side), count = (int)ceil_div(store->count * size, 4);
    Text words = {.arena = e->printer->pool->arena};
    for (int w = 0; w < count; w++) {
        int first = w * 4 / size;
        const char *word =
            size >= 4 ? word_at(e, side, places[first], w % (size / 4))
                      : packed_word(e, side, places + first, (int)min64(4 / size, store->count - first));
        if (w && size < 4)
            text_printf(&words, ",\n%*s%s", 4 * e->printer->depth + 8, "", word);
        else
            text_printf(&words, "%s%s", w ? ", " : "", word);
    }
    return FORMAT(e, "Vec<%s>{{%s}}", vector_of(e, side, store->count), words.data);
}

// The pad value is not scaled or converted, so it goes in afterwards.
static const char *converted(Emitter *e, const Transfer *store) {
    Printer *printer = e->printer;
    const char *scale = "";
    if (e->move->scale_kind == SCALE_VIEW)
        scale = FORMAT(e, ", %s", gathered(e, SIDE_SCALE, store));
    else if (e->move->scale_kind == SCALE_NUMBER)
        scale = FORMAT(e, ", filled<%s>(%s)", vector_of(e, SIDE_SCALE, store->count),
                       print_bits(printer, e->move->scale_bits, element_size(e, SIDE_SCALE)));
    const char *name = print_name(printer, "y"), *vector = vector_of(e, SIDE_DST, store->count);
    print_line(printer, "Vec<%s> %s = convert%d(%s%s);", vector, name, e->move_index,
               gathered(e, SIDE_SRC, store), scale);
    Expr *const *valid = e->phase->source_valid;
    bool is_uniform = true;
    for (int i = 1; i < store->count; i++)
        is_uniform &= valid[store->elements[i]] == valid[store->elements[0]];
    for (int i = 0; i < (is_uniform ? 1 : store->count); i++) {
        if (expr_is(valid[store->elements[i]], 1))
            continue;
        const char *condition = print_operand(printer, valid[store->elements[i]]);
        if (is_uniform)
            print_line(printer, "if (!%s) %s = filled<%s>(%s);", condition, name, vector, value_bits(e));
        else
            print_line(printer, "if (!%s) replace(%s, %d, (%s)%s);", condition, name, i,
                       emit_element_type(element_size(e, SIDE_DST)), value_bits(e));
        e->needs_edges |= !is_uniform;
    }
    return name;
}

static void emit_store(Emitter *e, const Transfer *store) {
    const char *value = !has_loads(e, SIDE_SRC)
                            ? FORMAT(e, "filled<%s>(%s)", vector_of(e, SIDE_DST, store->count), value_bits(e))
                        : e->converts ? converted(e, store)
                                      : gathered(e, SIDE_SRC, store);
    const char *address = address_of(e, SIDE_DST, store->access.offset);
    if (e->move->add && !e->phase->writes_shared)
        print_line(e->printer, "atomic_add_%s(%s, get(%s, 0));", DTYPES[e->move->dst.dtype].name, address,
                   value);
    else
        print_line(e->printer, "store%s(%s, %s);", access_suffix(e, SIDE_DST), address, value);
}

static void emit_stores(Emitter *e) {
    const Transfers *stores = &e->phase->transfers[SIDE_DST];
    for (int i = 0, end; i < stores->count; i = end) {
        Expr *valid = stores->list[i].access.valid;
        for (end = i; end < stores->count && stores->list[end].access.valid == valid;)
            end++;
        if (expr_is(valid, 0))
            continue;
        bool is_guarded = !expr_is(valid, 1) && valid != e->assumed;
        if (is_guarded)
            print_open(e->printer, "if (%s)", print_expr(e->printer, valid));
        for (int k = i; k < end; k++)
            emit_store(e, &stores->list[k]);
        if (is_guarded)
            print_close(e->printer);
    }
}

static void for_each_expr(const Emitter *e, void (*visit)(Printer *, Expr *)) {
    for (Side side = 0; side < SIDE_COUNT; side++)
        for (int i = 0; (side == SIDE_DST || has_loads(e, side)) && i < e->phase->transfers[side].count;
             i++) {
            Access access = e->phase->transfers[side].list[i].access;
            if (expr_is(access.valid, 0))
                continue;
            visit(e->printer, access.valid);
            visit(e->printer, expr_named(access.offset, side == SIDE_DST ? "to" : "from"));
        }
    for (int i = 0; e->converts && i < e->phase->element_count; i++)
        visit(e->printer, e->phase->source_valid[i]);
}

static void open_loop(const Emitter *e, const char *counter, int count, bool unrolled) {
    print_line(e->printer, "#pragma unroll%s", unrolled ? "" : " 1");
    print_open(e->printer, "for (i32 %s = 0; %s < %d; %s++)", counter, counter, count, counter);
}

static void emit_batched(Emitter *e) {
    Printer *printer = e->printer;
    const Phase *phase = e->phase;
    bool is_repeated = phase->steps > phase->batch;
    e->slot = is_repeated ? "[k]" : "[step]";
    if (is_repeated)
        open_loop(e, "batch", phase->steps / phase->batch, false);
    for (Side side = SIDE_SRC; side <= SIDE_SCALE; side++)
        for (int i = 0; has_loads(e, side) && i < phase->transfers[side].count; i++)
            print_line(printer, "Vec<%s> %s[%d];", vector_of(e, side, phase->transfers[side].list[i].count),
                       e->loaded[side][i], phase->batch);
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

static void emit_step_by_step(Emitter *e) {
    const Phase *phase = e->phase;
    const Transfers *stores = &phase->transfers[SIDE_DST];
    if (phase->steps > 1)
        open_loop(e, "step", phase->steps, phase->unrolled);
    // Where every store has one condition, it serves the loads too.
    e->assumed = expr_is(stores->list[0].access.valid, 1) ? NULL : stores->list[0].access.valid;
    for (int i = 1; i < stores->count; i++)
        e->assumed = stores->list[i].access.valid == e->assumed ? e->assumed : NULL;
    if (e->assumed)
        print_open(e->printer, "if (%s)", print_expr(e->printer, e->assumed));
    emit_loads(e);
    emit_stores(e);
    if (e->assumed)
        print_close(e->printer);
    if (phase->steps > 1)
        print_close(e->printer);
}

bool emit_phase(Printer *printer, const Route *route, const Phase *phase, int move) {
    Emitter e = {.printer = printer,
                 .route = route,
                 .phase = phase,
                 .move = route->job.nest->move,
                 .move_index = move,
                 .slot = ""};
    e.converts = !phase->reads_shared && has_loads(&e, SIDE_SRC) && move_converts(e.move);
    if (expr_is(phase->when, 0))
        return false;
    if (phase->title)
        print_line(printer, "// %s", phase->title);
    if (!expr_is(phase->when, 1))
        print_open(printer, "if (%s)", print_expr(printer, phase->when));
    for_each_expr(&e, print_expect);
    if (phase->steps > 1)
        for_each_expr(&e, print_hoist);
    for (Side side = SIDE_SRC; side <= SIDE_SCALE; side++)
        for (int i = 0; has_loads(&e, side) && i < phase->transfers[side].count; i++)
            e.loaded[side][i] = print_name(printer, side == SIDE_SRC ? "x" : "scale");
    if (phase->batch > 1) {
        emit_batched(&e);
    } else {
        emit_step_by_step(&e);
    }
    if (!expr_is(phase->when, 1))
        print_close(printer);
    return e.needs_edges;
}
