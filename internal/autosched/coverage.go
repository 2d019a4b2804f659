package autosched

import (
	"fmt"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// Finds the Funcs that are read at every point of their regions, for all sizes. To store one of those evaluates it at
// just the points that its definition asks for, which a require needs.

// mostBoxes bounds the parts of what is read of one Func.
const mostBoxes = 256

// stretch is some consecutive coordinates, at least one: those of a symbolic base, with each end moved. The base 0 is
// the coordinate 0.
type stretch struct {
	base   int
	lo, hi int64
}

type coverage struct {
	bases   map[string]int
	read    map[*def.Func][][]stretch // a union of boxes
	unknown map[*def.Func]bool
}

func readInFull(graph *def.Graph) map[*def.Func]bool {
	c, full := coverage{map[string]int{}, map[*def.Func][][]stretch{}, map[*def.Func]bool{}}, map[*def.Func]bool{}
	for _, f := range slices.Backward(graph.Funcs) {
		isOutput := slices.Contains(graph.Outputs, f)
		if isOutput {
			c.add(f, ir.Map(f.Args, func(v def.Var) stretch { return c.named(slices.Index(graph.Funcs, f), v) }))
		}
		// A bound widens a region, and an inline tuple is evaluated only in the elements that are read.
		isWidened := slices.ContainsFunc(f.Dims, func(d def.Dim) bool { return d.Extent != nil || d.Modulus != nil })
		if !isOutput && (isWidened || len(f.Types) > 1 && len(f.Stages) == 1) || f.Extern != "" {
			c.unknown[f] = true
		}
		full[f] = !c.unknown[f] && len(c.read[f]) == 1
		for _, s := range f.Stages {
			c.follow(s)
		}
	}
	return full
}

// named is a stretch that is known only to equal those that are made in the same way.
func (c *coverage) named(parts ...any) stretch {
	name := fmt.Sprintln(parts...)
	if c.bases[name] == 0 {
		c.bases[name] = len(c.bases) + 1
	}
	return stretch{base: c.bases[name]}
}

// follow adds what a stage reads of its producers.
func (c *coverage) follow(s *def.Stage) {
	f, vars := s.Func, map[def.Var]stretch{}
	isKnown := !c.unknown[f] && len(s.Predicates) == 0
	for _, r := range s.Domain {
		first, isFixed := r.Min.AsInt()
		count, isCounted := r.Extent.AsInt()
		vars[r.Var], isKnown = stretch{0, first, first + count - 1}, isKnown && isFixed && isCounted && count > 0
	}
	visit := ir.Visitor(func(call *ir.Expr) bool {
		callee, ok := call.Ref.(*def.Func)
		if !ok || callee == f {
			return true
		}
		c.unknown[callee] = c.unknown[callee] || !isKnown
		for _, box := range c.read[f] {
			unused := map[def.Var]stretch{}
			for d, v := range f.Args {
				if !slices.ContainsFunc(f.Stages, func(s *def.Stage) bool { return !s.IsPureIn(d) }) {
					unused[v] = box[d]
				}
			}
			for v, over := range vars {
				unused[v] = over
			}
			c.add(callee, ir.Map(call.Args, func(index *ir.Expr) stretch {
				reached, isExact := c.reach(index, unused)
				c.unknown[callee] = c.unknown[callee] || !isExact
				return reached
			}))
		}
		return true
	})
	for _, e := range s.Definition() {
		visit(e)
	}
}

// reach is the values of an index, if they are consecutive. It uses up the variables: two places that one appears in
// do not vary independently.
func (c *coverage) reach(e *ir.Expr, unused map[def.Var]stretch) (stretch, bool) {
	if v, ok := def.VarOf(e); ok {
		over, isUnused := unused[v]
		delete(unused, v)
		return over, isUnused
	} else if n, ok := e.AsInt(); ok {
		return stretch{0, n, n}, true
	} else if isUniform(e) {
		return c.named(e.Hash()), true
	}
	divides := func() bool { n, ok := e.Args[1].AsInt(); return ok && n > 0 }
	switch {
	case e.Type != ir.Int32, e.Op == ir.OpPromise:
		return stretch{}, false
	case e.Op.IsHint(), e.Op == ir.OpMul && e.Args[1].Is(1):
		return c.reach(e.Args[0], unused)
	case e.Op == ir.OpMul && e.Args[0].Is(1):
		return c.reach(e.Args[1], unused)
	case e.Op != ir.OpAdd && e.Op != ir.OpSub && e.Op != ir.OpMin && e.Op != ir.OpMax && !(e.Op == ir.OpDiv && divides()):
		return stretch{}, false
	}
	a, isExact := c.reach(e.Args[0], unused)
	if !isExact {
		return stretch{}, false
	}
	b, isExact := c.reach(e.Args[1], unused)
	switch {
	case e.Op == ir.OpAdd && (a.base == 0 || b.base == 0):
		return stretch{a.base + b.base, a.lo + b.lo, a.hi + b.hi}, isExact
	case e.Op == ir.OpSub && b.base == 0:
		return stretch{a.base, a.lo - b.hi, a.hi - b.lo}, isExact
	}
	return c.named(e.Op, a, b), isExact
}

func isUniform(e *ir.Expr) bool {
	uniform := !e.Has(ir.ReadsMemory | ir.HasEffect | ir.HasUndef)
	ir.Visitor(func(e *ir.Expr) bool {
		_, isVar := def.VarOf(e)
		uniform = uniform && !isVar
		return uniform
	})(e)
	return uniform
}

// add includes a box in what is read of a Func, joined to those that it makes a larger box with.
func (c *coverage) add(f *def.Func, box []stretch) {
	if c.unknown[f] = c.unknown[f] || len(c.read[f]) >= mostBoxes; c.unknown[f] {
		c.read[f] = nil
		return
	}
	for i, other := range c.read[f] {
		if both := unionOf(box, other); both != nil {
			c.read[f] = slices.Delete(c.read[f], i, i+1)
			c.add(f, both)
			return
		}
	}
	c.read[f] = append(c.read[f], box)
}

// unionOf is the union of two boxes if that is a box, and otherwise nil.
func unionOf(a, b []stretch) []stretch {
	hull, differences := make([]stretch, len(a)), 0
	for d := range a {
		if a[d].base != b[d].base || a[d].lo > b[d].hi+1 || b[d].lo > a[d].hi+1 {
			return nil
		}
		if hull[d] = (stretch{a[d].base, min(a[d].lo, b[d].lo), max(a[d].hi, b[d].hi)}); a[d] != b[d] {
			differences++
		}
	}
	if differences > 1 && !slices.Equal(hull, a) && !slices.Equal(hull, b) {
		return nil
	}
	return hull
}
