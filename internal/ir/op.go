package ir

// Op is what an expression node computes. Fold gives the arithmetic ones their exact meaning.
type Op uint8

// Unless its comment says otherwise, an operator's arguments have one type, which is its result's.
const (
	OpConst  Op = iota // Value
	OpString           // Text; only among the parts of a message
	OpVar              // Ref: a *Symbol once lowered, before that whatever a definition names
	OpCall             // element Value of Ref, a Func or an input, at the coordinates Args
	OpLoad             // Ref, a *Buffer, at the coordinates Args; once flattened, at one offset

	OpCast        // integers wrap; float to integer truncates and saturates, with NaN giving 0
	OpReinterpret // the same bits as another type of the same size

	OpAdd
	OpSub
	OpMul
	OpDiv // Euclidean on integers, and x/0 is 0
	OpMod // Euclidean on integers, and x%0 is 0; a - b*floor(a/b) on floats
	OpMin // on floats as in IEEE 754-2019: NaN if either is, and -0 is less than +0
	OpMax

	OpEQ // comparisons give Bool
	OpNE
	OpLT
	OpLE
	OpGT // lowering turns these two around
	OpGE

	OpAnd // bitwise, hence logical on Bool; both sides are evaluated
	OpOr
	OpXor
	OpNot
	OpShl // the count is read as unsigned; one of the width or more shifts every bit out
	OpShr // arithmetic on signed types

	OpSelect // (condition, a, b); both sides are evaluated
	OpMath   // the entry Text of MathFunctions

	OpLikely            // its argument; marks the side of a min, max, select or if that interiors take
	OpLikelyIfInnermost // the same, for the innermost loop alone
	OpPromise           // (x, low, high): x, which bounds inference may take to lie in [low, high]
	OpStrict            // its argument. As defined, nothing inside is fused; once lowered, it wraps one product to round
	OpNamed             // Args[0], which prints as Text(Args[1:]): lerp, mux and other composites
	OpUndef             // a store of this value does not happen

	OpPrint   // (value, condition, parts...): value; prints the parts when the condition holds
	OpRequire // (value, condition, parts...): value; fails the call with the parts unless it holds
	OpEvent   // (value, condition, operands...): value; lowered print, require or trace, site Value
	OpShuffle // (value, mask): the value in the CUDA lane whose number is this one's xor mask

	OpMatrixLoad    // see MatrixLoad
	OpMatrixProduct // see MatrixProduct
)

// IsComparison reports whether op compares two numbers.
func (op Op) IsComparison() bool { return op >= OpEQ && op <= OpGE }

// IsWarpWide reports whether op takes values from the other lanes of a CUDA warp.
func (op Op) IsWarpWide() bool { return op >= OpShuffle && op <= OpMatrixProduct }

// IsHint reports whether op has the value of its first argument and no effect.
func (op Op) IsHint() bool { return op >= OpLikely && op <= OpNamed }

// Bare is e without the hints and printing wrappers round it.
func Bare(e *Expr) *Expr {
	for e.Op.IsHint() {
		e = e.Args[0]
	}
	return e
}
