#include "jit/emit/formula/memory.h"

#include "jit/formula/index.h"
#include "jit/formula/spread.h"
#include "protocol/base/integers.h"

#include <stdlib.h>

// Touches with one site are an *entry*. They are sorted so that neighbours in memory follow each other.
typedef struct {
    Touch *touch;
    uint32_t part, base; // ids: of its part, and of its offset without the constant
    int64_t constant;
    bool is_placed;
} Key;

// One instruction. Each lane is the first key of an entry.
typedef struct {
    int count;
    Key *lanes[MOST_VECTOR_ELEMENTS];
    Expr *whole;     // where all lanes are valid
    bool is_uniform; // they are all valid or none is
    const char *part;
    Local **values; // of a store
} Vector;

typedef struct {
    Locals *locals;
    Memory *memory;
    Combine combine;
    Key *keys, *end;
    Vector *vectors;
    int count;
} Batch;

static int compare_keys(const void *x, const void *y) {
    const Key *a = x, *b = y;
    const int64_t of_a[] = {a->part, a->base, a->constant, a->touch->site.valid->id, a->touch - b->touch},
                  of_b[] = {b->part, b->base, b->constant, b->touch->site.valid->id, 0};
    for (size_t i = 0; i < sizeof of_a / sizeof *of_a; i++)
        if (of_a[i] != of_b[i])
            return of_a[i] < of_b[i] ? -1 : 1;
    return 0;
}

static Key *end_of_entry(const Batch *batch, Key *first) {
    Key *key = first + 1;
    while (batch->combine == COMBINE_SET && key < batch->end &&
           key->touch->site.offset == first->touch->site.offset && key->part == first->part &&
           key->touch->site.valid == first->touch->site.valid)
        key++;
    return key;
}

// A free entry `distance` elements on, with the same condition if there is such a one.
static Key *neighbour(const Batch *batch, Key *first, int distance) {
    Key *found = NULL;
    for (Key *key = first; key < batch->end && key->part == first->part && key->base == first->base;
         key = end_of_entry(batch, key)) {
        __int128 gap = (__int128)key->constant - first->constant;
        if (gap > distance)
            break;
        bool is_alike = key->touch->site.valid == first->touch->site.valid;
        if (gap == distance && !key->is_placed && (is_alike || (!found && batch->combine == COMBINE_SET)))
            found = key;
    }
    return found;
}

static Vector vector_from(const Batch *batch, Key *first) {
    const Memory *memory = batch->memory;
    int64_t most = min64(MOST_VECTOR_ELEMENTS, max64(1, 8 * memory->widest / memory->bits));
    most = gcd(most, expr_divisor(first->touch->site.offset));
    Vector vector = {.count = 1, .lanes = {first}, .whole = first->touch->site.valid, .is_uniform = true};
    while (vector.count < most && (vector.lanes[vector.count] = neighbour(batch, first, vector.count)))
        vector.count++;
    while (!is_power_of_two(vector.count) || (vector.count > 1 && vector.count * memory->bits < 8))
        vector.count--;
    for (int i = 0; i < vector.count; i++) {
        Expr *valid = vector.lanes[i]->touch->site.valid;
        for (Key *key = vector.lanes[i], *end = end_of_entry(batch, key); key < end; key++)
            key->is_placed = true;
        vector.is_uniform &= valid == first->touch->site.valid;
        vector.whole = index_both(batch->locals->printer->pool, vector.whole, valid);
    }
    return vector;
}

// A part's address is read once for all the vectors in it.
static void find_part(const Batch *batch, Vector *vector) {
    Printer *printer = batch->locals->printer;
    if (vector > batch->vectors && vector[-1].lanes[0]->part == vector->lanes[0]->part) {
        vector->part = vector[-1].part;
        return;
    }
    Expr *part = vector->lanes[0]->touch->site.part;
    const char *exists = print_expr(printer, expr_inside(printer->pool, part, batch->memory->parts));
    const char *number = print_expr(printer, part);
    vector->part = print_name(printer, "part");
    print_line(printer, "u8 *const %s = %s ? part_address(%s, %s) : nullptr;", vector->part, exists,
               batch->memory->pointer, number);
}

