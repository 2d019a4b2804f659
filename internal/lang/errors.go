package lang

import (
	"fmt"
	"slices"
	"strings"

	"halgo/internal/ir"
	"halgo/internal/unwind"
)

// Errorf is fmt.Errorf for messages in Halide's words. It shortens expressions, spells types as
// Halide does, and prints a Referent as its title, or else its label.
func Errorf(format string, args ...any) error {
	shown := slices.Clone(args)
	for i, arg := range args {
		switch arg := arg.(type) {
		case ir.Type:
			shown[i] = arg.HalideName()
		case titled:
			shown[i] = arg.Title()
		case ir.Referent:
			shown[i] = arg.Label()
		case *ir.Expr:
			shown[i] = Describe(arg)
		}
	}
	return fmt.Errorf(strings.Clone(format), shown...)
}

// titled is a Referent that its user knows by another name than its label.
type titled interface{ Title() string }

type title string

func (t title) Label() string { return string(t) }

// Describe prints e for a message: shortened, and with titles for what it reads.
func Describe(e *ir.Expr) string {
	const longest = 300
	if e != nil {
		e = ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
			if callee, ok := e.Ref.(titled); ok && e.Op == ir.OpCall {
				return ir.Call(e.Type, title(callee.Title()), int(e.Value), ir.Map(e.Args, recur)...)
			}
			return e.MapArgs(recur)
		})(e)
	}
	text := e.String()
	if len(text) > longest {
		return strings.ToValidUTF8(text[:longest], "") + "..."
	}
	return text
}

func require(ok bool, format string, args ...any) {
	if !ok {
		unwind.If(Errorf(format, args...))
	}
}
