package halgo

// Each of these is Apply with one name. Apply also reaches the rarer operators.

// Add is e + other.
func (e Expr) Add(other any) Expr { return Apply("+", e, other) }

// Sub is e - other.
func (e Expr) Sub(other any) Expr { return Apply("-", e, other) }

// Mul is e * other.
func (e Expr) Mul(other any) Expr { return Apply("*", e, other) }

// Div is e / other, Euclidean on integers.
func (e Expr) Div(other any) Expr { return Apply("/", e, other) }

// Mod is e % other, never negative on integers.
func (e Expr) Mod(other any) Expr { return Apply("%", e, other) }

// Shl is e << other.
func (e Expr) Shl(other any) Expr { return Apply("<<", e, other) }

// Shr is e >> other.
func (e Expr) Shr(other any) Expr { return Apply(">>", e, other) }

// And is e & other, which is logical on bools.
func (e Expr) And(other any) Expr { return Apply("&", e, other) }

// Or is e | other, which is logical on bools.
func (e Expr) Or(other any) Expr { return Apply("|", e, other) }

// Xor is e ^ other.
func (e Expr) Xor(other any) Expr { return Apply("^", e, other) }

// EQ is e == other.
func (e Expr) EQ(other any) Expr { return Apply("==", e, other) }

// NE is e != other.
func (e Expr) NE(other any) Expr { return Apply("!=", e, other) }

// LT is e < other.
func (e Expr) LT(other any) Expr { return Apply("<", e, other) }

// LE is e <= other.
func (e Expr) LE(other any) Expr { return Apply("<=", e, other) }

// GT is e > other.
func (e Expr) GT(other any) Expr { return Apply(">", e, other) }

// GE is e >= other.
func (e Expr) GE(other any) Expr { return Apply(">=", e, other) }

// Neg is -e.
func (e Expr) Neg() Expr { return Apply("neg", e) }

// Not inverts every bit of e.
func (e Expr) Not() Expr { return Apply("~", e) }

// Cast converts value to t. Integers wrap; floats truncate towards zero and saturate.
func Cast(t Type, value any) Expr { return Apply("cast", t, value) }

// SaturatingCast converts value to the nearest one that t holds.
func SaturatingCast(t Type, value any) Expr { return Apply("saturating_cast", t, value) }

// Select takes pairs of a condition and a value, then a default. Every value is evaluated.
func Select(args ...any) Expr { return Apply("select", args...) }

// Mux is values[index], or the last value if there is no such element.
func Mux(index any, values ...any) Expr { return Apply("mux", append([]any{index}, values...)...) }

// Min is the least of two or more values.
func Min(values ...any) Expr { return Apply("min", values...) }

// Max is the greatest of two or more values.
func Max(values ...any) Expr { return Apply("max", values...) }

// Clamp limits value to the interval from low to high.
func Clamp(value, low, high any) Expr { return Apply("clamp", value, low, high) }

// Lerp interpolates from a, at weight 0, to b, at weight 1 or the greatest unsigned weight.
func Lerp(a, b, weight any) Expr { return Apply("lerp", a, b, weight) }

// Pow is base to the power of exponent.
func Pow(base, exponent any) Expr { return Apply("pow", base, exponent) }

// Abs is the magnitude of x, unsigned for an integer.
func Abs(x any) Expr { return Apply("abs", x) }

// Likely marks x as the side of a min, max or select that a loop's interior takes.
func Likely(x any) Expr { return Apply("likely", x) }

// Sqrt is the square root of x.
func Sqrt(x any) Expr { return Apply("sqrt", x) }

// Exp is e to the power of x.
func Exp(x any) Expr { return Apply("exp", x) }

// Log is the natural logarithm of x.
func Log(x any) Expr { return Apply("log", x) }

// Floor rounds x down, to a float.
func Floor(x any) Expr { return Apply("floor", x) }

// Ceil rounds x up, to a float.
func Ceil(x any) Expr { return Apply("ceil", x) }

// Round rounds x to the nearest whole float, ties to even.
func Round(x any) Expr { return Apply("round", x) }
