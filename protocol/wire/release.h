// Which build this is. A client and a daemon with the same name make the same kernels.
#ifndef WEFT_PROTOCOL_WIRE_RELEASE_H
#define WEFT_PROTOCOL_WIRE_RELEASE_H

// A hash of the generator's sources, as 16 hexadecimal digits. See cmake/fingerprint.cmake.
extern const char JIT_GENERATOR[];

// In a call, the name is this and then the hash.
#define RELEASE_PREFIX WEFT_RELEASE "+"

#endif
