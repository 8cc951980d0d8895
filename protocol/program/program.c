// Building a program. Each new instruction is simplified, looked up among the old ones, and given a range and
// a divisor. Those let most rules be decided once, here, rather than at every launch. Every identity holds
// exactly under saturation: one that cancels an operation asks first that it cannot have saturated.
#include "protocol/program/program.h"

#include "protocol/base/integers.h"

#include <inttypes.h>
#include <string.h>

enum { NO_VALUE = -1 };

// What is assumed of a variable that has no `typical` and may be larger still, in units of its `multiple`.
enum { LARGEST_ASSUMED_VALUE = 1 << 20 };

// Open addressing; a slot holds a Value plus one.
struct ProgramIndex {
    size_t capacity;
    Value *slots;
};

static Value *find_slot(const Program *program, const Instr *instr) {
    const uint64_t golden = 0x9E3779B97F4A7C15;
    uint64_t hash = ((uint64_t)instr->number + instr->op) * golden;
    hash = (hash ^ hash >> 32 ^ (uint64_t)instr->a << 24 ^ (uint64_t)instr->b) * golden >> 32;
    for (;; hash++) {
        Value *slot = &program->index->slots[hash & (program->index->capacity - 1)];
        if (*slot == 0)
            return slot;
        const Instr *old = &program->instrs[*slot - 1];
        if (old->op == instr->op && old->a == instr->a && old->b == instr->b && old->number == instr->number)
            return slot;
    }
}

static void make_room(Program *program) {
    size_t count = (size_t)program->instr_count;
    if (program->index && 2 * count < program->index->capacity)
        return;
    struct ProgramIndex *index = ARENA_NEW(program->arena, struct ProgramIndex, 1);
    for (index->capacity = 64; index->capacity < 4 * count;)
        index->capacity *= 2;
    index->slots = ARENA_NEW(program->arena, Value, index->capacity);
    program->index = index;
    for (Value value = 0; value < program->instr_count; value++)
        *find_slot(program, &program->instrs[value]) = value + 1;
}

static Value intern(Program *program, const Instr *instr) {
    make_room(program);
    Value *slot = find_slot(program, instr);
    if (*slot == 0) {
        *ARENA_PUSH(program->arena, program->instrs, program->instr_count) = *instr;
        *slot = program->instr_count;
    }
    return *slot - 1;
}

Value program_const(Program *program, int64_t number) {
    int64_t multiple = number == INT64_MIN ? 1 : number < 0 ? -number : number;
    return intern(program, &(Instr){INSTR_CONST, .number = number, .low = number, .high = number,
                                    .multiple = multiple, .typical = number});
}

static int64_t assumed_value(const Variable *variable, int64_t multiple) {
    int64_t least = ceil_div(max64(variable->min, -INT64_MAX), multiple);
    int64_t wanted = variable->has_typical ? floor_div(variable->typical, multiple) : LARGEST_ASSUMED_VALUE;
    return saturating_product(max64(least, min64(wanted, floor_div(variable->max, multiple))), multiple);
}

Value program_var(Program *program, int variable) {
    const Variable *declared = &program->variables[variable];
    Instr instr = {INSTR_VAR, .number = variable, .low = INT64_MIN, .high = INT64_MAX, .multiple = 1};
    if (!declared->is_float) {
        instr.low = declared->min;
        instr.high = declared->max;
        instr.multiple = max64(declared->multiple, 1);
        instr.typical = assumed_value(declared, instr.multiple);
    }
    return intern(program, &instr);
}

bool program_is_const(const Program *program, Value value, int64_t *number) {
    const Instr *instr = &program->instrs[value];
    if (instr->op == INSTR_CONST && number)
        *number = instr->number;
    return instr->op == INSTR_CONST;
}

static bool is_exact(const Instr *instr) {
    return instr->low > -INT64_MAX && instr->high < INT64_MAX;
}

// For an operation that is monotonic in each operand.
static void bound_by_corners(Instr *instr, const Instr *a, const Instr *b) {
    instr->low = INT64_MAX;
    instr->high = INT64_MIN;
    for (int corner = 0; corner < 4; corner++) {
        int64_t at =
            program_evaluate(instr->op, corner & 1 ? a->low : a->high, corner & 2 ? b->low : b->high);
        instr->low = min64(instr->low, at);
        instr->high = max64(instr->high, at);
    }
}

