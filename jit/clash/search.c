// Every element that a suspect writes goes into a hash table, and then every element that one reads is looked
// up. The views of a record differ in width, so an element is looked up in each width that is written.
#include "jit/clash/search.h"

#include "protocol/base/integers.h"
#include "protocol/base/spelling.h"
#include "protocol/request/compute.h"
#include "protocol/request/locate.h"

#include <inttypes.h>

enum {
    EXACT_INDICES = 1 << 20,
    GLANCE_INDICES = 1 << 16, // with too many, the first few may still show a clash
    // These bound the memory and the time that many stores, or long subscripts, can take.
    MOST_WRITES = 1 << 22,
    MOST_STEPS = 1 << 28,
};

typedef struct {
    int64_t part, offset;
} Place;

// An element that was written: by which use, and at which of its points, in row-major order.
typedef struct {
    Place place;
    int32_t point;
    int32_t writer; // plus one; 0 in a free slot
} Write;

// How to find an operand's element.
typedef struct {
    const Graph *graph;
    const Operand *operand;
    bool is_fixed;
    int node_count;
    const Node **nodes; // that its subscripts need, in order
    View parts;         // its view, but for giving the number of the part in place of an offset
} Locator;

typedef struct {
    Arena *arena;
    const Request *request;
    const Use *uses;
    int64_t *results;              // of the program's constants, which are all that a suspect needs
    Bits *values;                  // by node
    Locator **locators[MAX_MOVES]; // by operand, as they are needed
    unsigned widths[MAX_BUFFERS];  // the numbers of bits in which suspects write it, or'ed
    Value zero, one;
    Write *writes; // a hash table
    size_t capacity;
} Search;

static StoreSet searched_users(const Request *request, const Use *use) {
    return use->flow.users &
           ~(request->assume_disjoint ? stores_assumed_disjoint(use->move->graph, use->flows) : 0);
}

bool can_search(const Request *request, const Use *use) {
    const Graph *graph = use->move->graph;
    for (int k = 0; k < graph->axis_count; k++)
        if (use->move->is_formula && use->axes & bit(k) &&
            !program_is_const(request->program, graph->axes[k].length, NULL))
            return false;
    return use->operand >= 0 && operand_is_fixed(graph, use->flows, use->operand) &&
           searched_users(request, use);
}

static void list_nodes(Arena *arena, Locator *locator, int rank) {
    const Graph *graph = locator->graph;
    bool *is_needed = ARENA_NEW(arena, bool, graph->node_count);
    for (int dim = 0; dim < rank; dim++)
        is_needed[locator->operand->subscripts[dim]->id] = true;
    for (int id = graph->node_count - 1; id >= 0; id--) {
        const Node *const inputs[] = {graph->nodes[id]->a, graph->nodes[id]->b, graph->nodes[id]->c};
        for (int i = 0; i < 3 && inputs[i]; i++)
            is_needed[inputs[i]->id] |= is_needed[id];
    }
    for (int id = 0; id < graph->node_count; id++)
        if (is_needed[id])
            *ARENA_PUSH(arena, locator->nodes, locator->node_count) = graph->nodes[id];
}

// For any operand of the use's move.
static const Locator *locator_of(Search *search, const Use *use, int operand) {
    const Graph *graph = use->move->graph;
    Locator ***of_move = &search->locators[use->move - search->request->moves];
    if (!*of_move)
        *of_move = ARENA_NEW(search->arena, Locator *, graph->operand_count);
    if ((*of_move)[operand])
        return (*of_move)[operand];
    Locator *locator = (*of_move)[operand] = ARENA_NEW(search->arena, Locator, 1);
    *locator = (Locator){graph, &graph->operands[operand], operand_is_fixed(graph, use->flows, operand),
                         .parts = *operand_view(graph, operand)};
    list_nodes(search->arena, locator, locator->parts.shape.rank);
    Value *strides = ARENA_NEW(search->arena, Value, locator->parts.memory.rank);
    for (int dim = 0; dim < locator->parts.memory.rank; dim++)
        strides[dim] = dim == 0 ? search->one : search->zero;
    locator->parts.strides = strides;
    locator->parts.offset = search->zero;
    return locator;
}

static Bits value_of(const Search *search, const Node *node) {
    return node ? search->values[node->id] : 0;
}

