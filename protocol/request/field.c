#include "protocol/request/field.h"

#include "protocol/base/spelling.h"
#include "protocol/element/number.h"
#include "protocol/program/program.h"
#include "protocol/request/derived.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Field field_member(const Field *object, const char *key) {
    return (Field){object->reader, object, .key = key, .json = json_object_get(object->json, key)};
}

Field field_item(const Field *list, int index) {
    return (Field){list->reader, list, .index = index, .json = json_array_get(list->json, (size_t)index)};
}

static void append_path(Text *text, const Field *field) {
    if (!field->parent)
        return;
    append_path(text, field->parent);
    if (!field->key) {
        text_printf(text, "[%d]", field->index);
        return;
    }
    Phrase key = spelling_show(field->key);
    text_append(text, ".", text->size > 0);
    text_append(text, key.text, strlen(key.text));
}

const char *field_path(const Field *field) {
    Text text = {.arena = field->reader->arena};
    append_path(&text, field);
    return text.data ? text.data : "";
}

void field_fail(const Field *field, const char *format, ...) {
    char message[sizeof(Error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    arena_fail(field->reader->arena, field->reader->code, field_path(field), "%s", message);
}

void field_require(const Field *field, Value holds, const Value *details, const char *format, ...) {
    Program *program = field->reader->program;
    if (value_always(program, holds) || program->instrs[holds].required)
        return;
    char message[sizeof(Error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    program_require(program, holds, field_path(field), message, details);
}

static _Noreturn void fail_kind(const Field *field, const char *wanted) {
    static const char *const KINDS[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null",
    };
    if (!field->json)
        field_fail(field, "this field is missing; it must be %s", wanted);
    field_fail(field, "expected %s, but found %s", wanted, KINDS[json_typeof(field->json)]);
}

void field_object(const Field *field, const char *const *known) {
    if (!json_is_object(field->json))
        fail_kind(field, "an object");
    json_t *object = (json_t *)field->json; // jansson's iterators take no const
    for (void *at = known ? json_object_iter(object) : NULL; at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        if (spelling_find(key, known) < 0) {
            Field unknown = field_member(field, key);
            field_fail(&unknown, "unknown field \"%s\"%s", spelling_show(key).text,
                       spelling_hint(key, known).text);
        }
    }
}

int field_list(const Field *field, int most, const char *items) {
    if (!json_is_array(field->json))
        fail_kind(field, "a list");
    size_t count = json_array_size(field->json);
    if (count > (size_t)most)
        field_fail(field, "has %zu %s, past the limit of %d %s", count, items, most, items);
    return (int)count;
}

static int by_bytes(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char **field_sorted_keys(const Field *field, int most, const char *items, int *count) {
    field_object(field, NULL);
    json_t *object = (json_t *)field->json;
    size_t size = json_object_size(object);
    if (size > (size_t)most)
        field_fail(field, "has %zu %s, past the limit of %d %s", size, items, most, items);
    const char **keys = ARENA_NEW(field->reader->arena, const char *, size);
    *count = 0;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        keys[(*count)++] = arena_printf(field->reader->arena, "%s", json_object_iter_key(at));
    qsort(keys, size, sizeof *keys, by_bytes);
    return keys;
}

const char *field_string(const Field *field) {
    if (!json_is_string(field->json))
        fail_kind(field, "a string");
    const char *text = json_string_value(field->json);
    if (strlen(text) != json_string_length(field->json))
        field_fail(field, "the string holds a NUL character");
    return text;
}

const char *field_identifier(const Field *field) {
    const char *name = field_string(field);
    if (!spelling_is_identifier(name))
        field_fail(field, "\"%s\" is not a name of the form [A-Za-z_][A-Za-z0-9_]*",
                   spelling_show(name).text);
    return name;
}

bool field_boolean(const Field *field) {
    if (!json_is_boolean(field->json))
        fail_kind(field, "true or false");
    return json_is_true(field->json);
}

int field_choice(const Field *field, const char *const *names) {
    const char *word = field_string(field);
    int choice = spelling_find(word, names);
    if (choice < 0)
        field_fail(field, "unknown %s \"%s\"%s", field->key ? field->key : "word", spelling_show(word).text,
                   spelling_hint(word, names).text);
    return choice;
}

int64_t field_integer(const Field *field, int64_t least, int64_t most) {
    if (json_is_string(field->json))
        field_fail(field, "expected an integer, but found the string \"%s\"; a variable cannot stand here",
                   spelling_show(json_string_value(field->json)).text);
    if (!json_is_number(field->json))
        fail_kind(field, "an integer");
    int64_t number = json_integer_value(field->json);
    if (json_is_real(field->json)) {
        double real = json_real_value(field->json);
        if (real != trunc(real))
            field_fail(field, "expected an integer, but found %.15g", real);
        if (!number_is_whole(real))
            field_fail(field, "%.17g may have been rounded; write an integer of this size in plain digits",
                       real);
        number = (int64_t)real;
    }
    if (number < least)
        field_fail(field, "must be at least %" PRId64 ", but is %" PRId64, least, number);
    if (number > most)
        field_fail(field, "must be at most %" PRId64 ", but is %" PRId64, most, number);
    return number;
}

Dtype field_dtype(const Field *field) {
    Dtype dtype;
    Error error;
    if (!dtype_parse(field_string(field), &dtype, &error))
        field_fail(field, "%s", error.message);
    return dtype;
}

int field_variable(const Field *field) {
    const Program *program = field->reader->program;
    const char *name = field_string(field), *names[MAX_VARIABLES + 1] = {0};
    for (int i = 0; i < program->variable_count; i++)
        names[i] = program->variables[i].name;
    int variable = spelling_find(name, names);
    if (variable < 0)
        field_fail(field, "the variable \"%s\" is not declared in vars%s", spelling_show(name).text,
                   spelling_hint(name, names).text);
    return variable;
}

static Value read_derived(const Field *field) {
    Reader *reader = field->reader;
    const char *text = field_string(field), *digits = text + (*text == '-'), *spelling;
    if (!digits[strspn(digits, "0123456789.")])
        field_fail(field, "\"%s\" is a string, and not a variable's name; write a number without quotes",
                   spelling_show(text).text);
    Value value = derived_read(reader->program, field_path(field), text, &spelling);
    while (reader->spelling_count <= value)
        *ARENA_PUSH(reader->arena, reader->spellings, reader->spelling_count) = NULL;
    if (!reader->spellings[value])
        reader->spellings[value] = spelling;
    return value;
}

const char *field_spell_value(const Field *field, Value value) {
    const Reader *reader = field->reader;
    const Instr *instr = &reader->program->instrs[value];
    if (instr->op == INSTR_CONST)
        return arena_printf(reader->arena, "%" PRId64, instr->number);
    if (instr->op == INSTR_VAR)
        return reader->program->variables[instr->number].name;
    ARENA_ASSERT(reader->arena, value < reader->spelling_count && reader->spellings[value]);
    return reader->spellings[value];
}

Value field_value(const Field *field) {
    Program *program = field->reader->program;
    if (!json_is_string(field->json))
        return program_const(program, field_integer(field, INT64_MIN, INT64_MAX));
    if (!spelling_is_identifier(field_string(field)))
        return read_derived(field);
    int variable = field_variable(field);
    if (program->variables[variable].is_float)
        field_fail(field, "%s is a float variable, which stands only for value, pad_value or scale",
                   program->variables[variable].name);
    return program_var(program, variable);
}

Value *field_values(const Field *field, int *count) {
    *count = field_list(field, MAX_RANK, "dimensions");
    Value *values = ARENA_NEW(field->reader->arena, Value, *count);
    for (int i = 0; i < *count; i++) {
        Field item = field_item(field, i);
        values[i] = field_value(&item);
    }
    return values;
}

void field_echo_end(const Field *field, const char *bracket) {
    if (field->reader->echo)
        text_append(field->reader->echo, bracket, strlen(bracket));
}

void field_echo(const Field *field, const char *text) {
    Text *echo = field->reader->echo;
    if (!echo)
        return;
    if (echo->size > 0 && echo->data[echo->size - 1] != '{' && echo->data[echo->size - 1] != '[')
        text_append(echo, ",", 1);
    if (field->key) {
        text_append(echo, "\"", 1);
        text_append(echo, field->key, strlen(field->key));
        text_append(echo, "\":", 2);
    }
    text_append(echo, text, strlen(text));
}

void field_echo_name(const Field *field, const char *name) {
    field_echo(field, "\"");
    field_echo_end(field, name);
    field_echo_end(field, "\"");
}

void field_echo_integer(const Field *field, int64_t number) {
    if (!field->reader->echo)
        return;
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, number);
    field_echo(field, digits);
}

void field_echo_value(const Field *field, Value value) {
    int64_t number;
    if (program_is_const(field->reader->program, value, &number))
        field_echo_integer(field, number);
    else
        field_echo_name(field, field_spell_value(field, value));
}

void field_echo_values(const Field *field, const Value *values, int count) {
    field_echo(field, "[");
    for (int i = 0; i < count; i++) {
        Field item = field_item(field, i);
        field_echo_value(&item, values[i]);
    }
    field_echo_end(field, "]");
}

int64_t field_read_integer(const Field *object, const char *key, int64_t least, int64_t fallback) {
    Field field = field_member(object, key);
    if (!field.json && fallback != FIELD_REQUIRED)
        return fallback;
    int64_t number = field_integer(&field, least, INT64_MAX);
    if (number != fallback || fallback == FIELD_REQUIRED)
        field_echo_integer(&field, number);
    return number;
}

Value field_read_value(const Field *field, Value fallback) {
    if (!field->json && fallback != FIELD_REQUIRED)
        return fallback;
    Value value = field_value(field);
    if (value != fallback)
        field_echo_value(field, value);
    return value;
}

bool field_read_boolean(const Field *object, const char *key, bool fallback) {
    Field field = field_member(object, key);
    if (!field.json || field_boolean(&field) == fallback)
        return fallback;
    field_echo(&field, fallback ? "false" : "true");
    return !fallback;
}

int field_read_choice(const Field *object, const char *key, const char *const *names) {
    Field field = field_member(object, key);
    int choice = field.json ? field_choice(&field, names) : 0;
    if (choice != 0)
        field_echo_name(&field, names[choice]);
    return choice;
}
