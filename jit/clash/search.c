#include "jit/clash/search.h"

#include "protocol/program/run.h"
#include "protocol/request/locate.h"

#include <inttypes.h>

enum { EXACT_INDICES = 1 << 20, GLANCE_INDICES = 1 << 16 };

// An element that was written: by which access, and at which of its indices, in row-major order.
typedef struct {
    int64_t offset;
    int32_t index;
    int32_t writer; // plus one; 0 in a free slot
} Write;

typedef struct {
    Arena *arena;
    const Request *request;
    const Access *accesses;
    int64_t *results; // of the program's constants, which are all that a suspect uses
    Write *writes;    // a hash table
    size_t capacity;
} Search;

bool clash_is_possible(const Access *a, const Access *b) {
    if (a->region.view->buffer != b->region.view->buffer)
        return false;
    if (a->writes != b->writes)
        return true;
    return a->writes && !(a->move->add && b->move->add) && !(a == b && a->move->is_fill);
}

static int64_t index_count(const Search *search, const Access *access) {
    Shape shape = access->region.view->shape;
    int64_t count = 1;
    for (int dim = 0; dim < shape.rank; dim++)
        count = program_evaluate(INSTR_MUL, count, search->results[shape.lengths[dim]]);
    return count;
}

static const char *describe(const Search *search, const Access *access, int64_t flat) {
    const View *view = access->region.view;
    const char *digits = "";
    for (int dim = view->shape.rank - 1; dim >= 0; dim--) {
        int64_t length = search->results[view->shape.lengths[dim]];
        digits = arena_printf(search->arena, "%s%" PRId64 "%s", dim ? ", " : "", flat % length, digits);
        flat /= length;
    }
    return arena_printf(search->arena, "%s at [%s]", view->path, digits);
}

static _Noreturn void report(const Search *search, const Write *earlier, const Access *access,
                             int64_t index) {
    const Access *writer = &search->accesses[earlier->writer - 1];
    const View *blamed = (access->writes ? access : writer)->region.view;
    arena_fail(search->arena, ERROR_INVALID_REQUEST, blamed->path,
               "a clash was found: element %" PRId64 " of the buffer \"%.64s\" is written by %s and %s by %s",
               earlier->offset, search->request->buffers[blamed->buffer].name,
               describe(search, writer, earlier->index), access->writes ? "again" : "read",
               describe(search, access, index));
}

static Write *find(const Search *search, int buffer, int64_t offset) {
    uint64_t hash = ((uint64_t)offset ^ (uint64_t)buffer << 56) * 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15;
    for (size_t slot = (hash >> 32) * search->capacity >> 32;;
         slot = slot + 1 == search->capacity ? 0 : slot + 1) {
        Write *write = &search->writes[slot];
        if (!write->writer ||
            (write->offset == offset && search->accesses[write->writer - 1].region.view->buffer == buffer))
            return write;
    }
}

// Whether `view` is valid at the index, where that can be told.
static bool may_be_valid(const Search *search, const View *view, bool is_fixed, const int64_t *index) {
    int64_t offset;
    return !is_fixed || view_locate(search->request, view, search->results, NULL, index, &offset);
}

static void visit(const Search *search, const Access *access, int64_t count) {
    const View *view = access->region.view;
    const Move *move = access->move;
    // A source is read only where the destination is valid, and a scale only where both are.
    bool ask_dst =
        !access->writes && region_is_fixed(search->request->program, &(Region){.view = &move->dst});
    bool ask_src =
        view == &move->scale && region_is_fixed(search->request->program, &(Region){.view = &move->src});
    int64_t index[MAX_RANK] = {0}, offset;
    for (int32_t flat = 0; flat < count; flat++) {
        if (view_locate(search->request, view, search->results, NULL, index, &offset)) {
            Write *write = find(search, view->buffer, offset);
            if (write->writer && clash_is_possible(&search->accesses[write->writer - 1], access) &&
                may_be_valid(search, &move->dst, ask_dst, index) &&
                may_be_valid(search, &move->src, ask_src, index))
                report(search, write, access, flat);
            if (!write->writer && access->writes)
                *write = (Write){offset, flat, (int32_t)(access - search->accesses) + 1};
        }
        for (int dim = view->shape.rank - 1;
             dim >= 0 && ++index[dim] == search->results[view->shape.lengths[dim]]; dim--)
            index[dim] = 0;
    }
}

bool clash_search(Arena *arena, const Request *request, const Access *accesses, int count) {
    const Program *program = request->program;
    Search search = {arena, request, accesses, .results = ARENA_NEW(arena, int64_t, program->instr_count)};
    for (Value value = 0; value < program->instr_count; value++)
        program_is_const(program, value, &search.results[value]);
    int64_t total = 0, moves = 0;
    bool counted[MAX_MOVES] = {false};
    for (int i = 0; i < count; i++)
        if (accesses[i].suspect && !counted[accesses[i].move - request->moves]) {
            counted[accesses[i].move - request->moves] = true;
            total = program_evaluate(INSTR_ADD, total, index_count(&search, &accesses[i]));
            moves++;
        }
    // With too many indices, the first few may still show a clash.
    bool complete = total <= EXACT_INDICES || moves == 0;
    int64_t most = complete ? total : GLANCE_INDICES / moves;
    search.capacity = (size_t)(complete ? total : GLANCE_INDICES) * 5 / 4 + 1;
    search.writes = ARENA_NEW(arena, Write, search.capacity);
    for (int writes = 1; writes >= 0; writes--)
        for (int i = 0; i < count; i++)
            if (accesses[i].suspect && accesses[i].writes == writes)
                visit(&search, &accesses[i],
                      program_evaluate(INSTR_MIN, index_count(&search, &accesses[i]), most));
    return complete;
}
