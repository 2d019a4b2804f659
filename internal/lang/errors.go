package lang

import (
	"fmt"
	"slices"
	"strings"

	"halgo/internal/ir"
	"halgo/internal/unwind"
)

// Errorf is fmt.Errorf for messages in Halide's words. It shortens expressions, spells types as
// Halide does, and prints a Referent as its label.
func Errorf(format string, args ...any) error {
	const longest = 300
	shown := slices.Clone(args)
	for i, arg := range args {
		switch arg := arg.(type) {
		case ir.Type:
			shown[i] = arg.HalideName()
		case ir.Referent:
			shown[i] = arg.Label()
		case *ir.Expr:
			if text := arg.String(); len(text) > longest {
				shown[i] = strings.ToValidUTF8(text[:longest], "") + "..."
			}
		}
	}
	return fmt.Errorf(strings.Clone(format), shown...)
}

func require(ok bool, format string, args ...any) {
	if !ok {
		unwind.If(Errorf(format, args...))
	}
}
