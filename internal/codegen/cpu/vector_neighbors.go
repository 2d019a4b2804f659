package cpu

import (
	"slices"

	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// Which elements beside a load's own are read too, and so may be read with them.

// neighbor identifies an element.
type neighbor struct {
	buffer           *ir.Buffer
	uniform, varying *ir.Expr
	constant         int64
}

func (a address) neighbor(distance int64) neighbor {
	return neighbor{
		a.buffer, codegen.BaseOf(a.uniform, a.t), codegen.BaseOf(a.varying, a.t), a.uniform.Constant + distance,
	}
}

// statementLoads is those that the statement being printed makes.
func (f *function) statementLoads() map[neighbor]bool {
	c := f.chunk
	if c.loads == nil {
		c.loads = map[neighbor]bool{}
		ir.Children(c.statement, f.noteLoads(c.loads, nil), nil)
	}
	return c.loads
}

// sureLoads is those that the chunk makes outside any branch or loop, of buffers that it does not write.
func (f *function) sureLoads() map[neighbor]bool {
	c := f.chunk
	if c.sureLoads == nil {
		c.sureLoads = map[neighbor]bool{}
		note := f.noteLoads(c.sureLoads, codegen.EffectsOf(c.body).Writes)
		for _, s := range codegen.Flatten(c.body) {
			switch s.(type) {
			case *ir.Store, *ir.Let:
				ir.Children(s, note, nil)
			}
		}
	}
	return c.sureLoads
}

func (f *function) noteLoads(loads map[neighbor]bool, except map[*ir.Buffer]bool) func(*ir.Expr) {
	return ir.Visitor(func(e *ir.Expr) bool {
		if e.Op == ir.OpLoad && !except[e.Buffer()] {
			loads[f.addressOf(e.Buffer(), e.Args).neighbor(0)] = true
		}
		return e.Has(ir.ReadsMemory)
	})
}

// companions lists the loads of a buffer that are sure to be made, and would read the same if they were made here.
func (f *function) companions(buffer *ir.Buffer) []address {
	c := f.chunk
	loadsIn := func(s ir.Stmt, isStable func(*ir.Expr) bool) (loads []address) {
		ir.WalkExprs(s, func(e *ir.Expr) bool {
			if e.Op == ir.OpLoad && e.Buffer() == buffer && isStable(e) {
				loads = append(loads, f.addressOf(buffer, e.Args))
			}
			return e.Has(ir.ReadsMemory)
		})
		return loads
	}
	isNoStore := func(s ir.Stmt) bool { _, ok := s.(*ir.Store); return !ok }
	if slices.ContainsFunc(codegen.Flatten(c.body), isNoStore) {
		if isNoStore(c.statement) {
			return nil
		}
		return loadsIn(c.statement, func(*ir.Expr) bool { return true })
	}
	if _, known := c.companions[buffer]; !known {
		written := codegen.EffectsOf(c.body).Writes
		c.companions[buffer] = loadsIn(c.body, func(load *ir.Expr) bool {
			return !slices.ContainsFunc(ir.Loads(load), func(e *ir.Expr) bool { return written[e.Buffer()] })
		})
	}
	return c.companions[buffer]
}

// runAround is runAmong for the elements that are read around a's.
func (f *function) runAround(a address, longest int) (before, length int) {
	return runAmong(func(distance int) bool {
		element := a.neighbor(int64(distance))
		return distance == 0 || f.statementLoads()[element] ||
			codegen.IsPure(a.uniform.Expr(a.t)) && f.sureLoads()[element]
	}, longest)
}

// runAmong divides the consecutive places around 0 into runs of at most some length. It gives how many of that
// one's run come before it, and how many there are.
func runAmong(has func(place int) bool, longest int) (before, length int) {
	if longest < 2 {
		return 0, 1
	}
	for has(-before - 1) {
		before++
	}
	before %= longest
	for length < longest && has(length-before) {
		length++
	}
	return before, length
}
