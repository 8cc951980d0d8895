// Moves that differ only in their buffers and their numbers are a *family*, and share one nest, one plan and
// one piece of code. In that nest each number that differs is a blank (program.h). A block finds which member
// it serves, fills in the blanks and the pointers, and goes on as any other. So compiling 256 moves takes
// little longer than one.
#ifndef WEFT_JIT_NEST_FAMILY_H
#define WEFT_JIT_NEST_FAMILY_H

#include "jit/nest/nest.h"

typedef struct {
    const Nest *nest;
    Value *values; // for the blanks
    int *buffers;
} Member;

typedef struct Family {
    int count, blank_count, buffer_count;
    Member *members; // the shared nest names the first one's buffers
    Value *blanks;
} Family;

// Replaces each family in the list by its shared nest, whose `family` is set.
void families_form(Nest **nests, int *count, const Request *request);

// What a value of the shared nest is for one member.
Value member_value(const Family *family, int member, Value value);

#endif
