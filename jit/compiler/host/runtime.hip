// Runs a kernel on the CPU as a GPU would, one block at a time. It is linked into every `host` code object.
//
// A thread runs on a fiber until it ends, and then the fiber takes the next thread; or until a barrier, where
// it keeps the fiber and the scheduler starts another. So a kernel without barriers uses one fiber and hardly
// switches. An exchange between lanes holds up its wave alone, so it cannot stand in for a barrier that is
// missing. All that a GPU leaves undefined is made hostile: shared memory starts as garbage, and the order of
// threads and blocks keeps changing.
//
// Stacks are aligned to their size and end in their Fiber, so a thread finds itself from its stack pointer.
// There is no global or thread-local state, and launches may overlap.
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#if defined(__SANITIZE_ADDRESS__)
#define WITH_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define WITH_ASAN
#endif
#endif

extern "C" {
extern const uint32_t host_most_threads;
void host_run_thread(const void *arguments);
#ifdef WITH_ASAN
void __sanitizer_start_switch_fiber(void **fake_stack, const void *bottom, size_t size);
void __sanitizer_finish_switch_fiber(void *fake_stack, const void **old_bottom, size_t *old_size);
void __asan_unpoison_memory_region(const volatile void *start, size_t size);
#endif
}

enum : size_t { STACK_BYTES = 1 << 20, GUARD_BYTES = 64 << 10, MOST_THREADS = 1024, MOST_SHARED = 128, WAVE = 32 };

#if defined(__x86_64__) && !defined(PORTABLE_FIBERS)

struct Registers {
    void **stack;
};