static Batch group(Locals *locals, Memory *memory, Touch *touches, int count, Combine combine) {
    ExprPool *pool = locals->printer->pool;
    Key *keys = ARENA_NEW(pool->arena, Key, count);
    Batch batch = {locals, memory, combine, keys, keys, ARENA_NEW(pool->arena, Vector, count), 0};
    for (Touch *touch = touches; touch < touches + count; touch++) {
        Site site = touch->site;
        int64_t constant = expr_constant(site.offset);
        if (!expr_is(site.valid, 0))
            *batch.end++ = (Key){touch, site.part ? site.part->id : 0,
                                 expr_plus(pool, site.offset, -constant)->id, constant, false};
    }
    qsort(keys, (size_t)(batch.end - keys), sizeof *keys, compare_keys);
    for (Key *key = keys; key < batch.end; key++) {
        if (key->is_placed)
            continue;
        Vector *vector = &batch.vectors[batch.count++];
        *vector = vector_from(&batch, key);
        memory->widest_used =
            (int)max64(memory->widest_used, ceil_div((int64_t)vector->count * memory->bits, 8));
        print_expect(locals->printer, vector->whole);
        print_expect(locals->printer, key->touch->site.offset);
        if (memory->parts)
            find_part(&batch, vector);
    }
    return batch;
}

static int elements_in_byte(const Memory *memory) {
    return memory->bits < 8 ? 8 / memory->bits : 1;
}

// Its length as a Vec, which counts bytes where elements are packed.
static int vector_length(const Batch *batch, const Vector *vector) {
    return (int)ceil_div(vector->count, elements_in_byte(batch->memory));
}

static const char *address(const Batch *batch, const Vector *vector, const char *qualifier) {
    Printer *printer = batch->locals->printer;
    Expr *offset =
        expr_div_by(printer->pool, vector->lanes[0]->touch->site.offset, elements_in_byte(batch->memory));
    return FORMAT(batch->locals, "(%s%s *)%s + %s", qualifier, storage_type(batch->memory->bits),
                  vector->part ? vector->part : batch->memory->pointer, print_operand(printer, offset));
}

static Expr *shift_in_byte(const Batch *batch, const Vector *vector) {
    ExprPool *pool = batch->locals->printer->pool;
    Expr *place = expr_mod_by(pool, vector->lanes[0]->touch->site.offset, elements_in_byte(batch->memory));
    return expr_times(pool, place, batch->memory->bits);
}

static const char *mask_text(const Batch *batch, const Vector *vector) {
    Printer *printer = batch->locals->printer;
    Text text = {.arena = printer->pool->arena};
    library_use(batch->locals->library, PART_PARTIAL);
    for (int i = 0; i < vector->count;) {
        Expr *valid = vector->lanes[i]->touch->site.valid;
        uint32_t bits = 0;
        for (; i < vector->count && vector->lanes[i]->touch->site.valid == valid; i++)
            bits |= 1U << i;
        text_printf(&text, "%s%s * 0x%xu", text.size ? " | " : "", print_operand(printer, valid), bits);
    }
    return text.data;
}

// A complex number may be aligned only to its parts.
static bool is_split(const Batch *batch) {
    bool splits = batch->memory->bits > 8 * batch->memory->widest;
    if (splits)
        library_use(batch->locals->library, PART_EDGES);
    return splits;
}

static Expr *any_wanted(const Batch *batch, const Vector *vector) {
    ExprPool *pool = batch->locals->printer->pool;
    Expr *none = expr_const(pool, 1);
    for (int i = 0; i < vector->count; i++)
        for (Key *key = vector->lanes[i], *end = end_of_entry(batch, key); key < end; key++)
            none = index_both(pool, none, index_not(pool, key->touch->wanted));
    return index_not(pool, none);
}

static void load_vector(const Batch *batch, const Vector *vector, const char *name) {
    Printer *printer = batch->locals->printer;
    const Memory *memory = batch->memory;
    int length = vector_length(batch, vector);
    const char *type = storage_type(memory->bits), *from = address(batch, vector, "const ");
    const char *function = is_split(batch) ? "load_parts" : memory->is_constant ? "fetch" : "load";
    Expr *wanted = any_wanted(batch, vector), *condition = expr_and(printer->pool, vector->whole, wanted);
    if (expr_is(condition, 1)) {
        print_line(printer, "Vec<%s, %d> %s = %s<%d>(%s);", type, length, name, function, length, from);
        return;
    }
    const char *test = print_expr(printer, condition);
    print_line(printer, "Vec<%s, %d> %s = {};", type, length, name);
    if (vector->is_uniform) {
        print_line(printer, "if (%s) %s = %s<%d>(%s);", test, name, function, length, from);
        return;
    }
    const char *some = expr_is(wanted, 1) ? NULL : print_expr(printer, wanted);
    print_open(printer, "if (%s)", test);
    print_line(printer, "%s = %s<%d>(%s);", name, function, length, from);
    print_else(printer, some);
    print_line(printer, "%s = load_some<%d, %d>(%s, %s);", name, memory->bits, length, from,
               mask_text(batch, vector));
    print_close(printer);
}

