// Remembers which request key a run of bytes stood for, so that a repeated request is neither parsed nor
// validated again. Its size is fixed: a new text pushes out the least recently used of its set.
#ifndef WEFT_DAEMON_SERVER_MEMO_H
#define WEFT_DAEMON_SERVER_MEMO_H

#include "cache/item.h"

typedef struct Memo Memo;

Memo *memo_new(void);
bool memo_get(Memo *memo, const Bytes *text, Key *request);
void memo_put(Memo *memo, const Bytes *text, const Key *request);

#endif
