#include "protocol/program/run.h"

#include "protocol/base/spelling.h"
#include "protocol/element/number.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static Phrase variable_path(const char *name) {
    Phrase path;
    snprintf(path.text, sizeof path.text, "vars.%.100s", spelling_show(name).text);
    return path;
}

static bool out_of_range(const Variable *variable, int64_t value, const char *rule, int64_t bound,
                         Error *error) {
    return fail(error, ERROR_INVALID_REQUEST, variable_path(variable->name).text,
                "%s is %" PRId64 ", which is %s %" PRId64, variable->name, value, rule, bound);
}

static bool guard_fails(const Guard *guard, const int64_t *results, Error *error) {
    fail(error, ERROR_INVALID_REQUEST, guard->path, "%s", "");
    const char *rest = guard->message, *mark;
    for (int i = 0; i < guard->detail_count && (mark = strstr(rest, "{}")); i++, rest = mark + 2)
        fail(error, error->code, error->path, "%s%.*s%" PRId64, error->message, (int)(mark - rest), rest,
             results[guard->details[i]]);
    return fail(error, error->code, error->path, "%s%s", error->message, rest);
}

bool program_run(const Program *program, const int64_t *values, int64_t *results, Error *error) {
    for (int i = 0; i < program->variable_count; i++) {
        const Variable *variable = &program->variables[i];
        if (variable->is_float)
            continue;
        if (values[i] < variable->min)
            return out_of_range(variable, values[i], "below its min of", variable->min, error);
        if (values[i] > variable->max)
            return out_of_range(variable, values[i], "above its max of", variable->max, error);
        if (variable->multiple > 1 && values[i] % variable->multiple != 0)
            return out_of_range(variable, values[i], "not a multiple of", variable->multiple, error);
    }
    for (int i = 0; i < program->instr_count; i++) {
        const Instr *instr = &program->instrs[i];
        if (instr->op == INSTR_CONST)
            results[i] = instr->number;
        else if (instr->op == INSTR_VAR)
            results[i] = values[instr->number];
        else
            results[i] = program_evaluate(instr->op, results[instr->a], results[instr->b]);
    }
    for (int i = 0; i < program->guard_count; i++)
        if (!results[program->guards[i].holds])
            return guard_fails(&program->guards[i], results, error);
    return true;
}

bool named_value_parse(const char *name, const char *text, NamedValue *value, Error *error) {
    char *end;
    errno = 0;
    *value = (NamedValue){.name = name, .integer = strtoll(text, &end, 10)};
    bool is_negative_zero = value->integer == 0 && strchr(text, '-');
    if (end != text && !*end && errno == 0 && !is_negative_zero)
        return true;
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return fail(error, ERROR_OUT_OF_MEMORY, NULL, "out of memory");
    errno = 0;
    *value = (NamedValue){.name = name, .is_float = true, .real = strtod_l(text, &end, plain)};
    bool overflowed = errno == ERANGE && isinf(value->real);
    freelocale(plain);
    if (end == text || *end || overflowed)
        return fail(error, ERROR_INVALID_REQUEST, variable_path(name).text, "\"%s\" is %s",
                    spelling_show(text).text, overflowed ? "too large" : "not a number");
    return true;
}

static bool unknown_variable(const Program *program, const char *name, Error *error) {
    const char *names[MAX_VARIABLES + 1] = {0};
    for (int i = 0; i < program->variable_count; i++)
        names[i] = program->variables[i].name;
    return fail(error, ERROR_INVALID_REQUEST, variable_path(name).text,
                "the request has no variable \"%s\"%s", spelling_show(name).text,
                spelling_hint(name, names).text);
}

static bool store_value(const Variable *variable, const NamedValue *given, int64_t *value, Error *error) {
    if (variable->is_float)
        *value =
            (int64_t)number_encode_float(given->is_float ? given->real : (double)given->integer, DTYPE_F64);
    else if (!given->is_float)
        *value = given->integer;
    else if (number_is_whole(given->real))
        *value = (int64_t)given->real;
    else
        return fail(error, ERROR_INVALID_REQUEST, variable_path(variable->name).text,
                    "%s is an integer variable, but was given the float %.17g", variable->name, given->real);
    return true;
}

bool program_name_values(const Program *program, const NamedValue *named, int count, int64_t *values,
                         Error *error) {
    uint64_t seen = 0;
    for (int i = 0; i < count; i++) {
        int at = 0;
        while (at < program->variable_count && strcmp(program->variables[at].name, named[i].name) != 0)
            at++;
        if (at == program->variable_count)
            return unknown_variable(program, named[i].name, error);
        if (seen >> at & 1)
            return fail(error, ERROR_INVALID_REQUEST, variable_path(named[i].name).text,
                        "the variable %s was given twice", named[i].name);
        seen |= UINT64_C(1) << at;
        if (!store_value(&program->variables[at], &named[i], &values[at], error))
            return false;
    }
    for (int at = 0; at < program->variable_count; at++)
        if (!(seen >> at & 1))
            return fail(error, ERROR_INVALID_REQUEST, variable_path(program->variables[at].name).text,
                        "no value was given for the variable %s", program->variables[at].name);
    return true;
}
