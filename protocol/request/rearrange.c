// `rearrange` takes a pattern in einops notation, such as "b c (h p) -> b h (p c)". Each side is a list of
// groups, one for each dimension, and each group a list of axes. The transform becomes primitive ones: split
// the left groups into their axes, insert the axes that are new, permute, and merge the right groups.
#include "protocol/base/spelling.h"
#include "protocol/program/program.h"
#include "protocol/program/run.h"
#include "protocol/request/chain.h"

#include <string.h>

enum { UNKNOWN = -1 };

typedef struct {
    const char *name; // NULL for a number, such as the 2 in "h w -> h w 2"
    Value length;     // or UNKNOWN
    bool on[2];       // which sides have it
} Axis;

// Unit axes, "1" and "()", are left out: a group of no axes is a dimension of length 1.
typedef struct {
    int axis_count, group_count;
    int axes[MAX_RANK];       // indices into Pattern.axes
    int group_ends[MAX_RANK]; // how many axes there are up to the end of each group
    bool has_ellipsis;
} Side;

typedef struct {
    Chain *chain;
    const Field *field;
    const char *text, *at;
    int ellipsis_rank; // how many dimensions "..." stands for
    Axis axes[2 * MAX_RANK];
    int axis_count;
    Side sides[2];
} Pattern;

static _Noreturn void fail_here(const Pattern *pattern, const char *problem) {
    field_fail(pattern->field, "%s, at character %td of \"%s\"", problem, pattern->at - pattern->text + 1,
               spelling_show(pattern->text).text);
}

static int find_axis(const Pattern *pattern, const char *name) {
    for (int i = 0; name && i < pattern->axis_count; i++)
        if (pattern->axes[i].name && strcmp(pattern->axes[i].name, name) == 0)
            return i;
    return UNKNOWN;
}

static void add_axis(Pattern *pattern, int which, const char *name, Value length) {
    Side *side = &pattern->sides[which];
    if (side->axis_count == MAX_RANK)
        fail_here(pattern, "a side is past the limit of 64 dimensions");
    int axis = find_axis(pattern, name);
    if (axis == UNKNOWN) {
        axis = pattern->axis_count++;
        pattern->axes[axis] = (Axis){name, .length = length};
    }
    if (pattern->axes[axis].on[which])
        field_fail(pattern->field, "the axis \"%s\" appears twice on one side", spelling_show(name).text);
    pattern->axes[axis].on[which] = true;
    side->axes[side->axis_count++] = axis;
}

static void end_group(Pattern *pattern, Side *side) {
    if (side->group_count == MAX_RANK)
        fail_here(pattern, "a side is past the limit of 64 dimensions");
    side->group_ends[side->group_count++] = side->axis_count;
}

static void read_ellipsis(Pattern *pattern, int which, bool in_group) {
    Side *side = &pattern->sides[which];
    if (side->has_ellipsis)
        fail_here(pattern, "a side may have only one \"...\"");
    if (which == 0 && in_group)
        fail_here(pattern, "\"...\" cannot be in parentheses on the left");
    side->has_ellipsis = true;
    for (int i = 0; i < pattern->ellipsis_rank; i++) {
        add_axis(pattern, which, arena_printf(pattern->field->reader->arena, "...%d", i), UNKNOWN);
        if (!in_group)
            end_group(pattern, side);
    }
}

// As in Python, a name may hold letters beyond ASCII.
static size_t word_length(const char *text) {
    size_t length = 0;
    while ((unsigned char)text[length] >= 0x80 || spelling_is_word_character(text[length]))
        length++;
    return length;
}

static void read_word(Pattern *pattern, int which, size_t size) {
    if (*pattern->at < '0' || *pattern->at > '9') {
        add_axis(pattern, which, arena_printf(pattern->field->reader->arena, "%.*s", (int)size, pattern->at),
                 UNKNOWN);
        return;
    }
    int64_t length = 0;
    for (size_t i = 0; i < size; i++) {
        if (pattern->at[i] < '0' || pattern->at[i] > '9')
            fail_here(pattern, "the name of an axis cannot start with a digit");
        length = program_evaluate(INSTR_ADD, program_evaluate(INSTR_MUL, length, 10), pattern->at[i] - '0');
    }
    if (length == 0 || length > MAX_VIEW_SIZE)
        fail_here(pattern, "a length in a pattern must be from 1 to the limit of 2^62");
    if (length > 1 && which == 0)
        fail_here(pattern, "the only number allowed on the left is 1; name this axis and give it in lengths");
    if (length > 1)
        add_axis(pattern, which, NULL, program_const(pattern->chain->program, length));
}

