// A call's line is taken apart without parsing its request, which is most of it and which a hit never reads.
// What is left, with 0 in the request's place, is the envelope.
#ifndef WEFT_DAEMON_SERVER_ENVELOPE_H
#define WEFT_DAEMON_SERVER_ENVELOPE_H

#include "cache/bytes.h"
#include "protocol/wire/wire.h"

enum { RECENT_ENVELOPES = 8 };

// Zeroed, it is empty and ready. Calls share its objects, so no one changes them.
typedef struct {
    Bytes texts[RECENT_ENVELOPES];
    json_t *parsed[RECENT_ENVELOPES];
    unsigned next;
} Envelopes;

// `request` gets the text of that member, if there is one. Even after a failure `*envelope` may be set, to
// as much as could be read, for the sake of its `id`. `size` may be past the limit, for a line that was cut.
bool envelope_open(Envelopes *recent, const char *line, size_t size, json_t **envelope, Bytes *request,
                   Error *error);

#endif
