// A kernel's arguments as a struct in memory. AMD's compiler loads parameters once and keeps them, with all that follows
// from them, in about a hundred scalar registers, which is too few for some kernels. What is read through `arg` is
// instead loaded again after each WEFT_FORGET_ARGUMENTS.
#ifdef WEFT_AMD
#define WEFT_ARGUMENTS(...) \
    auto arg = (const __attribute__((address_space(4))) Arguments *)__builtin_amdgcn_kernarg_segment_ptr()
#define WEFT_FORGET_ARGUMENTS asm volatile("" : "+s"(arg))
#else
#define WEFT_ARGUMENTS(...) const Arguments arguments = {{}, __VA_ARGS__}, *const arg = &arguments
#define WEFT_FORGET_ARGUMENTS
#endif
