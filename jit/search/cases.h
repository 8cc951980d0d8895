// A plan is made for particular lengths, and falls off a cliff at others: its tiles are nearly empty, or its
// vectors cannot be proved. So a move whose lengths are variables gets up to four routes, and the launch
// program picks the first that suits the values:
//   usual     planned under assumptions that most launches keep, such as that rows are whole vectors;
//   small     one element a thread, for a move whose time is the latency of its instructions;
//   declared  planned for no more than the request declares, for large lengths that are odd;
//   elastic   for everything else (jit/schedule/elastic.h).
#ifndef WEFT_JIT_SEARCH_CASES_H
#define WEFT_JIT_SEARCH_CASES_H

#include "jit/search/cost.h"

typedef struct {
    const Nest *nest; // the declared one itself, if there is nothing to assume
    Expr *holds;
    bool is_typical; // the request says what its values will be, so there is no call for a declared route
} Assumption;

bool has_variable_length(const Nest *nest);

// Whether the axis that is fastest on both sides has a variable length.
bool copies_rows_of_any_length(const Nest *nest);

// With `typical`, short axes have that length and long ones its alignment. Without, all have what alignment
// helps.
Assumption assume_the_usual(const Request *request, const Nest *declared, const Chip *chip);

// Whether it would gain enough over the elastic route to be worth compiling.
bool needs_declared_route(const Nest *nest);

// The condition on the variables under which a route is about as fast as planned. If it `takes_small_moves`,
// it also holds wherever the launch is too small for that to matter.
Expr *route_suits(const Route *route, bool takes_small_moves);

// The further condition under which the declared route beats the elastic one.
Expr *route_has_long_axes(const Route *route);

// The condition under which all of a route's blocks run at once, with room to spare.
Expr *route_is_resident(const Route *route);

#endif
