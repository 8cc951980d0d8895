// A code object for the `host` target is a shared object that exports one function of this type.
#ifndef WEFT_PROTOCOL_WIRE_HOST_MODULE_H
#define WEFT_PROTOCOL_WIRE_HOST_MODULE_H

#define HOST_MODULE_ENTRY "weft_host_launch"

// Runs the kernel to its end. `arguments` is the packed parameter block of the launch description. Returns
// NULL, or a static text that says what the kernel did wrong (a divergent barrier, a misaligned access).
// It may be called from several threads at once.
typedef const char *HostModuleLaunch(unsigned grid, unsigned block, const void *arguments);

#endif