static void bound(Instr *instr, const Instr *a, const Instr *b) {
    instr->low = 0;
    switch (instr->op) {
    case INSTR_MOD: instr->high = min64(max64(b->high, 1) - 1, a->low >= 0 ? a->high : INT64_MAX); return;
    case INSTR_EQ: instr->high = a->low <= b->high && b->low <= a->high; return;
    case INSTR_FLOAT_FITS: instr->high = 1; return;
    case INSTR_MAGIC32: instr->high = INT64_C(1) << 32; return;
    case INSTR_XOR:
        if (a->low < 0 || b->low < 0)
            break;
        instr->high = (int64_t)(UINT64_MAX >> __builtin_clzll((uint64_t)(a->high | b->high | 1)));
        return;
    case INSTR_WRAP_ADD:
    case INSTR_WRAP_MUL:
    case INSTR_MAGIC64:
    case INSTR_ENCODE_INT:
    case INSTR_ENCODE_FLOAT: break;
    default: bound_by_corners(instr, a, b); return;
    }
    instr->low = INT64_MIN;
    instr->high = INT64_MAX;
}

static int64_t known_divisor(const Instr *instr, const Instr *a, const Instr *b) {
    int64_t product;
    if (!is_exact(instr))
        return 1;
    switch (instr->op) {
    case INSTR_ADD:
    case INSTR_SUB:
    case INSTR_MIN:
    case INSTR_MAX: return gcd(a->multiple, b->multiple);
    case INSTR_MUL: return __builtin_mul_overflow(a->multiple, b->multiple, &product) ? a->multiple : product;
    case INSTR_MOD: return b->low >= 1 ? gcd(a->multiple, b->multiple) : 1;
    case INSTR_DIV: return b->op == INSTR_CONST && a->multiple % b->number == 0 ? a->multiple / b->number : 1;
    default: return 1;
    }
}

// An operand, copied because building moves the instructions.
typedef struct {
    Value value;
    Instr is;
    bool is_const;
    bool has_const; // it is `is.a` combined with the constant `constant`
    int64_t constant;
} Operand;

static Operand operand(const Program *program, Value value) {
    Operand x = {.value = value, .is = program->instrs[value]};
    x.is_const = program_is_const(program, value, &x.constant);
    x.has_const = x.is.op > INSTR_VAR && program_is_const(program, x.is.b, &x.constant);
    return x;
}

static bool is_exactly(const Operand *x, InstrOp op) {
    return x->is.op == op && is_exact(&x->is);
}

// Given x = p op q and one of p and q, the other.
static Value other_operand(const Operand *x, InstrOp op, Value one) {
    if (!is_exactly(x, op))
        return NO_VALUE;
    return x->is.a == one ? x->is.b : x->is.b == one ? x->is.a : NO_VALUE;
}

static Value simplify_add(Program *program, const Operand *x, const Operand *y) {
    int64_t sum;
    if (y->is_const && y->constant == 0 && x->is.low > INT64_MIN)
        return x->value;
    if (y->is_const && x->has_const && is_exactly(x, INSTR_ADD) &&
        !__builtin_add_overflow(x->constant, y->constant, &sum))
        return value_plus(program, x->is.a, sum);
    if (is_exactly(x, INSTR_SUB) && x->is.b == y->value)
        return value_plus(program, x->is.a, 0);
    if (is_exactly(y, INSTR_SUB) && y->is.b == x->value)
        return value_plus(program, y->is.a, 0);
    return NO_VALUE;
}

static Value simplify_sub(Program *program, const Operand *x, const Operand *y) {
    if (x->value == y->value)
        return program_const(program, 0);
    if (y->is_const && y->constant > INT64_MIN)
        return value_plus(program, x->value, -y->constant);
    Value rest = other_operand(x, INSTR_ADD, y->value);
    return rest == NO_VALUE ? NO_VALUE : value_plus(program, rest, 0);
}

// Saturating products are associative, so constant factors can always move outwards and combine.
static Value simplify_mul(Program *program, const Operand *x, const Operand *y) {
    if (y->is_const && y->constant == 0)
        return y->value;
    if (y->is_const && y->constant == 1 && x->is.low > INT64_MIN)
        return x->value;
    if (x->is.op == INSTR_MUL && x->has_const)
        return y->is_const ? value_mul(program, x->is.a, value_mul(program, x->is.b, y->value))
                           : value_mul(program, value_mul(program, x->is.a, y->value), x->is.b);
    if (y->is.op == INSTR_MUL && y->has_const)
        return value_mul(program, value_mul(program, x->value, y->is.a), y->is.b);
    if (x->is.op == INSTR_DIV && x->has_const && x->is.b == y->value &&
        program->instrs[x->is.a].multiple % x->constant == 0)
        return value_plus(program, x->is.a, 0);
    return NO_VALUE;
}

