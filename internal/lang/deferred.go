package lang

import "halgo/internal/ir"

// The names of the nodes whose meaning depends on the definition or the compilation that they are in.
const (
	scatterName = "scatter_gather"
	featureName = "target_has_feature"
	tagName     = "memoize_expr"
)

func deferredOperators() map[string]operator {
	return map[string]operator{
		"memoize_tag": {least: 1, most: unlimited, build: func(c call) *ir.Expr {
			return ir.Named(tagName, c.args[0], c.args...)
		}},
		// Standing for undef keeps analyses from taking it for any one of its elements.
		scatterName: {least: 1, most: unlimited, build: func(c call) *ir.Expr {
			t, elements := c.args[0].Type, make([]*ir.Expr, len(c.args))
			for i := len(c.args) - 1; i >= 0; i-- {
				if !c.literals[i] {
					t = c.args[i].Type
				}
			}
			for i, arg := range c.args {
				require(arg.Type == t || c.literals[i],
					"The elements of a scatter or gather must have one type, but %v is not a %v.", arg, t)
				elements[i] = cast(t, arg)
			}
			return c.named(Undef(t), elements...)
		}},
		featureName: {least: 1, most: 1, message: true, build: func(c call) *ir.Expr {
			require(c.args[0].Op == ir.OpString, "target_has_feature takes the name of a feature.")
			return c.named(ir.Truth(false), c.args[0])
		}},
	}
}

func shownBy(e *ir.Expr, name string) []*ir.Expr {
	if e.Op != ir.OpNamed || e.Text != name {
		return nil
	}
	return e.Args[1:]
}

// Scattered gives the elements of a scatter or gather, and nothing for any other node.
func Scattered(e *ir.Expr) []*ir.Expr { return shownBy(e, scatterName) }

// FeatureTested gives the feature that e asks about, if e is a target_has_feature.
func FeatureTested(e *ir.Expr) (string, bool) {
	if shown := shownBy(e, featureName); len(shown) == 1 {
		return shown[0].Text, true
	}
	return "", false
}

// MemoizeTags gives what stands for a memoize_tag in a key, and nothing for any other node.
func MemoizeTags(e *ir.Expr) []*ir.Expr {
	if shown := shownBy(e, tagName); len(shown) > 1 {
		return shown[1:]
	}
	return nil
}
