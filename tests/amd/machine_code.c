#include "tests/amd/machine_code.h"

#include <criterion/criterion.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LEAST_WAVES = 4, LDS_GRANULE = 512 };

typedef struct {
    const Processor *processor;
    const JitKernel *kernel;
    char *metadata, *assembly;
    FILE *flaws;
} Inspection;

static char *output_of(const char *const *command) {
    int output = memfd_create("output", MFD_CLOEXEC), status = 0;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t child;
    cr_assert_eq(posix_spawnp(&child, command[0], &actions, NULL, (char *const *)command, environ), 0,
                 "cannot run %s; install llvm-19", command[0]);
    posix_spawn_file_actions_destroy(&actions);
    cr_assert(waitpid(child, &status, 0) == child && status == 0, "%s failed", command[0]);
    off_t size = lseek(output, 0, SEEK_END);
    char *text = calloc((size_t)size + 1, 1);
    cr_assert(text && pread(output, text, (size_t)size, 0) == size);
    close(output);
    return text;
}

// Moves *text past the next `key`, which must be there, and gives the number after it.
static int next_number(const char **text, const char *key) {
    const char *found = strstr(*text, key);
    cr_assert_not_null(found, "no %s in the metadata", key);
    char *end;
    int number = (int)strtol(found + strlen(key), &end, 10);
    *text = end;
    return number;
}

static int field(const Inspection *in, const char *key) {
    const char *text = in->metadata;
    return next_number(&text, key);
}

static void expect_field(const Inspection *in, const char *key, int wanted) {
    if (field(in, key) != wanted)
        fprintf(in->flaws, "%s %d, not %d\n", key, field(in, key), wanted);
}

static void forbid(const Inspection *in, const char *mnemonic, const char *meaning) {
    if (strstr(in->assembly, mnemonic))
        fprintf(in->flaws, "%s (%s)\n", meaning, mnemonic);
}

static int round_up(int n, int step) {
    return (n + step - 1) / step * step;
}

static void check_resources(const Inspection *in) {
    const Processor *p = in->processor;
    expect_field(in, ".private_segment_fixed_size:", 0);
    expect_field(in, ".sgpr_spill_count:", 0);
    expect_field(in, ".vgpr_spill_count:", 0);
    expect_field(in, ".wavefront_size:", p->wave);
    expect_field(in, ".max_flat_workgroup_size:", in->kernel->launch.block);
    if (strstr(in->metadata, ".workgroup_processor_mode:"))
        expect_field(in, ".workgroup_processor_mode:", 0);

    int registers = field(in, ".vgpr_count:"), lds = field(in, ".group_segment_fixed_size:");
    if (round_up(registers, p->granule) * LEAST_WAVES > p->registers)
        fprintf(in->flaws, "too few waves: %d registers\n", registers);
    int block_waves = round_up(in->kernel->launch.block, p->wave) / p->wave;
    if (lds > 0 && (p->lds_kib << 10) / round_up(lds, LDS_GRANULE) * block_waves < LEAST_WAVES * p->simds)
        fprintf(in->flaws, "too few waves: %d bytes of LDS for %d waves\n", lds, block_waves);
    if (lds > in->kernel->shared_bytes)
        fprintf(in->flaws, "%d bytes of LDS, where the plan has %d\n", lds, in->kernel->shared_bytes);
}

static void check_arguments(const Inspection *in) {
    const Launch *launch = &in->kernel->launch;
    const char *text = in->metadata;
    int count = launch->buffer_count + launch->scalar_count, found = 0;
    for (; strstr(text, ".offset:"); found++) {
        int offset = next_number(&text, ".offset:"), size = next_number(&text, ".size:");
        const char *kind = strstr(text, ".value_kind:") + strlen(".value_kind:");
        if (strncmp(kind + strspn(kind, " "), "hidden_", strlen("hidden_")) == 0)
            break; // the runtime fills these in, after ours
        if (found < count &&
            (offset != launch_argument_offset(launch, found) ||
             size != (found < launch->buffer_count ? 8 : launch->scalars[found - launch->buffer_count].size)))
            fprintf(in->flaws, "argument %d is %d bytes at %d\n", found, size, offset);
    }
    if (found != count)
        fprintf(in->flaws, "%d arguments, not %d\n", found, count);
}

static void check_width(const Inspection *in, const char *access, int planned) {
    char before_gfx11[32], since[32];
    snprintf(before_gfx11, sizeof before_gfx11, "global_%s_dwordx4", access);
    snprintf(since, sizeof since, "global_%s_b128", access);
    if (planned >= 16 && !strstr(in->assembly, before_gfx11) && !strstr(in->assembly, since))
        fprintf(in->flaws, "no 16-byte %s\n", access);
}

static void check_instructions(const Inspection *in, bool divides) {
    cr_assert_not_null(strstr(in->assembly, "s_endpgm"), "the disassembly is empty");
    forbid(in, "<unknown>", "an instruction that LLVM cannot read");
    forbid(in, "\tflat_", "an access by generic address");
    forbid(in, "\tscratch_", "scratch memory");
    forbid(in, "s_swappc", "a call");
    forbid(in, "_mixlo_", "a product that is narrowed without being rounded");
    forbid(in, "_mixhi_", "a product that is narrowed without being rounded");
    // The hardware has no integer division: each of LLVM's sequences for it starts from a reciprocal. Loops
    // are unrolled, so none is allowed anywhere.
    forbid(in, "v_rcp_iflag", "a division");
    if (!divides)
        forbid(in, "_rcp_f", "a division");
    // Before CDNA 3 and RDNA 4, these do nothing to managed or pinned memory.
    if (strncmp(in->processor->id, "gfx94", 5) != 0 && strncmp(in->processor->id, "gfx95", 5) != 0 &&
        strncmp(in->processor->id, "gfx12", 5) != 0)
        forbid(in, "global_atomic_add_f", "an addition that fine-grained memory ignores");
    check_width(in, "load", in->kernel->widest_load);
    check_width(in, "store", in->kernel->widest_store);
}

char *machine_code_flaws(CodeObject code, const Processor *processor, const JitKernel *kernel, bool divides) {
    char path[64], *flaws = NULL;
    size_t size = 0;
    int file = toolchain_file(code, path);
    Inspection in = {
        .processor = processor,
        .kernel = kernel,
        .metadata = output_of((const char *const[]){"llvm-readelf-19", "--notes", path, NULL}),
        .assembly = disassemble(code, processor->id),
        .flaws = open_memstream(&flaws, &size),
    };
    check_resources(&in);
    check_arguments(&in);
    check_instructions(&in, divides);
    fclose(in.flaws);
    free(in.metadata);
    free(in.assembly);
    close(file);
    return flaws;
}