static void read_side(Pattern *pattern, int which, const char *end) {
    Side *side = &pattern->sides[which];
    bool in_group = false;
    for (size_t size; (pattern->at += strspn(pattern->at, " \t\r\n")) < end; pattern->at += size) {
        size = word_length(pattern->at);
        if (size > 0) {
            read_word(pattern, which, size);
        } else if (strncmp(pattern->at, "...", 3) == 0) {
            read_ellipsis(pattern, which, in_group);
            size = 3;
            continue;
        } else if (*pattern->at == (in_group ? ')' : '(')) {
            in_group = !in_group;
            size = 1;
        } else {
            fail_here(pattern, *pattern->at == '('   ? "parentheses cannot nest"
                               : *pattern->at == ')' ? "this parenthesis was never opened"
                                                     : "expected a name, a number, \"...\" or a parenthesis");
        }
        if (!in_group)
            end_group(pattern, side);
    }
    if (in_group)
        fail_here(pattern, "a parenthesis is not closed");
}

static void read_sides(Pattern *pattern) {
    const char *arrow = strstr(pattern->text, "->");
    if (!arrow)
        field_fail(pattern->field, "a pattern needs \"->\" between its two sides, as in \"h w -> w h\"");
    pattern->at = pattern->text;
    pattern->axis_count = 0;
    memset(pattern->sides, 0, sizeof pattern->sides);
    read_side(pattern, 0, arrow);
    pattern->at = arrow + 2;
    read_side(pattern, 1, arrow + strlen(arrow));
}

static void read_pattern(Pattern *pattern) {
    read_sides(pattern); // with "..." as nothing, to count the dimensions that are left for it
    const Side *left = &pattern->sides[0], *right = &pattern->sides[1];
    if (left->has_ellipsis != right->has_ellipsis)
        field_fail(pattern->field, "\"...\" must be on both sides or on neither");
    int rank = pattern->chain->shape.rank;
    if (left->group_count > rank || (left->group_count < rank && !left->has_ellipsis))
        field_fail(pattern->field, "the left side has %s%d dimensions, but the shape here has %d",
                   left->has_ellipsis ? "at least " : "", left->group_count, rank);
    pattern->ellipsis_rank = rank - left->group_count;
    if (pattern->ellipsis_rank > 0)
        read_sides(pattern);
    for (int i = 0; i < pattern->axis_count; i++)
        if (!pattern->axes[i].on[1])
            field_fail(pattern->field, "the axis \"%s\" is only on the left, but nothing is reduced here",
                       spelling_show(pattern->axes[i].name).text);
}

static void echo_pattern(const Pattern *pattern) {
    Text text = {.arena = pattern->field->reader->arena};
    const char *blanks = " \t\r\n";
    for (const char *at = pattern->text; *(at += strspn(at, blanks)); at += strcspn(at, blanks))
        text_printf(&text, "%s%.*s", text.size ? " " : "", (int)strcspn(at, blanks), at);
    field_echo_name(pattern->field, text.data);
}

static void read_lengths(Pattern *pattern, const Field *field) {
    const char *names[2 * MAX_RANK + 1] = {0};
    int count = 0;
    for (int i = 0; i < pattern->axis_count; i++)
        if (pattern->axes[i].name && pattern->axes[i].name[0] != '.')
            names[count++] = pattern->axes[i].name;
    field_object(field, names);
    if (json_object_size(field->json) == 0)
        return;
    field_echo(field, "{");
    for (int i = 0; i < count; i++) {
        Field length = field_member(field, names[i]);
        if (!length.json)
            continue;
        Axis *axis = &pattern->axes[find_axis(pattern, names[i])];
        axis->length = field_read_value(&length, FIELD_REQUIRED);
        chain_require_length(&length, axis->length);
    }
    field_echo_end(field, "}");
}

