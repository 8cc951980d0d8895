// Launch descriptions: their text, reading them back, and binding them.
#include "protocol/launch/launch.h"
#include "protocol/program/program.h"
#include "tests/protocol/helpers.h"
#include "tests/reference/random.h"

#include <string.h>

typedef struct {
    Checked checked;
    Scalar scalars[3];
    Launch launch;
    const char *text;
} Described;

// A launch such as a generator would make: a grid from a size, and scalars that need padding between them.
static void make_launch(void *context) {
    Described *described = context;
    const Request *request = &described->checked.request;
    Program *program = request->program;
    Value bytes = request->buffers[0].bytes;
    value_times(program, bytes, 12345); // nothing uses this
    described->scalars[0] = (Scalar){program_op(program, INSTR_MAGIC32, bytes, 0), 4};
    described->scalars[1] = (Scalar){program_op(program, INSTR_MAGIC64, bytes, 0), 8};
    described->scalars[2] = (Scalar){request->moves[0].value_bits, 4};
    Value grid = value_div(program, bytes, program_const(program, 2));
    described->launch =
        (Launch){"entry", program, request->buffer_count, 3, request->buffers, described->scalars, 256, grid};
}

static void describe(Described *described, json_t *request) {
    Checked *checked = &described->checked;
    if (!compile_request(checked, request) ||
        !arena_run(&checked->arena, make_launch, described, &checked->error) ||
        !launch_to_json(&checked->arena, &described->launch, &described->text, &checked->error))
        cr_assert_fail("%s", checked->error.message);
    json_decref(request);
}

// Reads a description and binds it. Gives the binding, or "PATH: MESSAGE".
static const char *bind_text(Arena *arena, const char *text, const json_t *values) {
    static char message[sizeof(Error) + 8];
    json_t *json = json_loads(text, 0, NULL);
    Launch launch;
    Error error;
    const char *binding;
    bool ok = launch_from_json(arena, json, &launch, &error);
    json_decref(json);
    if (ok && launch_bind(arena, &launch, values, &binding, &error))
        return binding;
    snprintf(message, sizeof message, "%s: %s", error.path, error.message);
    return message;
}

#define BINDING                                                                           \
    "\"grid\":3,\"buffer_bytes\":[6],\"scalars\":[1431655766,6148914691236517206,48640]," \
    "\"scalars_hex\":\"5655555500000000565555555555555500be0000\""

Test(launch, without_variables_it_is_plain_numbers) {
    Described described;
    describe(&described, load("{'dst': {'dtype': 'f16', 'shape': [3]}, 'value': -1.5}"));
    cr_expect_str_eq(described.text,
                     "{\"version\":1,\"entry\":\"entry\",\"block\":256,\"argument_bytes\":28,\"arguments\":["
                     "{\"name\":\"dst\",\"kind\":\"buffer\",\"dtype\":\"f16\",\"offset\":0,\"size\":8,"
                     "\"read\":false,\"written\":true,\"table\":false},"
                     "{\"name\":\"scalar0\",\"kind\":\"scalar\",\"dtype\":\"u32\",\"offset\":8,\"size\":4},"
                     "{\"name\":\"scalar1\",\"kind\":\"scalar\",\"dtype\":\"i64\",\"offset\":16,\"size\":8},"
                     "{\"name\":\"scalar2\",\"kind\":\"scalar\",\"dtype\":\"u32\",\"offset\":24,\"size\":4}],"
                     "\"variables\":[]," BINDING "}");
    cr_expect_str_eq(bind_text(&described.checked.arena, described.text, NULL), "{" BINDING "}");
    arena_free(&described.checked.arena);
}

static const char WITH_VARIABLES[] = "{'vars': {'T': {'max': 99}, 'V': {'type': 'float'}}, 'value': 'V', "
                                     "'dst': {'dtype': 'f16', 'shape': ['T'], "
                                     "'chain': [{'op': 'vectorize', 'dim': 0, 'size': 3}]}}";

