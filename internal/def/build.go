package def

import "halgo/internal/ir"

// Shorthands for operands whose types match.

func add(a, b *ir.Expr) *ir.Expr     { return ir.Apply(ir.OpAdd, a, b) }
func sub(a, b *ir.Expr) *ir.Expr     { return ir.Apply(ir.OpSub, a, b) }
func mul(a, b *ir.Expr) *ir.Expr     { return ir.Apply(ir.OpMul, a, b) }
func div(a, b *ir.Expr) *ir.Expr     { return ir.Apply(ir.OpDiv, a, b) }
func mod(a, b *ir.Expr) *ir.Expr     { return ir.Apply(ir.OpMod, a, b) }
func lesser(a, b *ir.Expr) *ir.Expr  { return ir.Apply(ir.OpMin, a, b) }
func greater(a, b *ir.Expr) *ir.Expr { return ir.Apply(ir.OpMax, a, b) }
func likely(e *ir.Expr) *ir.Expr     { return ir.Apply(ir.OpLikely, e) }