static Value simplify_div(Program *program, const Operand *x, const Operand *y) {
    if (y->is.high <= 1 || (x->is_const && x->constant == 0))
        return x->value;
    if (y->is_const && x->has_const && is_exactly(x, INSTR_MUL) && x->constant % y->constant == 0)
        return value_times(program, x->is.a, x->constant / y->constant);
    if (y->is_const && x->has_const && is_exactly(x, INSTR_ADD) && x->constant >= 0 &&
        x->constant < y->constant && program->instrs[x->is.a].multiple % y->constant == 0)
        return value_div(program, x->is.a, y->value);
    return y->is.low >= 1 ? other_operand(x, INSTR_MUL, y->value) : NO_VALUE;
}

static Value simplify_mod(Program *program, const Operand *x, const Operand *y) {
    if (y->is.high <= 1 || x->is.multiple == 0 || x->value == y->value ||
        (y->is_const && x->is.multiple % y->constant == 0) ||
        other_operand(x, INSTR_MUL, y->value) != NO_VALUE)
        return program_const(program, 0);
    return x->is.low >= 0 && x->is.high < y->is.low ? x->value : NO_VALUE;
}

// Whether x + gap <= y always, for a gap of 0 or 1: by their ranges, or as they differ by a constant.
static bool is_below(const Operand *x, const Operand *y, int gap) {
    if (gap ? x->is.high < y->is.low : x->is.high <= y->is.low)
        return true;
    bool x_shifted = x->has_const && is_exactly(x, INSTR_ADD);
    bool y_shifted = y->has_const && is_exactly(y, INSTR_ADD);
    int64_t x_shift = x_shifted ? x->constant : 0, y_shift = y_shifted ? y->constant : 0;
    return (x_shifted ? x->is.a : x->value) == (y_shifted ? y->is.a : y->value) &&
           (gap ? x_shift < y_shift : x_shift <= y_shift);
}

// Where either operand would do, x wins: it is not the constant, so a false rule stays for the launch.
static Value simplify(Program *program, InstrOp op, const Operand *x, const Operand *y) {
    switch (op) {
    case INSTR_ADD: return simplify_add(program, x, y);
    case INSTR_SUB: return simplify_sub(program, x, y);
    case INSTR_MUL: return simplify_mul(program, x, y);
    case INSTR_DIV: return simplify_div(program, x, y);
    case INSTR_MOD: return simplify_mod(program, x, y);
    case INSTR_MIN: return is_below(x, y, 0) ? x->value : is_below(y, x, 0) ? y->value : NO_VALUE;
    case INSTR_MAX:
        if (y->is_const && y->constant > 0 && is_below(x, y, 0))
            return y->value;
        return is_below(y, x, 0) ? x->value : is_below(x, y, 0) ? y->value : NO_VALUE;
    case INSTR_XOR: return y->is_const && y->constant == 0 ? x->value : NO_VALUE;
    case INSTR_EQ: return is_below(x, y, 0) && is_below(y, x, 0) ? program_const(program, 1) : NO_VALUE;
    case INSTR_LT: return is_below(x, y, 1) ? program_const(program, 1) : NO_VALUE;
    case INSTR_LE: return is_below(x, y, 0) ? program_const(program, 1) : NO_VALUE;
    default: return NO_VALUE;
    }
}

static bool commutes(InstrOp op) {
    return op == INSTR_ADD || op == INSTR_MUL || op == INSTR_MIN || op == INSTR_MAX || op == INSTR_XOR ||
           op == INSTR_EQ;
}

Value program_op(Program *program, InstrOp op, Value a, Value b) {
    if (op == INSTR_SHIFT || op == INSTR_MAGIC32 || op == INSTR_MAGIC64)
        b = a;
    int64_t first = 0, second = 0;
    bool a_is_const = program_is_const(program, a, &first),
         b_is_const = program_is_const(program, b, &second);
    if (a_is_const && b_is_const)
        return program_const(program, program_evaluate(op, first, second));
    // A constant goes on the right; otherwise the older operand goes on the left.
    bool swap = commutes(op) && (a_is_const || (!b_is_const && a > b));
    Operand x = operand(program, swap ? b : a), y = operand(program, swap ? a : b);
    Value simpler = simplify(program, op, &x, &y);
    if (simpler != NO_VALUE)
        return simpler;
    Instr instr = {.op = op, .a = x.value, .b = y.value};
    bound(&instr, &x.is, &y.is);
    instr.multiple = known_divisor(&instr, &x.is, &y.is);
    instr.typical = program_evaluate(op, x.is.typical, y.is.typical);
    return intern(program, &instr);
}

