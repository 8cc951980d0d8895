// The scalar unit: arithmetic on a wave's own registers, and the flow of control.
#include "tests/simulator/device/machine.h"

#include <stdio.h>
#include <string.h>

static void do_nothing(const Instruction *in, Wave *wave) {
    (void)in, (void)wave;
}

static void stop(const Instruction *in, Wave *wave) {
    wave->state = in->detail;
}

static const char *const CONDITIONS[] = {"s_branch",        "s_cbranch_scc0",  "s_cbranch_scc1",
                                         "s_cbranch_vccz",  "s_cbranch_vccnz", "s_cbranch_execz",
                                         "s_cbranch_execnz"};

static void branch(const Instruction *in, Wave *wave) {
    bool vcc = mask_get(wave, VCC), exec = mask_get(wave, EXEC);
    const bool holds[] = {true, !wave->scc, wave->scc, !vcc, vcc, !exec, exec};
    if (holds[in->detail])
        wave->pc += 4 * sign_extend(in->encoding, 16);
}

static void get_pc(const Instruction *in, Wave *wave) {
    mask_set(wave, in->operands[0].index, wave->pc);
}

static void set_pc(const Instruction *in, Wave *wave) {
    wave->pc = mask_get(wave, in->operands[0].index);
}

static Value run_operation(const Instruction *in, Wave *wave, const Value sources[4], int words) {
    bool flag = wave->scc;
    Value result = operation_apply(in, sources, 0, &flag);
    if (in->operation->traits & (FLAG_OUT | COMPARES))
        wave->scc = flag;
    if (in->operation->traits & NONZERO)
        wave->scc = result.bits & low_bits(32 * words);
    machine.counts.scalar++;
    return result;
}

static void compute(const Instruction *in, Wave *wave) {
    int first = in->operation->traits & COMPARES ? 0 : 1;
    Value sources[4] = {[3] = operand_get(wave, &in->operands[0], 0)};
    for (int i = first; i < in->count; i++)
        sources[i - first] = operand_get(wave, &in->operands[i], 0);
    Value result = run_operation(in, wave, sources, in->operands[0].words);
    if (first)
        operand_set(wave, &in->operands[0], 0, result);
}

static void save_exec(const Instruction *in, Wave *wave) {
    const Value sources[4] = {operand_get(wave, &in->operands[1], 0), {mask_get(wave, EXEC), 0}};
    mask_set(wave, EXEC, run_operation(in, wave, sources, 2).bits);
    operand_set(wave, &in->operands[0], 0, sources[1]);
}

static bool prepare_control(Instruction *in) {
    // Every access is complete when its instruction is, and there are no caches.
    static const struct {
        const char *name;
        void (*execute)(const Instruction *in, Wave *wave);
        int detail;
    } CONTROLS[] = {{"s_nop", do_nothing, 0},        {"s_waitcnt", do_nothing, 0},
                    {"buffer_inv", do_nothing, 0},   {"buffer_wbl2", do_nothing, 0},
                    {"s_barrier", stop, AT_BARRIER}, {"s_endpgm", stop, ENDED},
                    {"s_getpc_b64", get_pc, 0},      {"s_setpc_b64", set_pc, 0}};
    for (size_t i = 0; i < sizeof CONTROLS / sizeof *CONTROLS; i++)
        if (strcmp(in->name, CONTROLS[i].name) == 0)
            in->execute = CONTROLS[i].execute, in->detail = CONTROLS[i].detail;
    for (size_t i = 0; i < sizeof CONDITIONS / sizeof *CONDITIONS; i++)
        if (strcmp(in->name, CONDITIONS[i]) == 0)
            in->execute = branch, in->detail = (int)i;
    return in->execute;
}

bool scalar_prepare(Instruction *in) {
    const char *name = in->name, *saves = strstr(name, "_saveexec_b64");
    if (prepare_control(in))
        return true;
    if (*name != 's')
        return false;
    in->execute = saves ? save_exec : compute;
    if (strstr(name, "k_") && in->type_kind == 'i') // s_movk_i32 and its kin hold 16 bits
        in->operands[1].constant = sign_extend(in->operands[1].constant, 16);
    if (take_prefix(&name, "s_cmp_") || take_prefix(&name, "s_cmpk_"))
        return comparison_prepare(in, name);
    char plain[sizeof in->name];
    snprintf(plain, sizeof plain, "%.*s", saves ? (int)(saves - name) : (int)strlen(name), name);
    return (in->operation = operation_named(plain));
}
