// An array of structs with members of mixed types becomes an array for each member, in one launch. The views
// of one buffer may differ in type, and each counts its offset and strides in its own elements.
//
//     cc structs.c $(pkg-config --cflags --libs weft) -o structs && ./structs
#include "common.h"

typedef struct {
    double position[3];
    float mass;
    int32_t id;
    uint16_t cell;
    uint8_t species;
} Particle;

typedef struct {
    const char *name, *dtype;
    size_t offset, size;
    int count;
} Member;

static const Member MEMBERS[] = {
    {"position", "f64", offsetof(Particle, position), sizeof(double), 3},
    {"mass", "f32", offsetof(Particle, mass), sizeof(float), 1},
    {"id", "i32", offsetof(Particle, id), sizeof(int32_t), 1},
    {"cell", "u16", offsetof(Particle, cell), sizeof(uint16_t), 1},
    {"species", "u8", offsetof(Particle, species), sizeof(uint8_t), 1},
};
enum { MEMBER_COUNT = sizeof MEMBERS / sizeof *MEMBERS, PARTICLES = 1001 };

// Each member goes to an array [count][N].
static weft_kernel *compile_split(void) {
    weft_request *request = weft_request_new();
    weft_node *root = weft_request_root(request);
    weft_set_int(weft_child(weft_child(root, "vars"), "N"), "max", 1 << 30);
    weft_set_string(weft_child(root, "axes"), "n", "N");
    for (const Member *member = MEMBERS; member < MEMBERS + MEMBER_COUNT; member++) {
        char name[32], statement[128];
        snprintf(name, sizeof name, "all_%s", member->name);
        weft_node *from = weft_formula_view(root, name, member->dtype);
        weft_node *to = weft_formula_view(root, member->name, member->dtype);
        weft_set_string(from, "buffer", "particles");
        weft_set_int(from, "offset", (int64_t)(member->offset / member->size));
        weft_set_ints(from, "strides", (int64_t[]){1, (int64_t)(sizeof(Particle) / member->size)}, 2);
        weft_append_int(from, "shape", member->count);
        weft_append_string(from, "shape", "N");
        weft_append_int(to, "shape", member->count);
        weft_append_string(to, "shape", "N");
        for (int k = 0; k < member->count; k++) {
            snprintf(statement, sizeof statement, "%s[%d, n] = %s[%d, n]", member->name, k, name, k);
            weft_formula_statement(root, statement);
        }
    }
    return compile_built(request);
}

int main(void) {
    weft_kernel *kernel = compile_split();
    const weft_layout *layout = weft_kernel_layout(kernel);
    weft_buffer buffers[1 + MEMBER_COUNT], arrays[MEMBER_COUNT],
        all = new_array(PARTICLES * sizeof(Particle));
    buffers[weft_buffer_find(layout, "particles")] = all;
    for (int i = 0; i < MEMBER_COUNT; i++) {
        arrays[i] = new_array(PARTICLES * MEMBERS[i].size * (size_t)MEMBERS[i].count);
        buffers[weft_buffer_find(layout, MEMBERS[i].name)] = arrays[i];
    }
    Particle *particles = all.data;
    for (int n = 0; n < PARTICLES; n++)
        particles[n] =
            (Particle){{n, n + 0.25, n + 0.5}, (float)n / 3, -n, (uint16_t)(n * 61), (uint8_t)(n % 7)};

    run(kernel, buffers, (weft_value[]){{PARTICLES}});

    const double *position = arrays[0].data;
    int wrong = 0;
    for (int n = 0; n < PARTICLES; n++) {
        const Particle *p = &particles[n];
        wrong += position[n] != p->position[0] || position[PARTICLES + n] != p->position[1] ||
                 position[2 * PARTICLES + n] != p->position[2] || ((float *)arrays[1].data)[n] != p->mass ||
                 ((int32_t *)arrays[2].data)[n] != p->id || ((uint16_t *)arrays[3].data)[n] != p->cell ||
                 ((uint8_t *)arrays[4].data)[n] != p->species;
    }
    printf("%d of %d particles are wrong\n", wrong, PARTICLES);
    for (int i = 0; i <= MEMBER_COUNT; i++)
        free_array(buffers[i]);
    weft_kernel_free(kernel);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
