package halgo

import "halgo/internal/ir"

// DefineExtern makes f the work of the C function called name, which fills buffers of the given
// types over the given Vars. Each argument is a Func, an ImageParam or an operand.
func (f Func) DefineExtern(name string, arguments []any, types []Type, vars ...Var) Func {
	converted, err := convertAll(arguments, func(argument any) (any, error) {
		if source, ok := argument.(Source); ok {
			return source.source(), source.Err()
		}
		return nodeOf(argument)
	})
	change(f.fn, err, func() error { return f.fn.DefineExtern(name, converted, types, ir.Map(vars, Var.loopVar)) })
	return f
}

// ExternName is the name given to DefineExtern, or empty.
func (f Func) ExternName() string { return read(f.fn, func() string { return f.fn.Extern }) }