Test(launch, binding_checks_the_values) {
    static const char *const CASES[][2] = {
        {"{'T': 3, 'V': -1.5}", "{" BINDING "}"},
        {"{'V': '-1.5', 'T': 3.0}", "{" BINDING "}"},
        {"{'T': 4, 'V': 0}", "dst.chain[0].size: 3 does not divide dimension 0 of length 4"},
        {"{'T': 102, 'V': 'nan'}", "vars.T: T is 102, which is above its max of 99"},
        {"{'T': 3.5, 'V': 0}", "vars.T: T is an integer variable, but was given the float 3.5"},
        {"{'T': 3}", "vars.V: no value was given for the variable V"},
        {"{'t': 3}", "vars.t: the request has no variable \"t\"; did you mean \"T\"?"},
        {"{'T': true}", "values.T: expected a number, or a string that spells one"},
        {"[3]", "values: expected an object, but found a list"},
    };
    Described described;
    describe(&described, load(WITH_VARIABLES));
    cr_expect_null(strstr(described.text, "24690"));
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        json_t *values = load(CASES[i][0]);
        cr_expect_str_eq(bind_text(&described.checked.arena, described.text, values), CASES[i][1]);
        json_decref(values);
    }
    arena_free(&described.checked.arena);
}

Test(launch, records_and_parts_are_described_and_bound) {
    Described described;
    describe(&described, load("{'vars': {'L': {'max': 9}}, 'formula': 'y = k[0, 0] + s[0]', 'views': {"
                              "'k': {'dtype': 'int4', 'shape': [7], 'offset': '2 * L', 'parts': 'L'},"
                              "'s': {'dtype': 'f16', 'shape': [], 'parts': 'L', 'buffer': 'k'},"
                              "'y': {'dtype': 'f32', 'shape': []}}}"));
    cr_expect(strstr(described.text,
                     "\"dtype\":\"f16\",\"offset\":0,\"size\":8,\"read\":true,\"written\":false,"
                     "\"table\":false,\"record\":true,\"parts\":true}"),
              "%s", described.text);
    json_t *values = load("{'L': 3}");
    const char *binding = bind_text(&described.checked.arena, described.text, values);
    cr_expect(strstr(binding, "\"buffer_bytes\":[24,4],\"part_bytes\":[7,null],"), "%s", binding);
    json_decref(values);
    arena_free(&described.checked.arena);
}

Test(launch, a_damaged_or_newer_description_is_refused) {
    static const char *const EDITS[][3] = {
        {"\"version\":1", "\"version\":2", "launch: has version 2"},
        {"[\"var\",0]", "[\"var\",2]", "launch.program.steps["},
        {"[\"var\",0]", "[\"add\",0,90]", "launch.program.steps["},
        {"[\"var\",0]", "[\"jump\",0]", "launch.program.steps["},
        {"\"holds\":", "\"holds\":99", "launch.program.guards[0].holds"},
        {"\"offset\":16", "\"offset\":12", "launch.arguments[2].offset"},
        {"\"size\":4", "\"size\":6", "launch.arguments[1]"},
        {"\"block\":256", "\"block\":0", "launch.block"},
        {"\"scalars\":[", "\"scalars\":[0,", "launch.arguments"},
        {"\"block\"", "\"novelty\":1,\"block\"", "vars.T: no value"},
    };
    Described described;
    describe(&described, load(WITH_VARIABLES));
    for (size_t i = 0; i < sizeof EDITS / sizeof *EDITS; i++) {
        char text[4096];
        const char *at = strstr(described.text, EDITS[i][0]);
        cr_assert_not_null(at);
        snprintf(text, sizeof text, "%.*s%s%s", (int)(at - described.text), described.text, EDITS[i][1],
                 at + strlen(EDITS[i][0]));
        const char *got = bind_text(&described.checked.arena, text, NULL);
        cr_expect(strncmp(got, EDITS[i][2], strlen(EDITS[i][2])) == 0, "%s: %s", EDITS[i][1], got);
    }
    arena_free(&described.checked.arena);
}

Test(launch, a_description_binds_as_its_original_does) {
    for (uint64_t seed = 0; seed < 1000; seed++) {
        RandomRequest random = random_request(seed, 100000);
        Described described;
        describe(&described, random.request);
        Arena *arena = &described.checked.arena;
        const char *wanted = "";
        launch_bind(arena, &described.launch, random.values, &wanted, &described.checked.error);
        if (strcmp(bind_text(arena, described.text, random.values), wanted) != 0)
            cr_assert_fail("seed %d: %s", (int)seed, described.text);
        arena_free(arena);
        json_decref(random.values);
    }
}
