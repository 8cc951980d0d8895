#include "protocol/request/formula.h"

#include "protocol/base/integers.h"
#include "protocol/base/spelling.h"
#include "protocol/request/chain.h"
#include "protocol/request/expression.h"
#include "protocol/request/view.h"

#include <string.h>

static void declare(Scope *scope, Name name) {
    *ARENA_PUSH(scope->typing.graph->program->arena, scope->names, scope->name_count) = name;
}

static void declare_member(Scope *scope, const Field *field, NameKind kind, int index) {
    if (!spelling_is_identifier(field->key) || tokens_is_reserved(field->key))
        field_fail(field,
                   "a name has the form [A-Za-z_][A-Za-z0-9_]*, and is not if, and, or, not, inf or nan");
    const Name *earlier = scope_find(scope, field->key);
    if (earlier)
        field_fail(field, "this is already the name of %s", scope_kind_name(earlier->kind));
    declare(scope, (Name){field->key, kind, .index = index});
}

static void read_axes(Scope *scope, const Field *field) {
    int count;
    const char **names = field_sorted_keys(field, MAX_AXES, "axes", &count);
    if (count == 0)
        return;
    field_echo(field, "{");
    for (int i = 0; i < count; i++) {
        Field axis = field_member(field, names[i]);
        declare_member(scope, &axis, NAME_AXIS, i);
        Value length = field_read_value(&axis, FIELD_REQUIRED);
        chain_require_length(&axis, length);
        graph_add_axis(scope->typing.graph, names[i], length);
    }
    field_echo_end(field, "}");
}

static void read_views(Scope *scope, Request *request, const Field *field) {
    int count;
    const char **names = field_sorted_keys(field, MAX_VIEWS, "views", &count);
    field_echo(field, "{");
    for (int i = 0; i < count; i++) {
        Field member = field_member(field, names[i]);
        declare_member(scope, &member, NAME_VIEW, i);
        Value pad_bits;
        View view = view_read_for_formula(request, &member, &pad_bits);
        graph_add_view(scope->typing.graph, names[i], &view, pad_bits);
        if (view.dtype == DTYPE_F64 || view.dtype == DTYPE_C128)
            scope->typing.real = TYPE_F64;
    }
    field_echo_end(field, "}");
}

static Combine read_combine(Tokens *tokens, Dtype dtype) {
    static const struct {
        const char *symbol;
        DtypeAtomics needs;
        const char *types;
    } COMBINES[] = {
        [COMBINE_SET] = {"=", ATOMIC_NONE, ""},
        [COMBINE_ADD] = {"+=", ATOMIC_ADD, "f64, f32, f16, bf16, i32, i64, u32 and u64"},
        [COMBINE_MAX] = {"max=", ATOMIC_ALL, "f32, i32, i64, u32 and u64"},
        [COMBINE_MIN] = {"min=", ATOMIC_ALL, "f32, i32, i64, u32 and u64"},
    };
    Place place = tokens->next.place;
    for (Combine combine = COMBINE_SET; combine <= COMBINE_MIN; combine++) {
        if (!tokens_accept(tokens, COMBINES[combine].symbol))
            continue;
        if (DTYPES[dtype].atomics < COMBINES[combine].needs)
            tokens_fail(tokens, place, "%s cannot store to %s, only to %s", COMBINES[combine].symbol,
                        DTYPES[dtype].name, COMBINES[combine].types);
        return combine;
    }
    tokens_unexpected(tokens, "=, +=, max= or min=");
}

static void read_store(Scope *scope, int statement, const Token *target, const Term *condition) {
    Typing *typing = &scope->typing;
    Graph *graph = typing->graph;
    const Node *holds = condition ? term_condition(typing, *condition, "if") : NULL;
    uint64_t axes = condition ? condition->axes : 0;
    int operand = expression_read_operand(scope, target, &axes);
    Dtype dtype = operand_view(graph, operand)->dtype;
    Combine combine = read_combine(&typing->tokens, dtype);
    Term value = expression_read(scope);
    graph_store(graph, operand, term_encode(typing, dtype, value), holds, combine, statement);
    Store *store = &graph->stores[graph->store_count - 1];
    store->axes |= axes | value.axes;
    scope_require_size(scope, store->axes);
}

static void read_definition(Scope *scope, const Token *target) {
    const Name *earlier = scope_find(scope, target->text);
    if (earlier)
        tokens_fail(&scope->typing.tokens, target->place, "%s is already %s, and a name is defined only once",
                    spelling_show(target->text).text, scope_kind_name(earlier->kind));
    tokens_take(&scope->typing.tokens);
    Term term = expression_read(scope);
    term.is_literal = false;
    declare(scope, (Name){target->text, NAME_LOCAL, .term = term});
}

