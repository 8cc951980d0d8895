// The `export_*` and `import_*` methods. A bundle crosses the connection in pieces, so that the daemon never
// holds much of it and never takes a file's name from a client.
#ifndef WEFT_DAEMON_METHODS_BUNDLES_H
#define WEFT_DAEMON_METHODS_BUNDLES_H

#include "daemon/server/call.h"

void bundles_export_begin(Call *call);
void bundles_export_select(Call *call);
void bundles_export_read(Call *call);
void bundles_import_write(Call *call);
void bundles_import_commit(Call *call);

#endif
