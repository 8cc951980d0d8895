// Reads an AMD code object with LLVM's tools, and judges it against what the generator says that it made.
#ifndef WEFT_TESTS_AMD_MACHINE_CODE_H
#define WEFT_TESTS_AMD_MACHINE_CODE_H

#include "jit/jit.h"
#include "tests/compiler/toolchain.h"

typedef struct {
    const char *id;
    Toolchain toolchain;
    int wave, simds;        // lanes in a wave, and SIMDs in a compute unit
    int registers, granule; // vector registers that the waves on a SIMD divide, and in what steps
    int lds_kib;            // of a compute unit
} Processor;

// One line for each instruction, by the disassembler of the ROCm that is open. The caller frees it.
char *disassemble(CodeObject code, const char *processor);

// One line for each flaw, so empty for good code. The caller frees it.
// `divides` says that the request itself divides floats, so that their reciprocals are no flaw.
char *machine_code_flaws(CodeObject code, const Processor *processor, const JitKernel *kernel, bool divides);

#endif
