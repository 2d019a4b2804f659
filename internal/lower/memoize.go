package lower

import (
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/lang"
)

// memoized lets the host skip a production whose result it has kept, or that serves only such a one.
func (s *site) memoized(r *realization, body ir.Stmt) ir.Stmt {
	var key []*ir.Expr
	keepable := r.Memoize
	if keepable {
		key, keepable = s.memoKey(r.function)
	}
	if s.nest != nil || len(r.group) > 1 {
		return body
	}
	served := r.servedMemo()
	if r.memo = served; keepable && !containsLoop(body, isGPU) {
		r.memo = &ir.Memo{Key: key, Buffers: r.storage.buffers}
		s.afterLayout = append(s.afterLayout, func() {
			for _, i := range slices.Concat(r.needed.stages[len(r.stages)-1], r.storage.whole()) {
				r.memo.Key = append(r.memo.Key, withoutHints(i.Min), withoutHints(i.Max))
			}
			r.memo.Key = append(r.memo.Key, ir.Map(r.storage.dims, func(dim dimLayout) *ir.Expr { return dim.stride })...)
		})
		body = &ir.Memoized{Memo: r.memo, Fills: true, Body: body}
	}
	if served != nil {
		body = &ir.Memoized{Memo: served, Body: body}
	}
	return body
}

// servedMemo is the one kept result that all uses of f lead to, or nil.
func (f *function) servedMemo() (served *ir.Memo) {
	seen := map[*function]bool{}
	for pending := slices.Clone(f.consumers); len(pending) > 0 && !f.isOutput; pending = pending[1:] {
		switch user := pending[0].owner; {
		case seen[user]:
		case !user.isRoot():
			seen[user], pending = true, append(pending, user.consumers...)
		case user.memo == nil || served != nil && served != user.memo:
			return nil
		default:
			served = user.memo
		}
	}
	return served
}

// memoKey lists the numbers that f's values depend on. It is false if they also depend on the
// contents of a concrete buffer, which may change between calls.
func (l *lowering) memoKey(f *function) (key []*ir.Expr, complete bool) {
	complete = true
	seen := map[*def.Func]bool{}
	var walk func(*ir.Expr)
	walkFunc := func(source *def.Func) {
		for _, definition := range source.Stages {
			for _, e := range definition.Definition() {
				walk(e)
			}
			for _, r := range definition.Domain {
				walk(r.Min)
				walk(r.Extent)
			}
		}
	}
	walk = ir.Visitor(func(e *ir.Expr) bool {
		if tags := lang.MemoizeTags(e); tags != nil {
			for _, tag := range tags {
				if def.IsUniform(tag) && tag.Op != ir.OpString {
					key = append(key, withoutHints(l.parameterExpr(tag)))
				} else {
					walk(tag)
				}
			}
			return false
		}
		source, isFunc := e.Ref.(*def.Func)
		param, isParam := e.Ref.(*def.Param)
		switch {
		case isFunc && !seen[source]:
			seen[source] = true
			walkFunc(source)
		case isParam && param.Embedded:
			complete = false
		case isParam && param.IsBuffer:
			fail("Buffer parameter %s encountered in the memoized %v. Computations which depend on buffer parameters "+
				"cannot be memoized. Use memoize_tag to provide cache key information for buffer.", param.Name, f)
		case l.parameters[e.Ref] != nil:
			key = append(key, l.parameters[e.Ref])
		}
		return true
	})
	walkFunc(f.Func)
	return key, complete
}