extern "C" void host_switch(Registers *from, Registers *to);
asm(R"(
    .pushsection .text
    .globl host_switch
    .hidden host_switch
host_switch:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov (%rsi), %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

// Lays out what host_switch pops: six registers and a return address. Fresh stacks are zeroed.
static void prepare(Registers *registers, char *bottom, size_t size, void (*start)()) {
    registers->stack = (void **)(bottom + size) - 8;
    registers->stack[6] = (void *)start;
}

// The caller may have asked the CPU to flush subnormals or to round another way.
struct DefaultRounding {
    unsigned saved = __builtin_ia32_stmxcsr();
    DefaultRounding() { __builtin_ia32_ldmxcsr(0x1f80); }
    ~DefaultRounding() { __builtin_ia32_ldmxcsr(saved); }
};

#else // slower: each switch is a system call

#include <fenv.h>
#include <ucontext.h>

typedef ucontext_t Registers;

static void host_switch(Registers *from, Registers *to) { swapcontext(from, to); }

static void prepare(Registers *registers, char *bottom, size_t size, void (*start)()) {
    getcontext(registers);
    registers->uc_stack.ss_sp = bottom;
    registers->uc_stack.ss_size = size;
    makecontext(registers, start, 0);
}

struct DefaultRounding {
    fenv_t saved;
    DefaultRounding() { fegetenv(&saved), fesetenv(FE_DFL_ENV); }
    ~DefaultRounding() { fesetenv(&saved); }
};

#endif

struct Context {
    Registers registers;
    const void *bottom; // of the stack
    size_t size;
};

struct Launch {
    const void *arguments;
    unsigned threads, block;
    unsigned started, ended, waiting; // threads of this block
    int barrier_line;
    unsigned first, step; // of the present order of threads
    uint64_t random;
    const char *fault;
    char *stacks;
    unsigned fiber_count, fibers_used; // so far, and by this block
    unsigned exchanging, ready_count;  // threads that wait for their wave, and that may go on
    unsigned short ready[MOST_THREADS]; // their fibers
    struct {
        unsigned arrived, round;
        int bit;
        unsigned short fibers[WAVE];
        uint32_t words[2][WAVE]; // a lane may be a round ahead of its partner
    } waves[MOST_THREADS / WAVE];
    Context scheduler;
    void *fake_stack; // ASan's; the fibers pass one around
    struct {
        unsigned char *bytes;
        unsigned spoiled_for; // the block, plus 1
    } shared[MOST_SHARED];
};

struct alignas(64) Fiber {
    Launch *launch;
    unsigned thread, number;
    char *lowest; // its stack pointer when it last left
    Context context;
};

static Fiber *fiber_on(uintptr_t stack) { return (Fiber *)((stack | (STACK_BYTES - 1)) + 1) - 1; }
static Fiber *fiber_at(Launch *launch, unsigned i) { return fiber_on((uintptr_t)launch->stacks + i * STACK_BYTES); }
static Fiber *this_fiber() { return fiber_on((uintptr_t)__builtin_frame_address(0)); }

#ifdef WITH_ASAN
static void leave(Launch *launch, Context *to) {
    __sanitizer_start_switch_fiber(&launch->fake_stack, to->bottom, to->size);
}
static void arrive(Launch *launch, Context *from) {
    __sanitizer_finish_switch_fiber(launch->fake_stack, &from->bottom, &from->size);
}
// Frames that never return leave their red zones behind.
static void forget(Fiber *fiber) {
    char *lowest = fiber->lowest - 4096;
    __asan_unpoison_memory_region(lowest, (char *)fiber - lowest);
}
#else
static void leave(Launch *, Context *) {}
static void arrive(Launch *, Context *) {}
static void forget(Fiber *) {}
#endif

static void transfer(Launch *launch, Context *from, Context *to) {
    leave(launch, to);
    host_switch(&from->registers, &to->registers);
    arrive(launch, to);
}

static void yield(Fiber *fiber) {
    fiber->lowest = (char *)__builtin_frame_address(0);
    transfer(fiber->launch, &fiber->context, &fiber->launch->scheduler);
}

static uint32_t next_random(Launch *launch) {
    launch->random = launch->random * 6364136223846793005u + 1442695040888963407u;
    return launch->random >> 32;
}

// Threads go up or down from a random one.
static void shuffle(Launch *launch) {
    launch->first = next_random(launch) % launch->threads;
    launch->step = next_random(launch) >> 31 ? 1 : launch->threads - 1;
}

static unsigned take_turn(Launch *launch) {
    launch->first += launch->step;
    return launch->first -= launch->first >= launch->threads ? launch->threads : 0;
}

static void fiber_main() {
    Fiber *fiber = this_fiber();
    Launch *launch = fiber->launch;
    arrive(launch, &launch->scheduler);
    for (;;) {
        while (launch->started < launch->threads) {
            launch->started++;
            fiber->thread = take_turn(launch);
            host_run_thread(launch->arguments);
            launch->ended++;
        }
        yield(fiber);
    }
}

static void resume(Launch *launch, unsigned i) {
    Fiber *fiber = fiber_at(launch, i);
    if (i == launch->fiber_count) {
        char *bottom = launch->stacks + i * STACK_BYTES + GUARD_BYTES;
        if (mprotect(bottom, STACK_BYTES - GUARD_BYTES, PROT_READ | PROT_WRITE) != 0) {
            launch->fault = "no memory for a thread's stack";
            return;
        }
        launch->fiber_count++;
        fiber->launch = launch;
        fiber->number = i;
        fiber->context.bottom = bottom;
        fiber->context.size = (char *)fiber - bottom - i % 32 * 64; // staggered over the cache's sets
        prepare(&fiber->context.registers, bottom, fiber->context.size, fiber_main);
    }
    transfer(launch, &launch->scheduler, &fiber->context);
}

// Runs a fiber, and then every one whose wave has met in the meantime.
static void advance(Launch *launch, unsigned i) {
    resume(launch, i);
    while (launch->ready_count && !launch->fault)
        resume(launch, launch->ready[--launch->ready_count]);
}

static void run_block(Launch *launch) {
    launch->started = launch->ended = launch->waiting = launch->fibers_used = 0;
    shuffle(launch);
    while (launch->started < launch->threads && !launch->fault)
        advance(launch, launch->fibers_used++);
    while ((launch->waiting || launch->exchanging) && !launch->fault) {
        if (launch->exchanging) {
            launch->fault = "a divergent exchange: some lanes of a wave did not reach it";
            return;
        }
        if (launch->ended) {
            launch->fault = "a divergent barrier: some threads of a block ended without reaching it";
            return;
        }
        launch->waiting = 0;
        shuffle(launch);
        for (unsigned i = 0; i < launch->threads && !launch->fault; i++)
            advance(launch, take_turn(launch));
    }
}

extern "C" {

int thread_index() { return this_fiber()->thread; }
int block_index() { return this_fiber()->launch->block; }

void host_fail(const char *fault) {
    this_fiber()->launch->fault = fault;
    yield(this_fiber()); // for good
}

void barrier(int line) {
    Fiber *fiber = this_fiber();
    Launch *launch = fiber->launch;
    if (launch->waiting++ && line != launch->barrier_line)
        host_fail("a divergent barrier: threads of a block wait at different ones");
    launch->barrier_line = line;
    yield(fiber);
}

uint32_t host_exchange(uint32_t word, int bit) {
    Fiber *fiber = this_fiber();
    Launch *launch = fiber->launch;
    auto *wave = &launch->waves[fiber->thread / WAVE];
    uint32_t lane = fiber->thread % WAVE, *words = wave->words[wave->round % 2];
    if (wave->arrived && bit != wave->bit)
        host_fail("a divergent exchange: lanes of a wave wait at different ones");
    wave->bit = bit;
    words[lane] = word;
    if (wave->arrived < WAVE - 1) {
        wave->fibers[wave->arrived++] = fiber->number;
        launch->exchanging++;
        yield(fiber);
    } else {
        for (wave->round++; wave->arrived; launch->exchanging--)
            launch->ready[launch->ready_count++] = wave->fibers[--wave->arrived];
    }
    return words[(lane ^ bit) % WAVE];
}

// Each array is an allocation of its exact size, so that ASan guards its ends.
void *host_shared(int declaration, uint32_t size) {
    Launch *launch = this_fiber()->launch;
    if (declaration >= (int)MOST_SHARED)
        host_fail("too many arrays in shared memory");
    auto *array = &launch->shared[declaration];
    if (!array->bytes && posix_memalign((void **)&array->bytes, 16, size) != 0)
        host_fail("no memory for a block's shared memory");
    if (array->spoiled_for != launch->block + 1) {
        array->spoiled_for = launch->block + 1;
        __builtin_memset(array->bytes, 0x81 + next_random(launch) % 0x7e, size);
    }
    return array->bytes;
}

__attribute__((visibility("default"))) const char *weft_host_launch(unsigned grid, unsigned threads,
                                                                    const void *arguments) {
    if (threads == 0 || threads > MOST_THREADS || threads > host_most_threads)
        return "a block size outside the kernel's launch bounds";
    if (grid > INT32_MAX)
        return "a grid of more than 2^31 - 1 blocks";
    size_t reserved = (threads + 1) * STACK_BYTES;
    void *memory = mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return "no memory for the threads' stacks";

    DefaultRounding rounding;
    Launch launch = {};
    launch.arguments = arguments, launch.threads = threads;
    launch.random = (uint64_t)grid << 32 | threads;
    launch.stacks = (char *)(((uintptr_t)memory + STACK_BYTES - 1) & ~(STACK_BYTES - 1));
    for (unsigned i = 0; i < grid && !launch.fault; i++) {
        launch.block = i % 2 ? grid - 1 - i / 2 : i / 2; // from both ends inwards
        run_block(&launch);
    }

    for (auto &array : launch.shared)
        free(array.bytes);
    for (unsigned i = 0; i < launch.fiber_count; i++)
        forget(fiber_at(&launch, i));
    munmap(memory, reserved);
    return launch.fault;
}
}
