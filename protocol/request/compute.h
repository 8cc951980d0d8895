// What each node of a graph computes, on the host, bit for bit as a kernel does. A value of any node type is
// held in the low bits of a Bits.
#ifndef WEFT_PROTOCOL_REQUEST_COMPUTE_H
#define WEFT_PROTOCOL_REQUEST_COMPUTE_H

#include "protocol/element/number.h"
#include "protocol/request/node.h"

// The type of element that has the same bits as a node's value.
Dtype node_storage(const Node *node);

// For a node that is a function of its inputs alone. A reduction combines a, the result so far, with b.
Bits node_compute(const Node *node, Bits a, Bits b, Bits c);

// What a reduction over nothing gives.
Bits node_empty_reduction(const Node *node);

// Whether a kernel's result may differ in its last places: the approximate functions, and sums of reals.
bool node_is_approximate(const Node *node);

#endif
