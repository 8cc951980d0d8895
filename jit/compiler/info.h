// What is known of an open compiler.
#ifndef WEFT_JIT_COMPILER_INFO_H
#define WEFT_JIT_COMPILER_INFO_H

typedef struct Compiler Compiler;

typedef struct {
    char name[384];    // for people: "hipRTC 6.3 (/opt/rocm/lib/libhiprtc.so.6)"
    char identity[65]; // a hash of all that changes the output: library files, options, environment
    // The oldest client runtime that can load the output, as 1000 * major + minor; 0 for any.
    int oldest_runtime;
} CompilerInfo;

#endif
