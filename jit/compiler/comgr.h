// hipRTC loads the code object manager (comgr) by name when it is first used. If that fails it crashes or
// gives no reason, and if it finds another installation's, the two may not fit.
#ifndef WEFT_JIT_COMPILER_COMGR_H
#define WEFT_JIT_COMPILER_COMGR_H

#include "jit/compiler/rtc.h"

// Loads the right one first, or fails with the loader's message.
bool comgr_preload(const Rtc *hiprtc, Error *error);

#endif