static void read_statement(Scope *scope, int statement) {
    Tokens *tokens = &scope->typing.tokens;
    Term condition = {0};
    if (tokens_accept(tokens, "if")) {
        condition = expression_read(scope);
        if (!tokens_accept(tokens, ":"))
            tokens_unexpected(tokens, "an operator or \":\"");
    }
    if (tokens->next.kind != TOKEN_NAME)
        tokens_unexpected(tokens, condition.node ? "a store, on the same line" : "a local's name or a store");
    Token target = tokens_take(tokens);
    const Name *name = scope_find(scope, target.text);
    if ((name && name->kind == NAME_VIEW) || !tokens_at(tokens, "="))
        read_store(scope, statement, &target, condition.node ? &condition : NULL);
    else if (condition.node)
        tokens_fail(tokens, target.place,
                    "only a store can follow an if; choose a local's value with where()");
    else
        read_definition(scope, &target);
    if (tokens->next.kind != TOKEN_END)
        tokens_unexpected(tokens, "an operator or the statement's end");
}

// Moves on to the first line at `text` that is more than blanks and a comment. False if there is none.
static bool find_statement(Tokens *tokens, const Field *field, const char *text) {
    const char *path = field_path(field);
    *tokens = tokens_start(field->reader->arena, path, text);
    while (tokens->next.kind == TOKEN_END && *tokens->rest)
        *tokens = tokens_start(field->reader->arena, path, tokens->rest);
    return tokens->next.kind != TOKEN_END;
}

static void read_lines(Scope *scope, const Field *field) {
    Tokens *tokens = &scope->typing.tokens;
    Field statement = field_item(field, 0);
    for (const char *text = field_string(field); find_statement(tokens, &statement, text);
         text = tokens->rest) {
        if (statement.index == MAX_STATEMENTS)
            field_fail(field, "is past the limit of %d statements", MAX_STATEMENTS);
        read_statement(scope, statement.index);
        field_echo_name(&statement, tokens->spelling.data);
        statement.index++;
    }
}

static void read_list(Scope *scope, const Field *field) {
    Tokens *tokens = &scope->typing.tokens;
    for (int i = 0, count = field_list(field, MAX_STATEMENTS, "statements"); i < count; i++) {
        Field statement = field_item(field, i);
        if (find_statement(tokens, &statement, field_string(&statement)))
            read_statement(scope, statement.index);
        field_echo_name(&statement, tokens->spelling.data ? tokens->spelling.data : "");
        if (find_statement(tokens, &statement, tokens->rest))
            tokens_fail(tokens, tokens->next.place, "give each statement its own entry in the list");
    }
}

static void mark_buffers(const Scope *scope, Request *request, const Field *views) {
    const Graph *graph = scope->typing.graph;
    uint64_t written = 0;
    for (int i = 0; i < graph->store_count; i++)
        written |= bit(graph->operands[graph->stores[i].operand].view);
    for (int i = 0; i < graph->view_count; i++) {
        Field field = field_member(views, graph->views[i].name);
        if (!((written | scope->views_read) & bit(i)))
            field_fail(&field, "the formula never uses this view");
        Buffer *buffer = &request->buffers[graph->views[i].view.buffer];
        buffer->read |= (scope->views_read & bit(i)) != 0;
        buffer->written |= (written & bit(i)) != 0;
    }
}

const Graph *formula_read(Request *request, const Field *move) {
    Field axes = field_member(move, "axes"), views = field_member(move, "views");
    Field formula = field_member(move, "formula");
    Scope scope = {.typing = {graph_new(request->program), .real = TYPE_F32}};
    for (int i = 0; i < request->program->variable_count; i++)
        declare(&scope, (Name){request->program->variables[i].name, NAME_VARIABLE, .index = i});
    if (axes.json)
        read_axes(&scope, &axes);
    read_views(&scope, request, &views);
    field_echo(&formula, "[");
    if (!json_is_string(formula.json) && !json_is_array(formula.json))
        field_fail(&formula, "expected a list of statements, or a string with one on each line");
    if (json_is_string(formula.json))
        read_lines(&scope, &formula);
    else
        read_list(&scope, &formula);
    field_echo_end(&formula, "]");
    if (scope.typing.graph->store_count == 0)
        field_fail(&formula, "stores nothing: no statement has the form view[...] = value");
    mark_buffers(&scope, request, &views);
    return scope.typing.graph;
}
