package plan

import _ "embed" // for ABI

// ABI is the C header that CPU kernels and the runtime share.
//
//go:embed abi.h
var ABI string

// StackBytes is the stack that a CPU kernel may use.
const StackBytes = 128 << 10
