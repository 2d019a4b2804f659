package directive

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// chainColumns is the length of line at which a chain of calls ends.
const chainColumns = 100

// python is the text of a schedule, and the names in it.
type python struct {
	funcNames    map[int]string
	varNames     map[def.Var]string
	places       map[def.Var]place // of the variables that the definitions have
	taken        map[string]bool
	declarations []string
	directives   []string
	lines        []string
	receiver     string // of the last line, if more directives can be chained to it
}

// place is where Python finds a variable without its name, which may be one that halgo made up and
// so be another when the pipeline is built again.
type place struct {
	function int
	accessor string
}

func newPython(funcs []*def.Func) python {
	places := map[def.Var]place{}
	for i, f := range funcs {
		for k, v := range f.Args {
			places[v] = place{i, fmt.Sprintf("args()[%d]", k)}
		}
		for update, stage := range f.Stages[1:] {
			for k, r := range stage.Domain {
				places[r.Var] = place{i, fmt.Sprintf("rvars(%d)[%d]", update, k)}
			}
		}
	}
	return python{funcNames: map[int]string{}, varNames: map[def.Var]string{}, places: places, taken: map[string]bool{}}
}

// Source is Python that defines apply_schedule(pipeline).
func (w *Writer) Source() string {
	lines := slices.Concat(w.declarations, w.lines)
	if len(lines) == 0 {
		lines = []string{"pass"}
	}
	return "def apply_schedule(pipeline):\n    " + strings.Join(lines, "\n    ") + "\n"
}

// Directives is the calls in Source, one by one.
func (w *Writer) Directives() []string { return w.directives }

// print adds a method call, chained to the last line where that fits.
func (p *python) print(receiver, call string) {
	p.directives = append(p.directives, receiver+"."+call)
	if last := len(p.lines) - 1; receiver == p.receiver && len(p.lines[last])+len(call) < chainColumns {
		p.lines[last] += "." + call
	} else {
		p.lines, p.receiver = append(p.lines, receiver+"."+call), receiver
	}
}

var (
	notIdentifier = regexp.MustCompile(`[^A-Za-z0-9]+`)
	reservedNames = strings.Fields(`hl pipeline False None True and as assert async await break class continue def del
		elif else except finally for from global if import in is lambda nonlocal not or pass raise return try while
		with yield`)
)

// identifier is an unused Python name that resembles a user's name.
func (p *python) identifier(name string) string {
	base := strings.Trim(notIdentifier.ReplaceAllString(name, "_"), "_")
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

// funcName is the Python name of a Func, which it declares on first use.
func (w *Writer) funcName(index int) string {
	if w.funcNames[index] == "" {
		w.funcNames[index] = w.identifier(w.funcs[index].Name)
		w.declarations = append(w.declarations, fmt.Sprintf("%s = pipeline.get_func(%d)", w.funcNames[index], index))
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
			class := map[bool]string{false: "Var", true: "RVar"}[v.Reduction]
			value := fmt.Sprintf("hl.%s(%s)", class, strconv.QuoteToASCII(v.Name))
			if at, isDefined := w.places[v]; isDefined {
				value = w.funcName(at.function) + "." + at.accessor
			}
			w.varNames[v] = w.identifier(v.Name)
			w.declarations = append(w.declarations, w.varNames[v]+" = "+value)
		}
		return w.varNames[v]
	}), ", ")
}