void memory_load(Locals *locals, Memory *memory, Touch *touches, int count) {
    Printer *printer = locals->printer;
    for (int i = 0; i < count; i++)
        touches[i].value = local_const(locals, TYPE_ELEMENT, memory->dtype, 0);
    Batch batch = group(locals, memory, touches, count, COMBINE_SET);
    for (const Vector *vector = batch.vectors; vector < batch.vectors + batch.count; vector++) {
        const char *name = print_name(printer, "x");
        load_vector(&batch, vector, name);
        Expr *shift = shift_in_byte(&batch, vector);
        if (!expr_is(shift, 0))
            print_line(printer, "%s.word[0] >>= %s;", name, print_expr(printer, shift));
        for (int i = 0; i < vector->count; i++)
            for (Key *key = vector->lanes[i], *end = end_of_entry(&batch, key); key < end; key++)
                key->touch->value = local_piece(locals, memory->dtype, name, i * memory->bits);
    }
}

static void store_element(const Batch *batch, const Vector *vector) {
    Locals *locals = batch->locals;
    const Memory *memory = batch->memory;
    const char *value = local_text(locals, vector->values[0]), *to = address(batch, vector, "");
    if (batch->combine == COMBINE_SET) {
        library_use(locals->library, PART_PARTIAL);
        print_line(locals->printer, "store_bits<%d>(%s, %s, %s);", memory->bits, to,
                   print_expr(locals->printer, shift_in_byte(batch, vector)), value);
        return;
    }
    ARENA_ASSERT(locals->printer->pool->arena, vector->count == 1);
    library_use(locals->library, PART_EXTREME);
    print_line(locals->printer, "atomic_extreme<%s, %s>(%s, (%s)%s);",
               batch->combine == COMBINE_MAX ? "Highest" : "Lowest",
               memory->dtype == DTYPE_F32 ? "float" : DTYPES[memory->dtype].name, to,
               storage_type(memory->bits), value);
}

static void store_vector(const Batch *batch, const Vector *vector) {
    Locals *locals = batch->locals;
    Printer *printer = locals->printer;
    int bits = batch->memory->bits;
    const char *words = vector_text(locals, vector->values, vector->count, bits),
               *to = address(batch, vector, "");
    const char *type = FORMAT(locals, "Vec<%s, %d>", storage_type(bits), vector_length(batch, vector));
    if (vector->is_uniform) {
        const char *function = is_split(batch) ? "store_parts" : "store";
        if (batch->combine == COMBINE_ADD)
            function = library_atomic_add(locals->library, batch->memory->dtype);
        print_line(printer, "%s(%s, %s%s);", function, to, type, words);
        return;
    }
    const char *name = print_name(printer, "y");
    print_line(printer, "const %s %s = %s;", type, name, words);
    print_open(printer, "if (%s)", print_expr(printer, vector->whole));
    print_line(printer, "store(%s, %s);", to, name);
    print_else(printer, NULL);
    print_line(printer, "store_some<%d>(%s, %s, %s);", bits, to, name, mask_text(batch, vector));
    print_close(printer);
}

static Local **values_of_vector(const Batch *batch, const Vector *vector) {
    Locals *locals = batch->locals;
    Local **values = ARENA_NEW(locals->printer->pool->arena, Local *, vector->count);
    for (int i = 0; i < vector->count; i++)
        values[i] = vector->lanes[i]->touch->value;
    vector_share(locals, values, vector->count, batch->memory->bits);
    for (int i = 0; i < vector->count; i++)
        local_declare_common(locals, values[i]);
    return values;
}

// Neighbours that have one condition share its `if`.
void memory_store(Locals *locals, Memory *memory, Touch *touches, int count, Combine combine) {
    Printer *printer = locals->printer;
    Batch batch = group(locals, memory, touches, count, combine);
    Vector *end = batch.vectors + batch.count;
    for (Vector *first = batch.vectors, *last; first < end; first = last) {
        bool has_test = first->is_uniform && !expr_is(first->whole, 1);
        last = first + 1;
        while (has_test && last < end && last->is_uniform && last->whole == first->whole)
            last++;
        locals->visit++;
        for (Vector *vector = first; vector < last; vector++)
            vector->values = values_of_vector(&batch, vector);
        if (has_test)
            print_open(printer, "if (%s)", print_expr(printer, first->whole));
        for (const Vector *vector = first; vector < last; vector++)
            if (combine == COMBINE_MAX || combine == COMBINE_MIN || vector->count * memory->bits < 8)
                store_element(&batch, vector);
            else
                store_vector(&batch, vector);
        if (has_test)
            print_close(printer);
    }
}
