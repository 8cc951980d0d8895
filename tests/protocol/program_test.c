// The program builder against plain wide arithmetic, and the division constants against division.
#include "protocol/program/program.h"
#include "protocol/program/run.h"
#include "tests/protocol/helpers.h"
#include "tests/reference/dice.h"

#include <math.h>
#include <string.h>

typedef __int128 Wide;

static int64_t clamp(Wide x) {
    return x > INT64_MAX ? INT64_MAX : x < -INT64_MAX ? -INT64_MAX : (int64_t)x;
}

static int64_t plainly(InstrOp op, Wide a, Wide b) {
    Wide d = b < 1 ? 1 : b, rest = (a % d + d) % d;
    switch (op) {
    case INSTR_ADD: return clamp(a + b);
    case INSTR_SUB: return clamp(a - b);
    case INSTR_MUL: return clamp(a * b);
    case INSTR_DIV: return (int64_t)((a - rest) / d);
    case INSTR_MOD: return (int64_t)rest;
    case INSTR_MIN: return (int64_t)(a < b ? a : b);
    case INSTR_MAX: return (int64_t)(a > b ? a : b);
    case INSTR_XOR: return (int64_t)(a ^ b);
    case INSTR_EQ: return a == b;
    case INSTR_LT: return a < b;
    default: return a <= b;
    }
}

enum { VARIABLES = 2, NODES = 24, TRIALS = 6 };

// Builds random expressions, keeping beside each what it must yield for several values of the variables.
static void check_random_program(void *context) {
    static const int64_t NUMBERS[] = {
        0, 0, 1, 1, -1, 2, 3, 4, 4, 7, 8, -8, 12, 64, INT64_C(1) << 40, INT64_MAX, INT64_MIN};
    static const InstrOp OPS[] = {INSTR_ADD, INSTR_ADD, INSTR_SUB, INSTR_SUB, INSTR_MUL, INSTR_MUL,
                                  INSTR_MUL, INSTR_DIV, INSTR_DIV, INSTR_MOD, INSTR_MIN, INSTR_MAX,
                                  INSTR_XOR, INSTR_EQ,  INSTR_LT,  INSTR_LE};
    Program *program = context;
    Dice dice = {(uint64_t)program->variables[0].max};
    Value nodes[NODES];
    int64_t wanted[TRIALS][NODES], results[32 * NODES];
    for (int i = 0; i < VARIABLES; i++) {
        Wide a = DICE_PICK(&dice, NUMBERS), b = DICE_PICK(&dice, NUMBERS),
             unit = dice_chance(&dice, 50) ? 1 : 4;
        Wide least = (a < b ? a : b) / unit, most = (a < b ? b : a) / unit;
        program->variables[i] = (Variable){"V", .min = (int64_t)(least * unit), .max = (int64_t)(most * unit),
                                           .multiple = (int64_t)unit};
        nodes[i] = program_var(program, i);
        for (int trial = 0; trial < TRIALS; trial++) {
            Wide within = least + dice_bits(&dice) % (most - least + 1);
            wanted[trial][i] = (int64_t)(unit * (dice_chance(&dice, 30)   ? least
                                                 : dice_chance(&dice, 30) ? most
                                                                          : within));
        }
    }
    for (int i = VARIABLES; i < NODES; i++) {
        int64_t number = DICE_PICK(&dice, NUMBERS);
        int a = dice_chance(&dice, 50) ? i - 1 : dice_below(&dice, i),
            b = dice_below(&dice, i < 5 || i % 3 == 0 ? i : 5);
        InstrOp op = DICE_PICK(&dice, OPS);
        nodes[i] = i < 5 ? program_const(program, number) : program_op(program, op, nodes[a], nodes[b]);
        for (int trial = 0; trial < TRIALS; trial++)
            wanted[trial][i] = i < 5 ? number : plainly(op, wanted[trial][a], wanted[trial][b]);
    }
    for (int trial = 0; trial < TRIALS; trial++) {
        Error error;
        if (program->instr_count > 32 * NODES || !program_run(program, wanted[trial], results, &error))
            arena_fail(program->arena, ERROR_INTERNAL, NULL, "it did not run");
        for (int i = 0; i < NODES; i++) {
            const Instr *instr = &program->instrs[nodes[i]];
            int64_t got = results[nodes[i]];
            if (got != wanted[trial][i] || got < instr->low || got > instr->high ||
                (instr->multiple ? got % instr->multiple : got) != 0)
                arena_fail(program->arena, ERROR_INTERNAL, NULL, "node %d is %lld, not %lld", i,
                           (long long)got, (long long)wanted[trial][i]);
        }
    }
}

Test(program, identities_ranges_and_divisors_hold_under_saturation) {
    for (int seed = 0; seed < 60000; seed++) {
        Arena arena = {0};
        Variable variables[VARIABLES] = {{.max = seed}};
        Program program = {&arena, variables, .variable_count = VARIABLES};
        Error error;
        if (!arena_run(&arena, check_random_program, &program, &error))
            cr_assert_fail("seed %d: %s", seed, error.message);
        arena_free(&arena);
    }
}