// False where the operand is invalid.
static bool locate(const Search *search, const Locator *locator, const int64_t *point, Place *place) {
    for (int i = 0; i < locator->node_count; i++) {
        const Node *node = locator->nodes[i];
        if (node->op == NODE_AXIS || node->op == NODE_CONST)
            search->values[node->id] = (uint64_t)(node->op == NODE_AXIS ? point[node->number] : node->number);
        else
            search->values[node->id] = node_compute(node, value_of(search, node->a),
                                                    value_of(search, node->b), value_of(search, node->c));
    }
    const View *view = &locator->graph->views[locator->operand->view].view;
    int64_t index[MAX_RANK];
    for (int dim = 0; dim < view->shape.rank; dim++)
        index[dim] = (int64_t)value_of(search, locator->operand->subscripts[dim]);
    place->part = 0;
    if (view->has_parts)
        view_locate(search->request, &locator->parts, search->results, NULL, index, &place->part);
    return view_locate(search->request, view, search->results, NULL, index, &place->offset);
}

// 1 along an axis that the use lacks. A copy's axes are as long as its destination, which may have variables
// where this view has none.
static int64_t length_of(const Search *search, const Use *use, int axis) {
    if (!use->move->is_formula)
        return search->results[use->region.view->shape.lengths[axis]];
    return use->axes & bit(axis) ? search->results[use->move->graph->axes[axis].length] : 1;
}

static int64_t point_count(const Search *search, const Use *use) {
    int64_t count = 1;
    for (int k = 0; k < use->move->graph->axis_count; k++)
        count = saturating_product(count, length_of(search, use, k));
    return count;
}

static const char *describe(const Search *search, const Use *use, int64_t point) {
    const Graph *graph = use->move->graph;
    const char *list = "";
    for (int k = graph->axis_count - 1; k >= 0; k--) {
        int64_t length = length_of(search, use, k);
        if (use->axes & bit(k))
            list = arena_printf(search->arena, "%s%s%" PRId64 "%s%s",
                                use->move->is_formula ? spelling_show(graph->axes[k].name).text : "",
                                use->move->is_formula ? " = " : "", point % length, *list ? ", " : "", list);
        point /= length;
    }
    return arena_printf(search->arena, "%s at [%s]", use->path, list);
}

static _Noreturn void report(const Search *search, const Write *earlier, const Use *use, int64_t point) {
    const Use *writer = &search->uses[earlier->writer - 1];
    const View *view = writer->region.view;
    const Buffer *buffer = &search->request->buffers[view->buffer];
    const char *type = view->dtype == use->region.view->dtype ? "" : DTYPES[view->dtype].name;
    const char *part =
        view->has_parts ? arena_printf(search->arena, "part %" PRId64 " of ", earlier->place.part) : "";
    arena_fail(search->arena, ERROR_INVALID_REQUEST, (use->store ? use : writer)->path,
               "a clash was found: %s%selement %" PRId64
               " of %sthe buffer \"%.64s\" is written by %s and %s %s%s",
               type, *type ? " " : "", earlier->place.offset, part, buffer->name,
               describe(search, writer, earlier->point), use_verb(search->arena, use, "again"),
               describe(search, use, point), clash_advice(search->arena, writer, use));
}

static Write *find(const Search *search, int buffer, int bits, Place place) {
    const uint64_t golden = 0x9E3779B97F4A7C15;
    uint64_t hash = ((uint64_t)place.offset ^ (uint64_t)buffer << 56 ^ (uint64_t)bits << 48) * golden;
    hash = (hash ^ hash >> 32 ^ (uint64_t)place.part) * golden;
    for (size_t slot = (hash >> 32) * search->capacity >> 32;;
         slot = slot + 1 == search->capacity ? 0 : slot + 1) {
        Write *write = &search->writes[slot];
        if (!write->writer)
            return write;
        const View *view = search->uses[write->writer - 1].region.view;
        if (write->place.offset == place.offset && write->place.part == place.part &&
            view->buffer == buffer && DTYPES[view->dtype].bits == bits)
            return write;
    }
}

// Whether an operand is valid at the read's point, where that can be told.
static bool may_be_valid(Search *search, const Use *read, int operand, const int64_t *point) {
    const Locator *locator = locator_of(search, read, operand);
    Place place;
    return !locator->is_fixed || locator->operand->axes & ~read->axes ||
           locate(search, locator, point, &place);
}

// A read counts only where a store that uses it is valid, and a copy's scale only where its source is too.
static bool is_needed(Search *search, const Use *read, StoreSet users, const int64_t *point) {
    const Graph *graph = read->move->graph;
    if (!read->move->is_formula && !may_be_valid(search, read, 0, point))
        return false;
    for (int i = 0; i < graph->store_count; i++)
        if (users >> i & 1 &&
            (read->flow.over || may_be_valid(search, read, graph->stores[i].operand, point)))
            return true;
    return false;
}

