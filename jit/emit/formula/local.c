#include "jit/emit/formula/local.h"

#include "jit/formula/index.h"
#include "protocol/base/integers.h"

enum { BUCKETS = 4096, MOST_ZEROS = 20, MOST_LOCALS = 1 << 18 };

Scope scope_here(const Printer *printer) {
    return (Scope){printer->depth, printer->scopes[printer->depth]};
}

bool scope_is_open(const Printer *printer, Scope scope) {
    return scope.depth <= printer->depth && printer->scopes[scope.depth] == scope.number;
}

// A result that may wrap may be anything.
static void set_range(Local *local, __int128 low, __int128 high) {
    bool wraps = low < INT64_MIN || high > INT64_MAX;
    local->low = wraps ? INT64_MIN : (int64_t)low;
    local->high = wraps ? INT64_MAX : (int64_t)high;
}

static void range_of_product(Local *local, const Local *a, int64_t low, int64_t high) {
    const __int128 corners[] = {(__int128)a->low * low, (__int128)a->low * high, (__int128)a->high * low,
                                (__int128)a->high * high};
    __int128 least = corners[0], most = corners[0];
    for (int i = 1; i < 4; i++) {
        least = corners[i] < least ? corners[i] : least;
        most = corners[i] > most ? corners[i] : most;
    }
    set_range(local, least, most);
}

static void range_of_element(Local *local, Dtype dtype) {
    const DtypeInfo *type = &DTYPES[dtype];
    __int128 count = type->kind == KIND_BOOL ? 2 : (__int128)1 << type->bits;
    __int128 low = type->kind == KIND_SIGNED ? -count / 2 : 0;
    set_range(local, low, low + count - 1);
}

static void range_of_bits(Local *local, const Local *a, const Local *b) {
    int64_t mask = covering_mask(max64(max64(a->high, b->high), ~min64(a->low, b->low)));
    if (local->op == NODE_AND && (a->low >= 0 || b->low >= 0))
        set_range(local, 0, min64(a->low >= 0 ? a->high : INT64_MAX, b->low >= 0 ? b->high : INT64_MAX));
    else
        set_range(local, min64(a->low, b->low) < 0 ? ~mask : 0, mask);
}

static void range_of_shift(Local *local, const Local *a, const Local *b) {
    bool is_known = b->low >= 0 && b->high < 63;
    int least = is_known ? (int)b->low : 0, most = is_known ? (int)b->high : 63;
    if (local->op == NODE_SHIFT_RIGHT) {
        set_range(local, min64(a->low >> least, a->low >> most), max64(a->high >> least, a->high >> most));
    } else if (is_known) {
        range_of_product(local, a, INT64_C(1) << least, INT64_C(1) << most);
        local->zeros = a->zeros + least;
    }
}

static void range_of_operation(Local *local, const Local *a, const Local *b) {
    switch (local->op) {
    case NODE_ADD: set_range(local, (__int128)a->low + b->low, (__int128)a->high + b->high); break;
    case NODE_SUB: set_range(local, (__int128)a->low - b->high, (__int128)a->high - b->low); break;
    case NODE_MUL: range_of_product(local, a, b->low, b->high); break;
    case NODE_NEG: range_of_product(local, a, -1, -1); break;
    case NODE_ABS: set_range(local, 0, -(__int128)a->low > a->high ? -(__int128)a->low : a->high); break;
    case NODE_MIN: set_range(local, min64(a->low, b->low), min64(a->high, b->high)); break;
    case NODE_MAX: set_range(local, max64(a->low, b->low), max64(a->high, b->high)); break;
    case NODE_WHERE: set_range(local, min64(b->low, local->c->low), max64(b->high, local->c->high)); break;
    case NODE_FLOOR_DIV:
        if (b->low >= 1)
            set_range(local, min64(floor_div(a->low, b->low), 0), max64(floor_div(a->high, b->low), 0));
        else
            range_of_product(local, a, -1, 1);
        break;
    case NODE_MOD: set_range(local, min64(b->low, -1) + 1, max64(b->high, 1) - 1); break;
    case NODE_AND:
    case NODE_OR:
    case NODE_XOR: range_of_bits(local, a, b); break;
    case NODE_SHIFT_LEFT:
    case NODE_SHIFT_RIGHT: range_of_shift(local, a, b); break;
    case NODE_DECODE: range_of_element(local, a->dtype); break;
    default: set_range(local, 0, 1); break; // a comparison
    }
    if (local->op == NODE_MUL)
        local->zeros = a->zeros + b->zeros;
    else if (local->op == NODE_ADD || local->op == NODE_SUB)
        local->zeros = (int)min64(a->zeros, b->zeros);
    local->zeros = (int)min64(local->zeros, MOST_ZEROS);
}