static int group_start(const Side *side, int group) {
    return group ? side->group_ends[group - 1] : 0;
}

static void split_group(const Pattern *pattern, const Field *lengths_field, int group, int dim) {
    const Side *left = &pattern->sides[0];
    Chain *chain = pattern->chain;
    int start = group_start(left, group), count = left->group_ends[group] - start, inferred = UNKNOWN;
    Value lengths[MAX_RANK], whole = chain->shape.lengths[dim];
    for (int i = 0; i < count; i++) {
        const Axis *axis = &pattern->axes[left->axes[start + i]];
        lengths[i] = axis->length;
        if (axis->length == UNKNOWN && inferred != UNKNOWN)
            field_fail(lengths_field,
                       "give the length of \"%s\" or of \"%s\": only one in a group can be inferred",
                       spelling_show(pattern->axes[left->axes[start + inferred]].name).text,
                       spelling_show(axis->name).text);
        inferred = axis->length == UNKNOWN ? i : inferred;
    }
    if (count == 0)
        field_require(pattern->field, value_eq(chain->program, whole, program_const(chain->program, 1)),
                      &whole, "dimension %d has length {}, but the pattern gives it length 1", group);
    if (count != 1 || (inferred == UNKNOWN && lengths[0] != whole))
        chain_unmerge(chain, lengths_field, dim, lengths, count, inferred);
}

// Leaves one dimension for each axis of the left side. Unit dimensions go first, so that the rank is never
// higher on the way than at either end; splitting from the back keeps the user's numbering in errors.
static void split_left(const Pattern *pattern, const Field *lengths_field) {
    const Side *left = &pattern->sides[0];
    int dim = left->group_count;
    for (int group = left->group_count - 1; group >= 0; group--)
        if (left->group_ends[group] == group_start(left, group)) {
            split_group(pattern, lengths_field, group, group);
            dim--;
        }
    for (int group = left->group_count - 1; group >= 0; group--)
        if (left->group_ends[group] > group_start(left, group))
            split_group(pattern, lengths_field, group, --dim);
}

// Leaves one dimension for each axis of the right side. Axes are numbered in the left side's order.
static void reorder(const Pattern *pattern, const Field *lengths_field) {
    const Side *right = &pattern->sides[1];
    int order[MAX_RANK] = {0}, count = 0;
    bool moves = false;
    for (int i = 0; i < right->axis_count; i++)
        if (pattern->axes[right->axes[i]].on[0]) {
            moves |= right->axes[i] != count;
            order[count++] = right->axes[i];
        }
    if (moves)
        chain_permute(pattern->chain, order);
    for (int i = 0; i < right->axis_count; i++) {
        const Axis *axis = &pattern->axes[right->axes[i]];
        if (!axis->on[0] && axis->length == UNKNOWN)
            field_fail(lengths_field, "the axis \"%s\" is new on the right, so its length must be given",
                       spelling_show(axis->name).text);
        if (!axis->on[0])
            chain_insert(pattern->chain, i, axis->length);
    }
}

static void merge_right(const Pattern *pattern) {
    const Side *right = &pattern->sides[1];
    for (int group = right->group_count - 1; group >= 0; group--) {
        int start = group_start(right, group), count = right->group_ends[group] - start, dims[MAX_RANK];
        for (int i = 0; i < count; i++)
            dims[i] = start + i;
        if (count > 1)
            chain_merge(pattern->chain, dims, count);
    }
    for (int group = 0; group < right->group_count; group++)
        if (right->group_ends[group] == group_start(right, group))
            chain_insert(pattern->chain, group, program_const(pattern->chain->program, 1));
}

void chain_read_rearrange(Chain *chain) {
    Field field = field_member(chain->step, "pattern"), lengths = field_member(chain->step, "lengths");
    Pattern pattern = {chain, &field, .text = field_string(&field)};
    read_pattern(&pattern);
    if (field.reader->echo)
        echo_pattern(&pattern);
    if (lengths.json)
        read_lengths(&pattern, &lengths);
    split_left(&pattern, &lengths);
    reorder(&pattern, &lengths);
    merge_right(&pattern);
}
