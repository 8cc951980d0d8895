#include "protocol/request/constant.h"

#include "protocol/base/spelling.h"
#include "protocol/element/number.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const SPECIAL_NAMES[] = {"inf", "-inf", "nan", NULL};
static const double SPECIAL_NUMBERS[] = {INFINITY, -INFINITY, NAN};

static Value encode_integer(const Field *field, Value number, Dtype dtype) {
    Program *program = field->reader->program;
    if (dtype_is_integer(dtype)) {
        int64_t least, greatest;
        number_int_range(dtype, &least, &greatest);
        Value high_enough = value_at_least(program, number, least);
        field_require(field, value_and(program, high_enough, value_at_most(program, number, greatest)),
                      &number, "%s cannot hold {}", DTYPES[dtype].name);
    }
    return program_op(program, INSTR_ENCODE_INT, number, program_const(program, dtype));
}

// JSON's integers end at 2^63 here, so the upper half of u64 is written as a string of digits.
static bool is_large_unsigned(const char *text, uint64_t *number) {
    errno = 0;
    *number = strtoull(text, NULL, 10);
    return *text != '0' && !text[strspn(text, "0123456789")] && errno == 0 && *number > INT64_MAX;
}

static Value read_string(const Field *field, Dtype dtype, bool zero_is_default) {
    Program *program = field->reader->program;
    const char *text = field_string(field);
    uint64_t large;
    if (is_large_unsigned(text, &large)) {
        if (dtype_is_integer(dtype) && dtype != DTYPE_U64)
            field_fail(field, "%s cannot hold %s", DTYPES[dtype].name, text);
        field_echo_name(field, text);
        return program_const(program, (int64_t)number_cast(large, DTYPE_U64, dtype, false));
    }
    if (!spelling_is_identifier(text)) {
        Value derived = field_value(field);
        if (derived != program_const(program, 0) || !zero_is_default)
            field_echo_value(field, derived);
        return encode_integer(field, derived, dtype);
    }
    int variable = field_variable(field);
    Value number = program_var(program, variable), type = program_const(program, dtype);
    field_echo_value(field, number);
    if (!program->variables[variable].is_float)
        return encode_integer(field, number, dtype);
    if (dtype_is_integer(dtype))
        field_require(field, program_op(program, INSTR_FLOAT_FITS, number, type), NULL,
                      "%s cannot hold the value of %s exactly", DTYPES[dtype].name,
                      spelling_show(program->variables[variable].name).text);
    return program_op(program, INSTR_ENCODE_FLOAT, number, type);
}

// Spelled by jansson, because printf would follow the locale's decimal point.
static void echo_real(const Field *field) {
    char digits[40] = {0};
    if (field->reader->echo && json_dumpb(field->json, digits, sizeof digits - 1, JSON_ENCODE_ANY) == 0)
        arena_fail(field->reader->arena, ERROR_OUT_OF_MEMORY, NULL, "out of memory");
    field_echo(field, digits);
}

Value constant_read(const Field *field, Dtype dtype, bool zero_is_default) {
    Program *program = field->reader->program;
    int special = json_is_string(field->json) ? spelling_find(field_string(field), SPECIAL_NAMES) : -1;
    if (json_is_string(field->json) && special < 0)
        return read_string(field, dtype, zero_is_default);
    if (special < 0 && !json_is_number(field->json))
        field_fail(field, "%s a number, \"inf\", \"-inf\", \"nan\" or a variable",
                   field->json ? "expected" : "this field is missing; it must be");
    double real = special >= 0 ? SPECIAL_NUMBERS[special] : json_number_value(field->json);
    if (json_is_integer(field->json) || (number_is_whole(real) && !(real == 0 && signbit(real)))) {
        Value number = field_value(field);
        if (real != 0 || !zero_is_default)
            field_echo_value(field, number);
        return encode_integer(field, number, dtype);
    }
    if (!number_float_fits(real, dtype))
        field_fail(field, "%s cannot hold %.15g exactly", DTYPES[dtype].name, real);
    if (special >= 0)
        field_echo_name(field, SPECIAL_NAMES[special]);
    else
        echo_real(field);
    return program_const(program, (int64_t)number_encode_float(real, dtype));
}