static void find_range(Local *local) {
    if (local->type != TYPE_INTEGER || local->kind == LOCAL_NAMED)
        return;
    set_range(local, INT64_MIN, INT64_MAX);
    if (local->kind == LOCAL_INDEX) {
        set_range(local, local->index->low, local->index->high);
        local->zeros = __builtin_ctzll((uint64_t)expr_divisor(local->index) | bit(MOST_ZEROS));
    } else if (local->op == NODE_CONST) {
        set_range(local, local->number, local->number);
    } else {
        range_of_operation(local, local->a, local->b ? local->b : local->a);
    }
}

static bool are_equal(const Local *x, const Local *y) {
    return x->kind == y->kind && x->op == y->op && x->type == y->type && x->dtype == y->dtype &&
           x->a == y->a && x->b == y->b && x->c == y->c && x->number == y->number && x->index == y->index &&
           x->text == y->text;
}

static Local *intern(Locals *locals, Local parts) {
    Arena *arena = locals->printer->pool->arena;
    Local *const inputs[] = {parts.a, parts.b, parts.c};
    uint64_t hash = (uint64_t)parts.number * 31 + parts.op + (uintptr_t)parts.text + (uintptr_t)parts.index;
    for (int i = 0; i < 3; i++)
        hash = (hash + (uintptr_t)inputs[i]) * UINT64_C(0x9E3779B97F4A7C15);
    if (!locals->buckets)
        locals->buckets = ARENA_NEW(arena, Local *, BUCKETS);
    Local **bucket = &locals->buckets[(hash >> 32) % BUCKETS];
    for (Local *local = *bucket; local; local = local->next)
        if (are_equal(local, &parts))
            return local;
    if (locals->count == MOST_LOCALS)
        arena_fail(arena, ERROR_INVALID_REQUEST, "formula",
                   "its reductions nest too deeply for one kernel, which would have over %d operations: "
                   "store a reduction's result, and go on from it in another request",
                   MOST_LOCALS);
    for (int i = 0; i < 3 && inputs[i]; i++)
        inputs[i]->uses++;
    find_range(&parts);
    parts.id = ++locals->count;
    parts.next = *bucket;
    return *bucket = arena_copy(arena, &parts, 1, sizeof parts);
}

Local *local_of_index(Locals *locals, Expr *index) {
    return intern(locals, (Local){.kind = LOCAL_INDEX, .type = TYPE_INTEGER, .index = index});
}

Local *local_const(Locals *locals, NodeType type, Dtype dtype, int64_t number) {
    if (type == TYPE_INTEGER && range_is_tame(number, number))
        return local_of_index(locals, expr_const(locals->printer->pool, number));
    return intern(locals, (Local){.op = NODE_CONST, .type = type, .dtype = dtype, .number = number});
}

Local *local_integer(Locals *locals, int64_t number) {
    return local_const(locals, TYPE_INTEGER, 0, number);
}

Local *local_piece(Locals *locals, Dtype dtype, const char *vector, int bit) {
    Local parts = {.kind = LOCAL_PIECE, .type = TYPE_ELEMENT, .dtype = dtype, .text = vector, .number = bit};
    return intern(locals, parts);
}

Local *local_named(Locals *locals, Local parts, const char *text) {
    return intern(locals, (Local){.kind = LOCAL_NAMED,
                                  .type = parts.type,
                                  .dtype = parts.dtype,
                                  .text = text,
                                  .low = parts.low,
                                  .high = parts.high});
}

// A number that was just rounded to a type is stored as the element that it came from.
static bool is_round_trip(const Local *number, Dtype dtype) {
    return number->kind == LOCAL_COMPUTED && number->op == NODE_DECODE && number->number == 0 &&
           number->a->kind == LOCAL_COMPUTED && number->a->op == NODE_ENCODE && number->a->dtype == dtype &&
           DTYPES[dtype].kind != KIND_COMPLEX;
}

