#include "jit/nest/tables.h"

#include "protocol/base/integers.h"

enum { SMALL_PIECE_BYTES = 128, LONGEST_PAGE = 256 };

// The axis whose index picks a lookup's entry, or -1.
static int axis_of_entry(const Expr *lookup) {
    Expr *entry = lookup->op == EXPR_LOOKUP ? lookup->a : NULL;
    if (!entry || expr_term_count(entry) != 1)
        return -1;
    Term term = expr_term(entry, 0);
    return term.scale == 1 && term.atom->op == EXPR_AXIS ? (int)term.atom->number : -1;
}

// Whether some other axis steps further than `stride`, and so belongs outside the table's.
static bool has_slower_axis(const Nest *nest, int operand, int axis, int64_t stride) {
    for (int k = 0; k < nest->rank; k++)
        if (k != axis && nest->axes[k].stride[operand] > stride)
            return true;
    return false;
}

// A term of an offset is paged if it is entry mod page. A destination's plain entry counts as one long page.
static bool follow_term(Nest *nest, int operand, Term term) {
    ExprPool *pool = nest->pool;
    bool is_paged =
        term.atom->op == EXPR_MOD && expr_is_const(term.atom->b) && term.atom->b->number <= LONGEST_PAGE;
    const Expr *lookup = is_paged ? term.atom->a : term.atom;
    int axis = axis_of_entry(lookup);
    int64_t stride = abs64(term.scale);
    if (axis < 0 || stride >= SMALL_PIECE_BYTES / nest->operands[operand].size ||
        !(is_paged || operand == DST) || !has_slower_axis(nest, operand, axis, stride))
        return false;
    nest->unpaged = arena_copy(pool->arena, nest, 1, sizeof *nest);
    nest->page = is_paged ? (int)term.atom->b->number : LONGEST_PAGE;
    pool->table_runs[lookup->number] = nest->page;
    if (is_paged && nest->axes[axis].length->high > nest->page && nest->rank < MAX_RANK) {
        Expr *in_range = nest_split_axis(nest, axis, nest->page);
        FOR_EACH_OPERAND (each, nest)
            nest->operands[each].access.valid = expr_and(pool, nest->operands[each].access.valid, in_range);
    }
    nest_restore(nest);
    return true;
}

static bool follow_operand(Nest *nest, int operand) {
    Expr *offset = nest->operands[operand].access.offset;
    for (int i = 0; i < expr_term_count(offset); i++)
        if (follow_term(nest, operand, expr_term(offset, i)))
            return true;
    return false;
}

void nest_follow_pages(Nest *nest) {
    if (!follow_operand(nest, DST))
        follow_operand(nest, SRC);
}
