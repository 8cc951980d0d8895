// The command line's options. One table gives their parsing and their help.
#ifndef WEFT_CLIENT_CLI_ARGUMENTS_H
#define WEFT_CLIENT_CLI_ARGUMENTS_H

#include "client/cli/command.h"

// `allowed` is a list of option names, with a blank before and after each; --target stands twice if it may be
// repeated. The result points into `words`, and is to be freed even after a failure.
bool arguments_parse(char **words, int count, const char *allowed, Arguments *arguments, Error *error);
void arguments_free(Arguments *arguments);

void arguments_print_help(const char *allowed);

#endif
