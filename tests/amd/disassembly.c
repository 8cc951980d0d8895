// Each ROCm's comgr can read all that its compiler writes, which a system's llvm-objdump may be too old to.
#include "jit/compiler/identity.h"
#include "tests/amd/machine_code.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <string.h>

static uint64_t read_code(uint64_t address, char *to, uint64_t size, void *out) {
    (void)out;
    memcpy(to, (const void *)address, size);
    return size;
}

static void print_instruction(const char *text, void *out) {
    fprintf(out, "%s\n", text);
}

static void ignore_target(uint64_t address, void *out) {
    (void)address, (void)out;
}

// The kernel is the only function. Its section goes on with padding.
static const char *find_kernel(CodeObject code, size_t *size) {
    const char *file = code.bytes;
    const Elf64_Ehdr *header = code.bytes;
    const Elf64_Shdr *sections = (const void *)(file + header->e_shoff);
    for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++)
        for (size_t at = 0; table->sh_type == SHT_DYNSYM && at < table->sh_size; at += sizeof(Elf64_Sym)) {
            const Elf64_Sym *symbol = (const void *)(file + table->sh_offset + at);
            const Elf64_Shdr *text = &sections[symbol->st_shndx];
            *size = symbol->st_size;
            if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
                return file + text->sh_offset + (symbol->st_value - text->sh_addr);
        }
    cr_assert_fail("the code object has no kernel");
    return NULL;
}

char *disassemble(CodeObject code, const char *processor) {
    void *comgr = dlopen(identity_find_library("libamd_comgr"), RTLD_LAZY | RTLD_NOLOAD);
    int (*create)(const char *, void *, void *, void *, uint64_t *) =
        dlsym(comgr, "amd_comgr_create_disassembly_info");
    int (*run)(uint64_t, const void *, void *, uint64_t *) =
        dlsym(comgr, "amd_comgr_disassemble_instruction");
    int (*destroy)(uint64_t) = dlsym(comgr, "amd_comgr_destroy_disassembly_info");
    char isa[64], *text = NULL;
    snprintf(isa, sizeof isa, "amdgcn-amd-amdhsa--%s", processor);
    uint64_t info = 0;
    cr_assert_eq(create(isa, read_code, print_instruction, ignore_target, &info), 0);

    size_t size = 0, text_size;
    FILE *out = open_memstream(&text, &text_size);
    const char *kernel = find_kernel(code, &size);
    for (uint64_t at = 0, step = 0; at < size; at += step)
        if (run(info, kernel + at, out, &step) != 0) {
            fputs("<unknown>\n", out);
            break;
        }
    fclose(out);
    destroy(info);
    return text;
}
