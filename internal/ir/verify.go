package ir

import (
	"errors"
	"fmt"
	"slices"
)

// Verify checks lowered code: every variable and buffer is in scope, and every node's types fit.
func Verify(s Stmt, arguments []*Expr) error {
	v := verifier{scope: map[Referent]bool{}}
	for _, argument := range arguments {
		v.scope[argument.Ref] = true
	}
	v.stmt(s)
	return errors.Join(v.faults[:min(len(v.faults), 3)]...)
}

type verifier struct {
	scope  map[Referent]bool
	faults []error
}

func (v *verifier) expect(ok bool, format string, args ...any) {
	if !ok {
		v.faults = append(v.faults, fmt.Errorf(format, args...))
	}
}

func (v *verifier) bind(ref Referent) (unbind func()) {
	v.scope[ref] = true
	return func() { delete(v.scope, ref) }
}

func (v *verifier) stmt(s Stmt) {
	Children(s, Visitor(v.node), nil)
	switch s := s.(type) {
	case Block:
		for _, inner := range s {
			v.stmt(inner)
			if let, ok := inner.(*Let); ok {
				defer v.bind(let.Var.Ref)()
			} else if query, ok := inner.(*Extern); ok {
				for _, result := range query.Results {
					defer v.bind(result.Ref)()
				}
			}
		}
		return
	case *For:
		v.expect(s.Min.Type == Int32 && s.Max.Type == Int32, "loop %v has bounds that are not int32", s.Var)
		defer v.bind(s.Var.Ref)()
	case *If:
		v.expect(s.Cond.Type.IsBool(), "condition %v is not a bool", s.Cond)
	case *Allocate:
		defer v.bind(s.Buffer)()
	case *Store:
		v.buffer(s.Buffer)
		v.expect(s.Value.Type == s.Buffer.Type, "a %v is stored to %s", s.Value.Type, s.Buffer.Name)
	case *Launch:
		if gpu := s.Kernel.CUDA; gpu != nil {
			for _, index := range slices.Concat(gpu.BlockIndex[:], gpu.ThreadIndex[:]) {
				if index != nil {
					defer v.bind(index.Ref)()
				}
			}
			for _, shared := range gpu.Shared {
				defer v.bind(shared.Buffer)()
			}
		}
		v.stmt(s.Kernel.Body)
	}
	Children(s, nil, v.stmt)
}

func (v *verifier) buffer(b *Buffer) {
	v.expect(b.Memory == External || v.scope[b], "buffer %s is not allocated where it is used", b.Name)
}

func (v *verifier) node(e *Expr) bool {
	switch {
	case e.Op == OpVar:
		v.expect(v.scope[e.Ref], "variable %v is not in scope", e)
	case e.Op == OpLoad:
		v.buffer(e.Buffer())
	case e.Op == OpSelect:
		v.expect(e.Args[0].Type.IsBool() && e.Args[1].Type == e.Type && e.Args[2].Type == e.Type, "types differ in %v", e)
	case e.Op >= OpAdd && e.Op <= OpXor:
		v.expect(e.Args[0].Type == e.Args[1].Type && (e.Op.IsComparison() || e.Type == e.Args[0].Type),
			"types differ in %v", e)
	default:
		v.expect(!slices.Contains([]Op{OpCall, OpNamed, OpUndef, OpPrint, OpRequire}, e.Op), "%v was not lowered", e)
	}
	return true
}
