package codegen

import "halgo/internal/ir"

// Dialect is what one kind of device adds to the printer. A [Function] offers it each statement and each node first,
// and applies the shared rules to those that it passes over, so a new kind of either needs no change here.
// A dialect prints through the methods of the same Function.
type Dialect interface {
	// PrintStmts prints some of the first statements and returns how many. If it returns 0, the first must be a
	// Let, an Evaluate, a plain Store, an If, a Turn or a Proceed.
	PrintStmts(stmts []ir.Stmt) int

	// Rewrite takes a node a step closer to primitives, and returns one of the dialect's own primitives unchanged.
	// It returns nil to leave the node to the shared rules.
	Rewrite(e *ir.Expr) *ir.Expr

	// PrintScalar prints a primitive and returns its value, or false to leave it to the shared rules.
	PrintScalar(e *ir.Expr) (Value, bool)

	// Locate gives the place in its allocation of the element that the IR has at an offset.
	Locate(buffer *ir.Buffer, offset *ir.Expr) *ir.Expr

	// Forget drops what the dialect remembers of nodes, since a symbol has got a new value.
	Forget()
}

// Target holds what is the same in every kernel of a dialect.
type Target struct {
	StrictFloat bool     // never fuse a multiplication with an addition
	Header      string   // opens every source
	Flags       []string // for the compiler

	InlineQualifiers string // of a helper function
	MathPrefix       string // makes a name of the C math library usable without its header
	PopCount         string // the function for 32 bits, to which "ll" is added for 64
	LeadingZeros     string // likewise
}
