package lang

import "halgo/internal/ir"

// Shorthands for operands whose types already match.

func like(e *ir.Expr, n int64) *ir.Expr    { return ir.Number(e.Type, n) }
func shl(e *ir.Expr, n int) *ir.Expr       { return ir.Apply(ir.OpShl, e, like(e, int64(n))) }
func shr(e *ir.Expr, n int) *ir.Expr       { return ir.Apply(ir.OpShr, e, like(e, int64(n))) }
func isNegative(e *ir.Expr) *ir.Expr       { return ir.Apply(ir.OpLT, e, like(e, 0)) }
func clamp(e, low, high *ir.Expr) *ir.Expr { return ir.Max(ir.Min(e, high), low) }
func lowest(t ir.Type) *ir.Expr            { return ir.Const(t, t.Lowest()) }
func highest(t ir.Type) *ir.Expr           { return ir.Const(t, t.Highest()) }
func unsigned(e *ir.Expr) *ir.Expr         { return cast(e.Type.WithCode(ir.UIntCode), e) }
