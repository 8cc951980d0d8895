#include "jit/search/together.h"

#include "jit/nest/family.h"
#include "protocol/base/integers.h"

#include <string.h>

static const char SEPARATOR[] = "; ";

// The plan whose text `*wanted` begins with. That is then what follows it.
static ShufflePlan find_by_text(Arena *arena, const ShufflePlan *plans, int count, const char **wanted) {
    size_t size = strcspn(*wanted, ";");
    for (int i = 0; i < count; i++) {
        const char *text = shuffle_text(&plans[i]);
        if (strlen(text) == size && memcmp(text, *wanted, size) == 0) {
            *wanted += size + strspn(*wanted + size, SEPARATOR);
            return plans[i];
        }
    }
    refuse_plan(arena);
}

// A shuffle may choose its threads only if it has the kernel to itself.
static int shuffle_threads(int shuffles, int others) {
    return shuffles + others > 1 ? DEFAULT_THREADS : 0;
}

static const char *join_texts(const KernelPlan *kernel, const ShufflePlan *shuffles, const char *moves) {
    Text text = {.arena = kernel->pool->arena};
    for (int i = 0; i < kernel->shuffle_count; i++)
        text_printf(&text, "%s%s", i ? SEPARATOR : "", shuffle_text(&shuffles[i]));
    if (kernel->count)
        text_printf(&text, "%s%s", SEPARATOR, moves);
    return text.data;
}

KernelPlan plan_together(ExprPool *pool, Request *request, Nest **nests, int count,
                         const JitOptions *options) {
    const Chip *chip = chip_for(&options->plan_for);
    int shuffle_count;
    Shuffle *shuffles = shuffles_take(nests, &count, request, shuffle_most_bytes(chip), &shuffle_count);
    families_form(nests, &count, request);
    if (shuffle_count == 0)
        return plan_kernel(pool, request, nests, count, options);

    JitOptions rest = *options;
    ShufflePlan *chosen = ARENA_NEW(pool->arena, ShufflePlan, shuffle_count);
    for (int i = 0; i < shuffle_count; i++) {
        int plan_count;
        ShufflePlan *plans =
            shuffle_plans(&shuffles[i], chip, shuffle_threads(shuffle_count, count), &plan_count);
        chosen[i] = rest.plan ? find_by_text(pool->arena, plans, plan_count, &rest.plan) : plans[0];
    }
    rest.plan = count ? rest.plan : NULL;
    KernelPlan kernel = plan_kernel(pool, request, nests, count, &rest);
    kernel.shuffles = chosen;
    kernel.shuffle_count = shuffle_count;
    kernel.threads = chosen->threads;
    kernel.moves_text = kernel.text;
    kernel.text = join_texts(&kernel, chosen, kernel.moves_text);
    if (options->plan && (kernel.is_plain || strcmp(options->plan, kernel.text) != 0))
        refuse_plan(pool->arena);
    return kernel;
}

const char **plan_together_alternatives(const KernelPlan *best, int most, int *count) {
    if (best->shuffle_count == 0)
        return plan_alternatives(best, most, count);
    Arena *arena = best->pool->arena;
    KernelPlan others = *best;
    others.text = best->moves_text;
    int move_count, counts[MAX_MOVES], threads = shuffle_threads(best->shuffle_count, best->count);
    const char **moves = plan_alternatives(&others, most, &move_count),
               **texts = ARENA_NEW(arena, const char *, most + 1);
    ShufflePlan *ranked[MAX_MOVES], *row = ARENA_NEW(arena, ShufflePlan, best->shuffle_count);
    int longest = move_count;
    for (int i = 0; i < best->shuffle_count; i++) {
        ranked[i] = shuffle_plans(best->shuffles[i].shuffle, best->chip, threads, &counts[i]);
        longest = (int)max64(longest, counts[i]);
    }
    texts[0] = best->text;
    *count = 1;
    for (int k = 0; k < longest && *count < most; k++) {
        for (int i = 0; i < best->shuffle_count; i++)
            row[i] = ranked[i][min64(k, counts[i] - 1)];
        texts[*count] = join_texts(best, row, moves[min64(k, move_count - 1)]);
        *count += strcmp(texts[*count], best->text) != 0;
    }
    return texts;
}
