package arith

import "halgo/internal/ir"

// residue says that a value is remainder plus a multiple of modulus. A constant has modulus 0.
type residue struct{ modulus, remainder int64 }

const largestModulus = 1 << 30

var unaligned = residue{1, 0}

// Modulus says that e % modulus == remainder. A modulus of 0 means that e equals remainder.
func Modulus(e *ir.Expr) (modulus, remainder int64) {
	r := residueOf(e)
	return r.modulus, r.remainder
}

func residueOf(e *ir.Expr) residue {
	if n, ok := e.AsInt(); ok && isSmall(n) {
		return residue{0, n}
	}
	if !isIndexType(e.Type) {
		return unaligned
	}
	m := memoOf(e)
	if !m.hasResidue {
		r := deriveResidue(e)
		if r.modulus > largestModulus || !isSmall(r.remainder) || Wraps(e) {
			r.modulus = gcd(r.modulus, largestModulus) // powers of two survive wrapping
		}
		if r.modulus > 0 {
			r.remainder = floorMod(r.remainder, r.modulus)
		}
		m.residue, m.hasResidue = r, true
	}
	return m.residue
}

func isSmall(n int64) bool { return -largestModulus <= n && n <= largestModulus }

func deriveResidue(e *ir.Expr) residue {
	switch {
	case e.Symbol() != nil && e.Symbol().Modulus > 1:
		return residue{e.Symbol().Modulus, e.Symbol().Remainder}
	case e.Op.IsHint(), e.Op == ir.OpCast:
		return residueOf(e.Args[0])
	case e.Op == ir.OpSelect:
		return eitherResidue(residueOf(e.Args[1]), residueOf(e.Args[2]))
	case e.Op < ir.OpAdd || e.Op > ir.OpMax:
		return unaligned
	}
	a, b := residueOf(e.Args[0]), residueOf(e.Args[1])
	byConstant := b.modulus == 0 && b.remainder > 0
	switch {
	case e.Op == ir.OpAdd:
		return residue{gcd(a.modulus, b.modulus), a.remainder + b.remainder}
	case e.Op == ir.OpSub:
		return residue{gcd(a.modulus, b.modulus), a.remainder - b.remainder}
	case e.Op == ir.OpMul:
		modulus := gcd(a.modulus*b.modulus, gcd(a.modulus*b.remainder, b.modulus*a.remainder))
		return residue{modulus, a.remainder * b.remainder}
	case e.Op == ir.OpMin || e.Op == ir.OpMax:
		return eitherResidue(a, b)
	case e.Op == ir.OpDiv && byConstant && a.modulus%b.remainder == 0:
		return residue{a.modulus / b.remainder, floorDiv(a.remainder, b.remainder)}
	case e.Op == ir.OpMod && byConstant:
		return residue{gcd(a.modulus, b.remainder), a.remainder}
	}
	return unaligned
}

func eitherResidue(a, b residue) residue {
	return residue{gcd(gcd(a.modulus, b.modulus), a.remainder-b.remainder), a.remainder}
}
