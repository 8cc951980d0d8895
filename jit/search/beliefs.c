#include "jit/search/beliefs.h"

#include "protocol/base/integers.h"

static void note_variable(Expr *e, void *variables) {
    if (e->op == EXPR_VARIABLE)
        *(uint64_t *)variables |= bit((int)e->number);
}

uint64_t variables_in(ExprPool *pool, Expr *e) {
    uint64_t variables = 0;
    expr_begin_walk(pool);
    expr_visit(pool, e, note_variable, &variables);
    return variables;
}

int64_t belief_unit(const Variable *variable, Belief belief) {
    return max64(saturating_product(max64(belief.multiple, 1), variable->multiple), 1);
}

Expr *beliefs_hold(ExprPool *pool, const Belief *beliefs, Expr *values[MAX_VARIABLES]) {
    Program *program = pool->program;
    Expr *holds = expr_const(pool, 1), *one = holds;
    for (int i = 0; i < program->variable_count; i++) {
        Belief belief = beliefs[i];
        values[i] = NULL;
        if (!belief.is_pinned && !belief.most)
            continue;
        Value variable = program_var(program, i);
        Expr *value = expr_from_value(pool, variable);
        if (belief.is_pinned) {
            values[i] = expr_const(pool, program_typical(program, variable));
            holds = expr_and(pool, holds, expr_inside(pool, expr_sub(pool, value, values[i]), one));
            continue;
        }
        int64_t unit = belief_unit(&program->variables[i], belief), most = belief.most / unit;
        Expr *units = expr_div_by(pool, value, unit);
        int64_t least = belief.is_positive ? max64(units->low, 1) : units->low;
        values[i] = expr_times(pool, expr_opaque(pool, units, least, max64(most, least)), unit);
        holds = expr_and(pool, holds, expr_less(pool, expr_mod_by(pool, value, unit), one));
        holds = expr_and(pool, holds, expr_less(pool, units, expr_const(pool, most + 1)));
        if (belief.is_positive)
            holds = expr_and(pool, holds, expr_non_negative(pool, expr_plus(pool, units, -1)));
    }
    return holds;
}

// For each variable, the fewest faster dimensions that any view has in memory below a length that mentions
// it.
static void find_depths(const Program *program, const Graph *graph, int depths[MAX_VARIABLES]) {
    bool *is_used = ARENA_NEW(program->arena, bool, program->instr_count), has_more = true;
    for (int i = 0; i < MAX_VARIABLES; i++)
        depths[i] = MAX_RANK;
    for (int depth = 0; has_more; depth++) {
        has_more = false;
        for (const GraphView *each = graph->views; each < graph->views + graph->view_count; each++) {
            Shape memory = each->view.memory;
            if (depth < memory.rank)
                is_used[memory.lengths[each->view.is_column_major ? depth : memory.rank - 1 - depth]] = true;
            has_more |= depth + 1 < memory.rank;
        }
        program_mark_inputs(program, is_used);
        for (int i = 0; i < program->instr_count; i++)
            if (is_used[i] && program->instrs[i].op == INSTR_VAR)
                depths[program->instrs[i].number] = (int)min64(depths[program->instrs[i].number], depth);
    }
}

void beliefs_weaken(const Program *program, const Graph *graph, Belief *beliefs,
                    int64_t (*score)(const Belief *, void *), void *context) {
    int depths[MAX_VARIABLES];
    find_depths(program, graph, depths);
    int64_t best = score(beliefs, context);
    for (int depth = MAX_RANK; depth >= 0; depth--)
        for (int i = 0; i < program->variable_count; i++) {
            if (depths[i] != depth)
                continue;
            int64_t needed = beliefs[i].multiple;
            beliefs[i].multiple = 1;
            while (beliefs[i].multiple < needed && score(beliefs, context) < best)
                beliefs[i].multiple *= 2;
        }
}