// A detail may depend on a variable although the rule does not; then it is shown by name, or as "?".
static _Noreturn void refuse_now(const Program *program, const Guard *guard) {
    Text text = {.arena = program->arena};
    const char *rest = guard->message;
    for (int i = 0; i < guard->detail_count; i++) {
        const char *mark = strstr(rest, "{}");
        const Instr *detail = &program->instrs[guard->details[i]];
        text_append(&text, rest, (size_t)(mark - rest));
        if (detail->op == INSTR_CONST)
            text_printf(&text, "%" PRId64, detail->number);
        else
            text_printf(&text, "%s", detail->op == INSTR_VAR ? program->variables[detail->number].name : "?");
        rest = mark + 2;
    }
    arena_fail(program->arena, ERROR_INVALID_REQUEST, guard->path, "%s%s", text.data ? text.data : "", rest);
}

void program_require(Program *program, Value holds, const char *path, const char *message,
                     const Value *details) {
    Instr *instr = &program->instrs[holds];
    if (instr->low > 0 || instr->high < 0 || instr->required)
        return;
    Guard guard = {.holds = holds, .path = path, .message = message};
    for (const char *at = message; guard.detail_count < GUARD_DETAILS && (at = strstr(at, "{}")); at += 2) {
        guard.details[guard.detail_count] = details[guard.detail_count];
        guard.detail_count++;
    }
    if (instr->op == INSTR_CONST)
        refuse_now(program, &guard);
    instr->required = true;
    guard.path = arena_printf(program->arena, "%s", path ? path : "");
    guard.message = arena_printf(program->arena, "%s", message);
    *ARENA_PUSH(program->arena, program->guards, program->guard_count) = guard;
}

Reach value_reach(Program *program, const Value *lengths, const Value *steps, int count) {
    Value zero = program_const(program, 0);
    Reach reach = {zero, zero};
    for (int i = 0; i < count; i++) {
        Value last = value_max(program, value_plus(program, lengths[i], -1), zero);
        Value span = value_mul(program, last, steps[i]);
        if (program->instrs[span].low < 0)
            reach.down = value_add(program, reach.down, value_min(program, span, zero));
        if (program->instrs[span].high > 0)
            reach.up = value_add(program, reach.up, value_max(program, span, zero));
    }
    return reach;
}

// Its instruction is harmless to run, no rule looks inside it, and its number sets it apart.
Value program_blank(Program *program, int64_t low, int64_t high, int64_t typical) {
    Value zero = program_const(program, 0);
    return intern(program, &(Instr){INSTR_XOR, zero, zero, .number = program->instr_count, .low = low,
                                    .high = high, .multiple = 1, .typical = typical, .is_blank = true});
}

Value program_fill(Program *program, Value value, const Value *blanks, const Value *values, int count) {
    Instr instr = program->instrs[value];
    for (int i = 0; i < count && instr.is_blank; i++)
        if (blanks[i] == value)
            return values[i];
    if (count == 0 || value < blanks[0] || instr.op == INSTR_CONST || instr.op == INSTR_VAR || instr.is_blank)
        return value;
    Value a = program_fill(program, instr.a, blanks, values, count);
    Value b = instr.b == instr.a ? a : program_fill(program, instr.b, blanks, values, count);
    return a == instr.a && b == instr.b ? value : program_op(program, instr.op, a, b);
}

int program_mark_inputs(const Program *program, bool *is_marked) {
    int count = 0;
    for (int i = program->instr_count - 1; i >= 0; i--) {
        count += is_marked[i];
        if (is_marked[i] && program->instrs[i].op > INSTR_VAR)
            is_marked[program->instrs[i].a] = is_marked[program->instrs[i].b] = true;
    }
    return count;
}

void program_drop_guards(Program *program, int kept) {
    while (program->guard_count > kept)
        program->instrs[program->guards[--program->guard_count].holds].required = false;
}
