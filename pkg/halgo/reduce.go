package halgo

import "halgo/internal/def"

// Reduce applies the inline reduction that Halide calls kind: "sum", "saturating_sum", "product",
// "minimum", "maximum", "argmin" or "argmax". The last two give the coordinates, then the value.
// It runs over the given domain, or else over the one that value mentions. It defines into, or
// else a Func named after kind.
func Reduce(kind string, value any, domain RDom, into Func) ([]Expr, error) {
	node, err := nodeOf(value)
	if err != nil {
		return nil, err
	}
	if into.fn == nil {
		into = NewFunc(kind)
	}
	definitions.Lock()
	defer definitions.Unlock()
	nodes, err := def.Reduce(kind, node, domain.domain, into.fn)
	return exprsOf(nodes), err
}

func reduceToOne(kind string, value any) Expr {
	values, err := Reduce(kind, value, RDom{}, Func{})
	if err != nil {
		return Expr{err: err}
	}
	return values[0]
}

// Sum adds value, in its own type, over the RDom that it mentions. Bools are counted as an int32, and
// 16-bit floats are rounded only at the end.
func Sum(value any) Expr { return reduceToOne("sum", value) }

// Product multiplies value over the RDom that it mentions.
func Product(value any) Expr { return reduceToOne("product", value) }

// Minimum is the least of value over the RDom that it mentions.
func Minimum(value any) Expr { return reduceToOne("minimum", value) }

// Maximum is the greatest of value over the RDom that it mentions.
func Maximum(value any) Expr { return reduceToOne("maximum", value) }
