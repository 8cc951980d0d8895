// Reading a formula's expressions, by precedence climbing. There is no syntax tree: each operator goes into
// the graph as soon as its operands have.
#ifndef WEFT_PROTOCOL_REQUEST_EXPRESSION_H
#define WEFT_PROTOCOL_REQUEST_EXPRESSION_H

#include "protocol/request/term.h"

typedef enum { NAME_VARIABLE, NAME_AXIS, NAME_VIEW, NAME_LOCAL } NameKind;

typedef struct {
    const char *text;
    NameKind kind;
    int index; // among the variables, the axes or the views
    Term term; // of a local
} Name;

// What a move's statements share.
typedef struct {
    Typing typing;
    Name *names;
    int name_count, operations;
    uint64_t views_read;
} Scope;

// NULL if nothing has that name.
const Name *scope_find(const Scope *scope, const char *text);

// "a variable", "an axis", "a view" or "a local".
const char *scope_kind_name(NameKind kind);

// The view that `name` names; anything else is refused.
int scope_view(const Scope *scope, const Token *name);

// Requires that these axes have no more than 2^62 points.
void scope_require_size(const Scope *scope, uint64_t axes);

Term expression_read(Scope *scope);

// Reads the subscripts after a view's name, gives the operand, and adds the axes that they mention to `axes`.
int expression_read_operand(Scope *scope, const Token *name, uint64_t *axes);

#endif