static bool divides_rightly(uint64_t n, uint64_t d, int bits) {
    uint64_t magic = (uint64_t)program_evaluate(bits == 32 ? INSTR_MAGIC32 : INSTR_MAGIC64, (int64_t)d, 0);
    uint64_t sum = (uint64_t)((unsigned __int128)n * magic >> bits) + n;
    if (bits == 32 && (magic >> 32 || sum >> 32))
        return false;
    return sum >> program_evaluate(INSTR_SHIFT, (int64_t)d, 0) == n / d;
}

Test(program, division_constants_hold_to_the_end_of_their_range) {
    Dice dice = {1};
    for (int i = 0; i < 200000; i++) {
        int bits = i % 2 ? 32 : 64;
        uint64_t top = (UINT64_C(1) << (bits - 1)) - 1, power = UINT64_C(1) << dice_below(&dice, bits - 1);
        uint64_t d = i < 2000 ? (uint64_t)i / 2 + 1
                     : i % 3  ? power + dice_bits(&dice) % power
                              : 2 * power - 1;
        const uint64_t numerators[] = {
            0, d - 1, d, top, top / d * d, top / d * d - 1, dice_bits(&dice) & top};
        for (size_t k = 0; k < sizeof numerators / sizeof *numerators; k++)
            if (!divides_rightly(numerators[k], d, bits))
                cr_assert_fail("%llu / %llu in %d bits", (unsigned long long)numerators[k],
                               (unsigned long long)d, bits);
    }
    cr_assert(divides_rightly(INT32_MAX, UINT64_C(1) << 31, 32));
}

static int guard_count(const char *text) {
    json_t *json = load(text);
    Checked checked;
    cr_assert(compile_request(&checked, json), "%s", checked.error.message);
    int count = checked.request.program->guard_count;
    arena_free(&checked.arena);
    json_decref(json);
    return count;
}

Test(program, rules_that_always_hold_leave_no_guard) {
#define T_IS \
    "{'vars': {'T': {'max': 65536, 'multiple': 4}}, 'src': {'dtype': 'f16', 'shape': ['T', 6], 'chain': ["
    cr_expect_eq(guard_count(T_IS "{'op': 'permute', 'order': [1, 0]}]}, 'dst': {'shape': [6, 'T']}}"), 0);
    cr_expect_eq(
        guard_count(T_IS
                    "{'op': 'unmerge', 'dim': 0, 'lengths': [-1, 4]}, {'op': 'merge', 'dims': [0, 1]}]}, "
                    "'dst': {'shape': ['T', 6], 'strides': [8, 1]}}"),
        0);
    cr_expect_eq(
        guard_count(
            T_IS "{'op': 'merge', 'dims': [1, 0]}, {'op': 'unmerge', 'dim': 0, 'lengths': [2, 'T', 3]}]}}"),
        0);
    cr_expect_eq(
        guard_count(T_IS
                    "{'op': 'pad', 'dim': 0, 'multiple': 256}, {'op': 'vectorize', 'dim': 0, 'size': 64}]}}"),
        0);
    cr_expect_eq(guard_count(T_IS "{'op': 'unmerge', 'dim': 0, 'lengths': [-1, 8]}]}}"), 1);
}

Test(program, values_are_read_from_text) {
    NamedValue value;
    Error error;
    cr_assert(named_value_parse("T", "-9223372036854775807", &value, &error));
    cr_expect(!value.is_float && value.integer == -INT64_MAX);
    cr_assert(named_value_parse("T", "-0", &value, &error));
    cr_expect(value.is_float && signbit(value.real));
    cr_assert(named_value_parse("T", "-inf", &value, &error));
    cr_expect(value.is_float && value.real == -INFINITY);
    const char *const bad[] = {"", "3x", "1,5", "1e999"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        cr_expect_not(named_value_parse("T", bad[i], &value, &error), "%s", bad[i]);
        cr_expect_str_eq(error.path, "vars.T");
    }
}

Test(program, a_name_given_twice_is_refused) {
    Program program = {.variables = &(Variable){"T", .max = 9}, .variable_count = 1};
    int64_t value;
    Error error;
    cr_assert_not(
        program_name_values(&program, (NamedValue[]){{.name = "T"}, {.name = "T"}}, 2, &value, &error));
    cr_expect_str_eq(error.message, "the variable T was given twice");
}

static void check_typical_values(void *context) {
    Program *program = context;
    Value rows = program_var(program, 0), columns = program_var(program, 1), huge = program_var(program, 2);
    cr_expect_eq(program_typical(program, rows), 48); // the multiple below what was said
    cr_expect_eq(program_typical(program, columns), 100);
    cr_expect_eq(program_typical(program, huge), 1 << 20);
    cr_expect_eq(program_typical(program, value_plus(program, value_mul(program, rows, columns), 5)), 4805);
}

Test(program, plans_assume_the_typical_value_or_a_large_one) {
    Arena arena = {0};
    Variable variables[] = {{"R", .max = 4096, .multiple = 8, .has_typical = true, .typical = 49},
                            {"S", .max = 100, .multiple = 1},
                            {"T", .max = INT64_MAX, .multiple = 1}};
    Program program = {&arena, variables, .variable_count = 3};
    Error error;
    cr_assert(arena_run(&arena, check_typical_values, &program, &error));
    arena_free(&arena);
}
