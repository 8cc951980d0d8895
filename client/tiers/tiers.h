// Tiers, as in any JIT: a kernel's general code runs now, code for the launches that keep coming is made in
// the background, and later launches take that up. Tiers are only ever added, since a stream or a graph may
// hold any of them, so there is a limit to their number.
#ifndef WEFT_CLIENT_TIERS_TIERS_H
#define WEFT_CLIENT_TIERS_TIERS_H

#include "client/kernel.h"
#include "client/tiers/heat.h"

enum { MOST_TIERS = 32 };

typedef struct {
    Scope scope;
    Instance *instance;
} Tier;

typedef enum { WISH_NONE, WISH_BEING_WRITTEN, WISH_MADE } WishState;

// The tiers of one instance.
struct Tiers {
    const weft_kernel *kernel;
    const Instance *general;
    _Atomic(Tier *) list[MOST_TIERS]; // filled from the front
    bool is_automatic;
    Heat heat;
    // One scope at a time passes from the launches to the background thread.
    _Atomic WishState wish_state;
    Scope wish;
    Tiers *next; // in the background thread's list
};

// Gives an instance its tiers, if it has none. They are automatic if the kernel's options say so.
bool tiers_attach(const weft_kernel *kernel, Instance *general, Error *error);
void tiers_free(Tiers *tiers);

// These two are part of a launch. The first gives the narrowest tier that serves it, or NULL.
const Tier *tiers_find(const Tiers *tiers, const weft_buffer *buffers, const weft_value *values);
void tiers_notice(Tiers *tiers, const Sighting *launch);

// The two halves of making a tier: the first waits for the daemon, and the second for the device. Where the
// scope needs no new tier, *code is NULL. The second takes over `code`, even if it fails.
bool tiers_fetch(const Tiers *tiers, const Scope *scope, WireCancelled *cancelled, Code **code, Error *error);
bool tiers_load(Tiers *tiers, const Scope *scope, Code *code, Error *error);

// background.c: the one thread that makes the automatic tiers of all kernels.
bool background_enrol(Tiers *tiers, Error *error);
void background_withdraw(Tiers *tiers); // calls off its compile for them, but waits for a load
void background_wake(void);

#endif
