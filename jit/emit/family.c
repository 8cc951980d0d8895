#include "jit/emit/family.h"

#include "jit/emit/phase.h"

typedef struct {
    Printer *printer;
    const Family *family;
    const Scalar *blanks;
    int blank_count;
    const char *
        *pointers;  // by place in the members' lists: its name, or NULL if they all have one buffer there
    Value *firsts;  // each member's first block
    int block_size; // in bytes, of a block's number
} Roll;

// One more than there are members.
static Value *first_blocks(const Family *family, Expr *first, Expr *each) {
    ExprPool *pool = family->members->nest->pool;
    Value *firsts = ARENA_NEW(pool->arena, Value, family->count + 1), blocks = expr_to_value(pool, each);
    firsts[0] = expr_to_value(pool, first);
    for (int m = 0; m < family->count; m++)
        firsts[m + 1] = value_add(pool->program, firsts[m], member_value(family, m, blocks));
    return firsts;
}

Expr *family_blocks(const Family *family, Expr *each) {
    ExprPool *pool = family->members->nest->pool;
    return expr_launch(pool, first_blocks(family, expr_const(pool, 0), each)[family->count]);
}

void emit_family_begin(Printer *printer, const Family *family, Diversion *diversion) {
    *diversion = (Diversion){printer->out, {.arena = printer->pool->arena}};
    printer->out = &diversion->code;
    printer->family = family;
    printer->blanks = NULL;
    printer->blank_count = 0;
}

static void emit_member(const Roll *roll, int member) {
    Printer *printer = roll->printer;
    Text line = {.arena = printer->pool->arena};
    text_printf(&line, "own_block = block - %s",
                print_scalar(printer, (Scalar){roll->firsts[member], roll->block_size}));
    for (int place = 0; place < roll->family->buffer_count; place++)
        if (roll->pointers[place])
            text_printf(&line, ", %s = %s", roll->pointers[place],
                        print_buffer(printer, roll->family->members[member].buffers[place]));
    for (int i = 0; i < roll->blank_count; i++) {
        Scalar own = {member_value(roll->family, member, roll->blanks[i].value), roll->blanks[i].size};
        text_printf(&line, ", n%d = %s", i, print_scalar(printer, own));
    }
    print_line(printer, "%s;", line.data);
}

// Parameters cannot be indexed, so this is a binary search written out.
static void emit_search(const Roll *roll, int begin, int end) {
    Printer *printer = roll->printer;
    int middle = (begin + end) / 2;
    if (end - begin == 1) {
        emit_member(roll, begin);
        return;
    }
    print_open(printer, "if (block < %s)",
               print_scalar(printer, (Scalar){roll->firsts[middle], roll->block_size}));
    emit_search(roll, begin, middle);
    print_else(printer, NULL);
    emit_search(roll, middle, end);
    print_close(printer);
}

void emit_family_end(Printer *printer, Diversion *diversion, Expr *first_block, Expr *each) {
    const Family *family = printer->family;
    ExprPool *pool = printer->pool;
    Roll roll = {printer,
                 family,
                 printer->blanks,
                 printer->blank_count,
                 ARENA_NEW(pool->arena, const char *, family->buffer_count),
                 first_blocks(family, first_block, each),
                 4};
    roll.block_size = pool->program->instrs[roll.firsts[family->count]].high > INT32_MAX ? 8 : 4;
    printer->out = diversion->out;
    print_line(printer, "// %d moves share the code below.", family->count);
    print_line(printer, "i%d own_block;", 8 * roll.block_size);
    for (int place = 0; place < family->buffer_count; place++) {
        const Buffer *buffer = &printer->request->buffers[family->members->buffers[place]];
        if (!print_buffer_differs(family, place))
            continue;
        roll.pointers[place] = print_buffer(printer, family->members->buffers[place]);
        print_line(printer, "%s%s *%s;", buffer->written ? "" : "const ",
                   emit_element_type(DTYPES[buffer->dtype].size), roll.pointers[place]);
    }
    for (int i = 0; i < roll.blank_count; i++)
        print_line(printer, "i%d n%d;", 8 * roll.blanks[i].size, i);
    printer->family = NULL;
    emit_search(&roll, 0, family->count);
    text_append(printer->out, diversion->code.data, diversion->code.size);
}
