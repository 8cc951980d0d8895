#include "jit/emit/shuffle.h"

#include "jit/emit/phase.h"
#include "protocol/base/integers.h"

#include <inttypes.h>

#define FORMAT(printer, ...) arena_printf((printer)->pool->arena, __VA_ARGS__)

static const char *pad_bits(Printer *printer, const Nest *nest) {
    return print_bits(printer, nest->values.pad_bits, nest->operands[DST].size > 4 ? 8 : 4);
}

static const char *origin_text(Printer *printer, const Strip *strip) {
    const char *buffer = print_buffer(printer, strip->view->buffer);
    return expr_is(strip->start, 0)
               ? buffer
               : FORMAT(printer, "(%s + %s)", buffer, print_operand(printer, strip->start));
}

static const char *strip_text(Printer *printer, const Strip *strip) {
    if (strip->begin == NO_COLUMN)
        return FORMAT(printer, "Strip{0, 0, %d, 1}", NO_COLUMN);
    if (!strip->view)
        return FORMAT(printer, "Strip{%s, FILL_PITCH, %d, %d}", pad_bits(printer, strip->nest), strip->begin,
                      strip->width);
    const char *origin = origin_text(printer, strip);
    return FORMAT(printer, "Strip{(u64)%s, (i32)%s, %d, %d}", origin, print_operand(printer, strip->pitch),
                  strip->begin, strip->width);
}

static void emit_list(Printer *printer, const Strips *side, int section) {
    print_open(printer, "if (thread_index() == 0)");
    for (int i = 0; i < side->count; i++)
        print_line(printer, "strips[%d] = %s;", i,
                   strip_text(printer, &side->strips[section * side->count + i]));
    print_close(printer);
}

// Parameters cannot be indexed, so several strips are listed in shared memory. Blocks take the sections in
// turn, so that those of the same rows run together.
static void emit_sides(Printer *printer, const ShufflePlan *plan, const char *block) {
    const Shuffle *shuffle = plan->shuffle;
    if (shuffle_has_table(shuffle)) {
        print_line(printer, "const Strip in = %s;", strip_text(printer, shuffle->in.strips));
        print_line(printer, "const Strip out = %s;", strip_text(printer, shuffle->out.strips));
        return;
    }
    bool joins = shuffle->kind == SHUFFLE_JOIN;
    const Strips *own = joins ? &shuffle->in : &shuffle->out, *wide = joins ? &shuffle->out : &shuffle->in;
    const char *own_name = joins ? "in" : "out", *wide_name = joins ? "out" : "in";
    print_line(printer, "Strip *const strips = (Strip *)(shared + %d);", plan->tile_bytes);
    print_line(printer, "Strip %s = %s;", wide_name, strip_text(printer, wide->strips));
    if (shuffle->sections == 1)
        emit_list(printer, own, 0);
    for (int section = 0; section < shuffle->sections && shuffle->sections > 1; section++) {
        print_open(printer, "if ((%s) %% %d == %d)", block, shuffle->sections, section);
        if (section > 0)
            print_line(printer, "%s = %s;", wide_name, strip_text(printer, &wide->strips[section]));
        emit_list(printer, own, section);
        print_close(printer);
    }
    print_line(printer, "barrier();");
    print_line(printer, "const Strips<%d> %s = {strips};", own->count, own_name);
}

static void emit_shape(Printer *printer, const ShufflePlan *plan) {
    static const char *const KINDS[] = {"JOIN", "SPLIT", "GATHER", "SCATTER"};
    const Shuffle *shuffle = plan->shuffle;
    bool fills = false;
    for (int i = 0; i < shuffle->in.count * shuffle->sections; i++)
        fills |= shuffle->in.strips[i].width && !shuffle->in.strips[i].view;
    print_line(
        printer,
        "using Shape = ShuffleShape<%s, %s, %s, %s, %d, %d, /* rows */ %d, %d, %d, /* vectors */ %d, %d, "
        "%d, %d>;",
        KINDS[shuffle->kind], fills ? "true" : "false", emit_element_type(shuffle->copy->operands[SRC].size),
        emit_element_type(shuffle->copy->operands[DST].size), shuffle->in.width, shuffle->out.width,
        plan->group_rows, plan->groups, plan->turns, plan->threads, plan->width, plan->piece, plan->gaps);
}

static void emit_convert(Printer *printer, const ShufflePlan *plan) {
    const Nest *nest = plan->shuffle->copy;
    const char *value = "x";
    if (nest->values.converts)
        value = FORMAT(printer, "convert%d(x%s)", nest->move,
                       emit_uniform_argument(printer, &nest->values, plan->width));
    print_line(printer, "const auto convert = [&](Vec<%s, %d> x) { return %s; };",
               emit_element_type(nest->operands[SRC].size), plan->width, value);
}

