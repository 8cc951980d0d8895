// LLVM's disassembler, which the runtime has loaded as part of comgr, turns an instruction into text such as
//     v_add_u32_sdwa v1, -|v2|, s3 dst_sel:DWORD src0_sel:BYTE_1
// and this file reads that: a name, operands with commas between them, and modifiers.
#include "tests/simulator/device/machine.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t read_code(uint64_t address, char *to, uint64_t size, void *in) {
    (void)in;
    memcpy(to, memory_at(address, size, 1), size);
    return size;
}

static void keep_text(const char *text, void *in) {
    snprintf(((Instruction *)in)->text, sizeof((Instruction *)in)->text, "%s", text + strspn(text, " \t"));
}

static void ignore_target(uint64_t address, void *in) {
    (void)address, (void)in;
}

static bool disassemble(uint64_t address, Instruction *in) {
    static int (*run)(uint64_t info, uint64_t address, void *in, uint64_t *size);
    static uint64_t info;
    if (!run) {
        char isa[64];
        snprintf(isa, sizeof isa, "amdgcn-amd-amdhsa--%s", machine.processor);
        void *comgr = dlopen("libamd_comgr.so.3", RTLD_LAZY);
        int (*create)(const char *isa, void *read, void *print, void *annotate, uint64_t *info) =
            comgr ? dlsym(comgr, "amd_comgr_create_disassembly_info") : NULL;
        if (!create || create(isa, read_code, keep_text, ignore_target, &info) != 0)
            fault("libamd_comgr.so.3 has no disassembler for %s", isa);
        run = dlsym(comgr, "amd_comgr_disassemble_instruction");
    }
    uint64_t size = 0;
    int status = run(info, address, in, &size);
    in->size = (int)size;
    memcpy(&in->encoding, memory_at(address, 4, 1), 4);
    return status == 0;
}

bool take_prefix(const char **text, const char *prefix) {
    bool begins = strncmp(*text, prefix, strlen(prefix)) == 0;
    *text += begins ? strlen(prefix) : 0;
    return begins;
}

const char *take_text(Instruction *in, const char *name) {
    static char value[64];
    for (char *word = in->modifiers; *(word += strspn(word, " ")); word += strcspn(word, " ")) {
        const char *rest = word;
        if (take_prefix(&rest, name) && strchr(": ", *rest)) {
            rest += *rest == ':';
            snprintf(value, sizeof value, "%.*s", (int)strcspn(rest, " "), rest);
            memset(word, ' ', strcspn(word, " "));
            return value;
        }
    }
    return NULL;
}

bool take_flag(Instruction *in, const char *name) {
    return take_text(in, name) != NULL;
}

int take_number(Instruction *in, const char *name, int otherwise) {
    const char *text = take_text(in, name);
    return text ? (int)strtol(text, NULL, 0) : otherwise;
}

int take_bits(Instruction *in, const char *name, int otherwise) {
    const char *text = take_text(in, name);
    int bits = 0;
    for (size_t i = 1; text && i < strlen(text); i += 2)
        bits |= (text[i] == '1') << i / 2;
    return text ? bits : otherwise;
}

// A number with a point stands for the bits that it has in the instruction's type.
static uint64_t read_constant(const Instruction *in, const char *text) {
    if (!strchr(text, '.')) {
        uint64_t number = strtoull(text, NULL, 0);
        bool is_high_half =
            in->type_kind == 'f' && in->type_bits == 64 && strchr(text, 'x') && !(number >> 32);
        return is_high_half ? number << 32 : number;
    }
    union {
        double f64;
        float f32;
        uint64_t bits;
    } number = {.bits = 0};
    if (in->type_bits == 16 && in->type_kind == 'f')
        return half_bits(strtod(text, NULL));
    if (in->type_bits == 64)
        number.f64 = strtod(text, NULL);
    else
        number.f32 = strtof(text, NULL);
    return number.bits;
}

