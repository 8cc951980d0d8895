// A program is a list of integer instructions over a request's variables. Every number in a request that
// may depend on a variable is a Value: the index of the instruction that yields it. The validator starts
// the program (lengths, and guards for the rules that it cannot decide yet), the generator adds the grid
// and the kernel's scalars, and the client runs it at each launch.
//
// Every instruction is total. Sums and products saturate at +-INT64_MAX, so a size guard sees an overflow.
#ifndef WEFT_PROTOCOL_PROGRAM_PROGRAM_H
#define WEFT_PROTOCOL_PROGRAM_PROGRAM_H

#include "protocol/base/arena.h"
#include "protocol/element/dtype.h"
#include "protocol/program/instr.h"

#include <stdint.h>

enum { MAX_VARIABLES = 32 };

typedef int32_t Value;

typedef struct {
    InstrOp op;
    Value a, b;
    int64_t number;
    int64_t low, high; // bounds of the result while the variables are in range; known only while building
    int64_t multiple;  // likewise, a divisor of the result; 0 for the constant 0
    int64_t typical;   // likewise, the result that plans are made for: see program_typical()
    bool required;     // it is a guard already
    bool is_blank;     // see program_blank()
} Instr;

enum { GUARD_DETAILS = 4 };

// A rule that is checked at launch. Each "{}" in `message` stands for the next of `details`.
typedef struct {
    Value holds;
    const char *path, *message;
    int detail_count;
    Value details[GUARD_DETAILS];
} Guard;

typedef struct {
    const char *name;
    bool is_float;
    int64_t min, max, multiple;
    bool has_typical;
    int64_t typical; // in [min, max]; it guides plans, and never changes a result
} Variable;

typedef struct {
    Arena *arena;
    Variable *variables; // sorted by name
    Instr *instrs;
    Guard *guards;
    int variable_count, instr_count, guard_count;
    struct ProgramIndex *index; // finds equal instructions while building
} Program;

// The builders run inside arena_run(). They fold constants, and give equal instructions the same Value.
// A comparison that is false for all values of the variables is not folded (its `high` is 0), because a rule
// that depends on a variable is for the launch to refuse.
Value program_const(Program *program, int64_t number);
Value program_var(Program *program, int variable);
Value program_op(Program *program, InstrOp op, Value a, Value b);

// A stand-in for any of several values, of which only the range is known. What is built on it means something
// only after program_fill(), which gives the same with each of `blanks` replaced by the matching one of
// `values`. `blanks` are in the order in which they were made.
Value program_blank(Program *program, int64_t low, int64_t high, int64_t typical);
Value program_fill(Program *program, Value value, const Value *blanks, const Value *values, int count);

// Whether `value` is a constant; if so, and `number` is not NULL, stores it.
bool program_is_const(const Program *program, Value value, int64_t *number);

// The number that a planner should take `value` to be: its result when each variable has its `typical` value,
// or else a large one in its range. Those values need not keep the request's rules, so a length may come out
// as 0 or less.
static inline int64_t program_typical(const Program *program, Value value) {
    return program->instrs[value].typical;
}

// Marks every instruction that a marked one needs, and counts all the marked ones.
int program_mark_inputs(const Program *program, bool *is_marked);

// States a rule. One that constants break fails now with ERROR_INVALID_REQUEST; one that always holds is
// dropped; any other becomes a guard. `details` is read only for the "{}"s in `message`.
void program_require(Program *program, Value holds, const char *path, const char *message,
                     const Value *details);

// Takes back all guards but the first `kept`.
void program_drop_guards(Program *program, int kept);

// Shorthands. Truth values are 0 and 1.
#define VALUE_OPERATOR(name, op)                                   \
    static inline Value name(Program *program, Value a, Value b) { \
        return program_op(program, op, a, b);                      \
    }
VALUE_OPERATOR(value_add, INSTR_ADD)
VALUE_OPERATOR(value_sub, INSTR_SUB)
VALUE_OPERATOR(value_mul, INSTR_MUL)
VALUE_OPERATOR(value_div, INSTR_DIV)
VALUE_OPERATOR(value_mod, INSTR_MOD)
VALUE_OPERATOR(value_min, INSTR_MIN)
VALUE_OPERATOR(value_max, INSTR_MAX)
VALUE_OPERATOR(value_and, INSTR_MIN)
VALUE_OPERATOR(value_or, INSTR_MAX)
VALUE_OPERATOR(value_eq, INSTR_EQ)
VALUE_OPERATOR(value_lt, INSTR_LT)
VALUE_OPERATOR(value_le, INSTR_LE)
#undef VALUE_OPERATOR

static inline Value value_plus(Program *program, Value a, int64_t number) {
    return value_add(program, a, program_const(program, number));
}

static inline Value value_times(Program *program, Value a, int64_t number) {
    return value_mul(program, a, program_const(program, number));
}

static inline Value value_at_most(Program *program, Value a, int64_t number) {
    return value_le(program, a, program_const(program, number));
}

static inline Value value_at_least(Program *program, Value a, int64_t number) {
    return value_le(program, program_const(program, number), a);
}

static inline Value value_divides(Program *program, Value divisor, Value a) {
    Value rest = value_mod(program, a, divisor);
    return value_eq(program, rest, program_const(program, 0));
}

static inline Value value_product(Program *program, const Value *factors, int count) {
    Value product = program_const(program, 1);
    for (int i = 0; i < count; i++)
        product = value_mul(program, product, factors[i]);
    return product;
}

// Whether a truth value is known to be 1, or 0, for all values of the variables.
static inline bool value_always(const Program *program, Value truth) {
    return program->instrs[truth].low >= 1;
}

static inline bool value_never(const Program *program, Value truth) {
    return program->instrs[truth].low == 0 && program->instrs[truth].high == 0;
}

// The least and the greatest of sum(index[i] * steps[i]) over indices below `lengths`, unless one is 0.
typedef struct {
    Value down, up;
} Reach;

Reach value_reach(Program *program, const Value *lengths, const Value *steps, int count);

#endif