Local *local_like(Locals *locals, const Node *node, Local *a, Local *b, Local *c) {
    if (node->op == NODE_WHERE && (b == c || (a->index && expr_is_const(a->index))))
        return b == c || a->index->number ? b : c;
    if (node->op == NODE_ENCODE && is_round_trip(a, node->dtype))
        return a->a;
    if (a->index && (!b || b->index)) {
        Expr *index = index_apply(locals->printer->pool, node->op, a->index, b ? b->index : NULL);
        if (index)
            return local_of_index(locals, index);
    }
    return intern(
        locals, (Local){LOCAL_COMPUTED, node->op, node->type, node->dtype, a, b, c, .number = node->number});
}

Local *local_op(Locals *locals, NodeOp op, Local *a, Local *b) {
    bool is_truth = op >= NODE_LESS && op <= NODE_NOT_EQUAL;
    return local_like(locals, &(Node){.op = op, .type = is_truth ? TYPE_INTEGER : a->type}, a, b, NULL);
}

Local *local_where(Locals *locals, Expr *condition, Local *then, Local *otherwise) {
    Node node = {.op = NODE_WHERE, .type = then->type, .dtype = then->dtype};
    return local_like(locals, &node, local_of_index(locals, condition), then, otherwise);
}

static bool is_tame(const Local *local) {
    return local->type == TYPE_INTEGER && range_is_tame(local->low, local->high);
}

static Expr *declare_leaf(Locals *locals, Local *local) {
    Printer *printer = locals->printer;
    const char *text = local_text(locals, local), *name = print_name(printer, "k");
    Expr *leaf = expr_local(printer->pool, name, local->low, local->high);
    print_line(printer, "const %s %s = %s;", print_type(leaf), name, text);
    return leaf;
}

// For a local that is tame, or an index already.
static Expr *as_index(Locals *locals, Local *local) {
    if (local->index)
        return local->index;
    if (local->as_index && scope_is_open(locals->printer, local->index_scope))
        return local->as_index;
    Expr *index = NULL;
    if (local->a && !local->c && is_tame(local->a) && (!local->b || is_tame(local->b))) {
        Expr *a = as_index(locals, local->a), *b = local->b ? as_index(locals, local->b) : NULL;
        index = index_apply(locals->printer->pool, local->op, a, b);
    }
    local->index_scope = scope_here(locals->printer);
    return local->as_index = index ? index : declare_leaf(locals, local);
}

Expr *local_condition(Locals *locals, Local *local) {
    if (!is_tame(local))
        local = local_op(locals, NODE_NOT_EQUAL, local, local_integer(locals, 0));
    return index_truth(locals->printer->pool, as_index(locals, local));
}

// A 64-bit entry of a table plus an index may wrap. Only the entry is clamped, so that the elements at
// neighbouring indices are still seen to be neighbours.
Expr *local_subscript(Locals *locals, Local *local, const Expr *length) {
    ExprPool *pool = locals->printer->pool;
    if (local->index || is_tame(local))
        return as_index(locals, local);
    Expr *rest = expr_const(pool, 0);
    while (local->kind == LOCAL_COMPUTED && range_is_tame(rest->low, rest->high)) {
        if ((local->op == NODE_ADD || local->op == NODE_SUB) && is_tame(local->b)) {
            Expr *term = expr_times(pool, as_index(locals, local->b), local->op == NODE_ADD ? 1 : -1);
            rest = expr_add(pool, rest, term);
            local = local->a;
        } else if (local->op == NODE_ADD && is_tame(local->a)) {
            rest = expr_add(pool, rest, as_index(locals, local->a));
            local = local->b;
        } else {
            break;
        }
    }
    int64_t unit = INT64_C(1) << local->zeros, end = min64(length->high, MAX_VIEW_SIZE);
    if (local->zeros)
        local = local_op(locals, NODE_SHIFT_RIGHT, local, local_integer(locals, local->zeros));
    local = local_op(locals, NODE_MAX, local, local_integer(locals, floor_div(-rest->high - 1, unit)));
    local = local_op(locals, NODE_MIN, local, local_integer(locals, ceil_div(end - rest->low, unit)));
    return expr_add(pool, expr_times(pool, as_index(locals, local), unit), rest);
}