// An earlier write of some of the element's bits that this use may not meet, or NULL.
static const Write *find_conflict(const Search *search, const Use *use, Place place) {
    int buffer = use->region.view->buffer, own = DTYPES[use->region.view->dtype].bits;
    for (unsigned widths = search->widths[buffer]; widths; widths &= widths - 1) {
        int bits = 1 << __builtin_ctz(widths), pieces = own > bits ? own / bits : 1;
        int64_t first = own < bits ? place.offset / (bits / own) : saturating_product(place.offset, pieces);
        for (int i = 0; i < pieces && first <= MAX_VIEW_SIZE; i++) {
            const Write *write = find(search, buffer, bits, (Place){place.part, first + i});
            if (write->writer && uses_conflict(&search->uses[write->writer - 1], use))
                return write;
        }
    }
    return NULL;
}

static void visit(Search *search, const Use *use, int64_t count) {
    const View *view = use->region.view;
    const Locator *locator = locator_of(search, use, use->operand);
    StoreSet users = searched_users(search->request, use);
    int64_t point[MAX_RANK] = {0};
    for (int32_t flat = 0; flat < count; flat++) {
        Place place;
        if (locate(search, locator, point, &place)) {
            const Write *earlier = find_conflict(search, use, place);
            if (earlier && (use->store || is_needed(search, use, users, point)))
                report(search, earlier, use, flat);
            Write *slot = use->store ? find(search, view->buffer, DTYPES[view->dtype].bits, place) : NULL;
            if (slot && !slot->writer)
                *slot = (Write){place, flat, (int32_t)(use - search->uses) + 1};
        }
        for (int k = use->move->graph->axis_count - 1; k >= 0 && ++point[k] == length_of(search, use, k); k--)
            point[k] = 0;
    }
}

// What it takes to visit up to `most` points of each suspect. A move has as many indices as its largest one.
typedef struct {
    int64_t indices, writes, steps;
} Effort;

static Effort effort_of(Search *search, int count, int64_t most) {
    Effort effort = {0};
    int64_t largest[MAX_MOVES] = {0};
    for (const Use *use = search->uses; use < search->uses + count; use++) {
        if (!use->suspect)
            continue;
        const View *view = use->region.view;
        int64_t points = min64(point_count(search, use), most),
                *of_move = &largest[use->move - search->request->moves];
        unsigned widths = search->widths[view->buffer];
        int lookups = 1 + DTYPES[view->dtype].bits / (widths ? 1 << __builtin_ctz(widths) : 1);
        effort.indices += max64(points - *of_move, 0);
        *of_move = max64(*of_move, points);
        effort.writes += use->store ? points : 0;
        effort.steps += points * (locator_of(search, use, use->operand)->node_count + lookups);
    }
    return effort;
}

static bool is_within(Effort effort, int64_t indices) {
    return effort.indices <= indices && effort.writes <= MOST_WRITES && effort.steps <= MOST_STEPS;
}

bool clash_search(Arena *arena, const Request *request, const Use *uses, int count) {
    Program *program = request->program;
    Search search = {arena, request, uses, .zero = program_const(program, 0),
                     .one = program_const(program, 1)};
    search.results = ARENA_NEW(arena, int64_t, program->instr_count);
    for (Value value = 0; value < program->instr_count; value++)
        program_is_const(program, value, &search.results[value]);
    int64_t most_nodes = 0, most = EXACT_INDICES + 1;
    for (const Use *use = uses; use < uses + count; use++) {
        most_nodes = max64(most_nodes, use->move->graph->node_count);
        if (use->suspect && use->store)
            search.widths[use->region.view->buffer] |= (unsigned)DTYPES[use->region.view->dtype].bits;
    }
    search.values = ARENA_NEW(arena, Bits, most_nodes);
    bool complete = is_within(effort_of(&search, count, most), EXACT_INDICES);
    if (!complete)
        for (most = GLANCE_INDICES; !is_within(effort_of(&search, count, most), GLANCE_INDICES);)
            most /= 2;
    search.capacity = (size_t)effort_of(&search, count, most).writes * 5 / 4 + 1;
    search.writes = ARENA_NEW(arena, Write, search.capacity);
    for (int writes = 1; writes >= 0; writes--)
        for (const Use *use = uses; use < uses + count; use++)
            if (use->suspect && (use->store != NULL) == writes)
                visit(&search, use, min64(point_count(&search, use), most));
    return complete;
}