static void emit_pick(Printer *printer, Access pick, bool has_wide_index) {
    print_open(printer, "const auto pick = [&](%s i0) -> %s", has_wide_index ? "i64" : "i32",
               print_type(pick.offset));
    print_expect(printer, pick.valid);
    print_expect(printer, pick.offset);
    const char *valid = print_operand(printer, pick.valid), *offset = print_expr(printer, pick.offset);
    print_line(printer, "return %s ? %s : -1;", valid, offset);
    printer->depth--;
    print_line(printer, "};");
}

static void emit_stitch(Printer *printer, const ShufflePlan *plan, const char *block) {
    const Shuffle *shuffle = plan->shuffle;
    const View *source = shuffle->in.strips->view;
    emit_convert(printer, plan);
    emit_pick(printer, shuffle->pick, expr_is_wide(expr_axis(printer->pool, 0, shuffle->rows)));
    int columns = shuffle->out.width;
    // The last tile reaches past the end, by less than a row and a tile.
    int64_t most = max64(saturating_product(shuffle->rows->high, columns),
                         expr_from_value(printer->pool, source->extent)->high);
    bool is_wide = most > INT32_MAX / 2;
    const char *divider = FORMAT(printer, "0x%" PRIx64 "ull, 0x%" PRIx32 "u, %d",
                                 (uint64_t)program_evaluate(INSTR_MAGIC64, columns, 0),
                                 (uint32_t)program_evaluate(INSTR_MAGIC32, columns, 0),
                                 (int)program_evaluate(INSTR_SHIFT, columns, 0));
    const char *extent = print_expr(printer, expr_from_value(printer->pool, source->extent));
    const char *out = origin_text(printer, shuffle->out.strips), *rows = print_expr(printer, shuffle->rows);
    print_line(printer, "stitch_rows<%s, %d, %d, %d, %d, %s>(%s, %s, %s, %s, %s, %s, pick, convert);",
               is_wide ? "i64" : "i32", shuffle->out.width, plan->width, plan->groups, plan->threads, divider,
               print_buffer(printer, source->buffer), extent, out, rows, block,
               pad_bits(printer, shuffle->copy));
}

static void emit_long_rows(Printer *printer, const ShufflePlan *plan, const char *block) {
    const Shuffle *shuffle = plan->shuffle;
    emit_convert(printer, plan);
    emit_pick(printer, shuffle->pick, false);
    Text sides = {.arena = printer->pool->arena};
    for (int i = 0; i < 2; i++) {
        const Strip *strip = i ? shuffle->out.strips : shuffle->in.strips;
        const char *origin = origin_text(printer, strip);
        text_printf(&sides, "%s, %s, ", origin, print_expr(printer, strip->pitch));
    }
    const char *rows = print_expr(printer, shuffle->rows), *blocks = print_expr(printer, plan->blocks);
    print_line(printer, "shuffle_long_rows<Shape>(shared, %s%s, %s, %s, %s, pick, convert);", sides.data,
               rows, block, blocks, pad_bits(printer, shuffle->copy));
}

Part shuffle_part(const Shuffle *shuffle) {
    if (shuffle->kind == SHUFFLE_STITCH)
        return PART_STITCH;
    return shuffle->is_long ? PART_LONG_ROWS : PART_SHUFFLE;
}

void emit_shuffle(Printer *printer, const ShufflePlan *plan, const char *block) {
    const Shuffle *shuffle = plan->shuffle;
    print_line(printer, "// %s", shuffle_text(plan));
    if (shuffle->kind == SHUFFLE_STITCH) {
        emit_stitch(printer, plan, block);
        return;
    }
    emit_shape(printer, plan);
    if (shuffle->is_long) {
        emit_long_rows(printer, plan, block);
        return;
    }
    emit_sides(printer, plan, block);
    emit_convert(printer, plan);
    const char *rows = print_expr(printer, shuffle->rows);
    const char *blocks = print_expr(printer, expr_div_by(printer->pool, plan->blocks, shuffle->sections));
    if (shuffle->sections > 1)
        block = FORMAT(printer, "(%s) / %d", block, shuffle->sections);
    if (!shuffle_has_table(shuffle)) {
        print_line(printer, "shuffle_strips<Shape>(shared, in, out, %s, %s, %s, convert);", rows, block,
                   blocks);
        return;
    }
    emit_pick(printer, shuffle->pick, false);
    print_line(printer, "shuffle_by_table<Shape>(shared, in, out, %s, %s, %s, %s, pick, convert);", rows,
               block, blocks, pad_bits(printer, shuffle->copy));
}
