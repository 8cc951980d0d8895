// Which stored entry may answer a call. Request, plan and generator must match, its target must serve the
// call's, and the client's runtime must be able to load it. A client with a compiler gets that compiler's
// entries and imported ones; a client with none gets any.
#ifndef WEFT_DAEMON_METHODS_LOOKUP_H
#define WEFT_DAEMON_METHODS_LOOKUP_H

#include "daemon/server/call.h"

// The fields of the key that the call asks for. Its compiler is "" if there is none.
Record lookup_wanted(Call *call);

bool lookup_entry(Call *call, const Record *wanted, Entry *entry);

// After a miss: a sentence on what is missing, and on what the cache has instead.
void lookup_explain_miss(const Call *call, const Record *wanted, char *text, size_t size);

#endif
