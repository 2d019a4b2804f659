package directive

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// chainColumns is the length of line at which a chain of calls, or a list of declarations, ends.
const chainColumns = 100

// python is the names in the text of a schedule.
type python struct {
	funcNames map[int]string
	varNames  map[def.Var]string
	vars      []def.Var // in the order of their first use
	taken     map[string]bool
}

// Source is Python that defines apply_schedule(pipeline).
func (w *Writer) Source() string {
	var lines []string
	for i, c := range w.calls {
		if i > 0 && c.receiver == w.calls[i-1].receiver && len(lines[len(lines)-1])+len(c.text) < chainColumns {
			lines[len(lines)-1] += "." + c.text
		} else {
			lines = append(lines, c.receiver+"."+c.text)
		}
	}
	if lines = append(w.declarations(wordsOf(lines...)), lines...); len(lines) == 0 {
		lines = []string{"pass"}
	}
	return "def apply_schedule(pipeline):\n    " + strings.Join(lines, "\n    ") + "\n"
}

// Directives is the calls in Source, one by one.
func (w *Writer) Directives() []string {
	return ir.Map(w.calls, func(c call) string { return c.receiver + "." + c.text })
}

var (
	word          = regexp.MustCompile(`\.?\w+`)
	notIdentifier = regexp.MustCompile(`[^A-Za-z0-9]+`)
	reservedNames = strings.Fields(`hl pipeline guard map False None True and as assert async await break class continue
		def del elif else except finally for from global if import in is lambda nonlocal not or pass raise return try
		while with yield`)
)

// wordsOf finds the names that some code uses. Those of attributes keep their dots.
func wordsOf(code ...string) map[string]bool {
	words := map[string]bool{}
	for _, each := range word.FindAllString(strings.Join(code, " "), -1) {
		words[each] = true
	}
	return words
}

// identifier is an unused Python name that resembles a user's name.
func (p *python) identifier(name string) string {
	base := strings.Trim(notIdentifier.ReplaceAllString(def.StableName(name), "_"), "_")
	if base == "" || base[0] <= '9' || slices.Contains(reservedNames, base) {
		base = "v_" + base
	}
	name = base
	for i := 2; p.taken[name]; i++ {
		name = fmt.Sprint(base, "_", i)
	}
	p.taken[name] = true
	return name
}

// funcName is the Python name of a Func.
func (w *Writer) funcName(index int) string {
	if w.funcNames[index] == "" {
		w.funcNames[index] = w.identifier(w.funcs[index].Name)
	}
	return w.funcNames[index]
}

// names is funcName for a list of variables.
func (w *Writer) names(vars ...def.Var) string {
	return strings.Join(ir.Map(vars, func(v def.Var) string {
		if v == def.Outermost {
			return "hl.Var.outermost()"
		}
		if w.varNames[v] == "" {
			w.varNames[v], w.vars = w.identifier(v.Name), append(w.vars, v)
		}
		return w.varNames[v]
	}), ", ")
}

// sizes prints the last arguments of a directive that splits: the factors of some splits, and their one tail.
func sizes(splits ...def.Split) string {
	text := strings.Join(ir.Map(splits, func(s def.Split) string { return fmt.Sprint(s.Factor.Value.Int()) }), ", ")
	switch tail := splits[0].Tail; tail {
	case def.TailAuto:
		return text
	case def.GuardWithIf:
		return text + ", guard"
	default:
		return text + ", hl.TailStrategy." + tail.String()
	}
}