static bool read_register(const char *text, Operand *operand) {
    static const struct {
        const char *name;
        int index, words;
    } NAMED[] = {{"vcc_lo", VCC, 1},   {"vcc_hi", VCC + 1, 1},   {"vcc", VCC, 2},  {"m0", M0, 1},
                 {"exec_lo", EXEC, 1}, {"exec_hi", EXEC + 1, 1}, {"exec", EXEC, 2}};
    for (size_t i = 0; i < sizeof NAMED / sizeof *NAMED; i++)
        if (take_prefix(&text, NAMED[i].name)) {
            operand->kind = SGPR, operand->index = NAMED[i].index, operand->words = NAMED[i].words;
            return true;
        }
    if (!strchr("sva", *text) || (text[1] != '[' && !isdigit(text[1])))
        return false;
    char *end;
    int first = (int)strtol(text + 1 + (text[1] == '['), &end, 10);
    operand->kind = *text == 's' ? SGPR : VGPR;
    operand->index = first + (*text == 'a' ? machine.first_accumulator : 0);
    operand->words = *end == ':' ? (int)strtol(end + 1, NULL, 10) - first + 1 : 1;
    if (operand->kind == VGPR && operand->index + operand->words > machine.registers)
        fault("a register beyond the kernel's %d", machine.registers);
    return true;
}

static bool read_operand(const Instruction *in, const char *text, Operand *operand) {
    operand->extends = take_prefix(&text, "sext(");
    operand->negate = take_prefix(&text, "neg(") || (!isdigit(text[1]) && take_prefix(&text, "-"));
    operand->absolute = take_prefix(&text, "|");
    if (*text != '-' && !isdigit(*text))
        return take_prefix(&text, "off") || read_register(text, operand);
    char number[32];
    snprintf(number, sizeof number, "%.*s", (int)strcspn(text, ", |)"), text);
    operand->kind = CONSTANT;
    operand->constant = read_constant(in, number);
    return true;
}

// The sources' type is the last one in the name: v_cvt_f32_f16 reads halves.
static void read_name(Instruction *in) {
    static const char *const ENCODINGS[] = {"_e32", "_e64", "_sdwa", "_dpp"};
    snprintf(in->name, sizeof in->name, "%.*s", (int)strcspn(in->text, " "), in->text);
    char *last = strrchr(in->name, '_');
    for (size_t i = 0; last && i < sizeof ENCODINGS / sizeof *ENCODINGS; i++)
        if (strcmp(last, ENCODINGS[i]) == 0)
            *last = '\0';
    last = strrchr(in->name, '_');
    bool has_type = last && strchr("fiub", last[1]) && isdigit(last[2]);
    in->type_kind = (char)(has_type ? last[1] : 'b');
    in->type_bits = has_type ? (int)strtol(last + 2, NULL, 10) : 32;
}

static bool read_operands(Instruction *in) {
    const char *text = in->text + strcspn(in->text, " ");
    for (bool more = *text && strcmp(in->name, "s_waitcnt") != 0 && !strstr(in->name, "buffer_"); more;) {
        text += strspn(text, ", ");
        if (in->count == sizeof in->operands / sizeof *in->operands ||
            !read_operand(in, text, &in->operands[in->count++]))
            return false;
        text += strcspn(text, ", ");
        more = *text == ',';
    }
    snprintf(in->modifiers, sizeof in->modifiers, "%s", in->count ? text : "");
    return true;
}

void decode(uint64_t address, Instruction *in) {
    if (!disassemble(address, in))
        fault("LLVM cannot read the instruction %#010x", in->encoding);
    read_name(in);
    if (!read_operands(in) ||
        !(lanes_prepare(in) || access_prepare(in) || scalar_prepare(in) || vector_prepare(in)) ||
        in->modifiers[strspn(in->modifiers, " ")])
        fault("an unknown instruction");
}
