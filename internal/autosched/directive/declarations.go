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

// How a printed schedule finds its Funcs and variables in a pipeline that is built anew: by name if that is the user's
// own, and otherwise by position.

// listing is some variables of the definitions, and the method of a Func that lists them.
type listing struct {
	function int
	method   string
	vars     []def.Var
}

func listingsOf(funcs []*def.Func) (listings []listing) {
	for i, f := range funcs {
		listings = append(listings, listing{i, "args()", f.Args})
		for update, stage := range f.Stages[1:] {
			vars := ir.Map(stage.Domain, func(r def.Range) def.Var { return r.Var })
			listings = append(listings, listing{i, fmt.Sprintf("rvars(%d)", update), vars})
		}
	}
	return listings
}

var plainName = regexp.MustCompile(`^[\w.$]+$`)

// declarations binds the names that are among some words.
func (w *Writer) declarations(words map[string]bool) []string {
	var byPosition, pure, reduction, lines []string
	var pureNames, reductionNames []string
	listed := map[def.Var]bool{}
	for _, v := range w.vars {
		name := w.varNames[v]
		switch l := w.listingFor(v, words); {
		case !words[name] || listed[v]:
		case l != nil:
			words[w.funcName(l.function)] = true
			names := ir.Map(l.vars, func(each def.Var) string {
				if listed[each] || !words[w.varNames[each]] || w.listingFor(each, words) == nil {
					return "_"
				}
				listed[each] = true
				return w.varNames[each]
			})
			byPosition = append(byPosition, fmt.Sprintf("%s = %s.%s", unpacked(names), w.funcName(l.function), l.method))
		case v.Reduction:
			reduction, reductionNames = append(reduction, name), append(reductionNames, strconv.QuoteToASCII(v.Name))
		case plainName.MatchString(v.Name):
			pure, pureNames = append(pure, name), append(pureNames, v.Name)
		default:
			lines = append(lines, fmt.Sprintf("%s = hl.Var(%s)", name, strconv.QuoteToASCII(v.Name)))
		}
	}
	if words["guard"] {
		lines = append(lines, "guard = hl.TailStrategy.GuardWithIf")
	}
	return slices.Concat(w.funcDeclarations(words), byPosition,
		assignments(pure, pureNames, func(names []string) string { return `hl.vars("` + strings.Join(names, " ") + `")` }),
		assignments(reduction, reductionNames, func(names []string) string {
			return "map(hl.RVar, [" + strings.Join(names, ", ") + "])"
		}), lines)
}

// listingFor says where to find a variable that its name will not do for, in a Func that is declared anyway if it can.
func (w *Writer) listingFor(v def.Var, words map[string]bool) (found *listing) {
	if !v.Reduction && def.StableName(v.Name) == v.Name {
		return nil
	}
	for i, l := range w.listings {
		if slices.Contains(l.vars, v) && (found == nil || !words[w.funcNames[found.function]]) {
			found = &w.listings[i]
		}
	}
	return found
}

func (w *Writer) funcDeclarations(words map[string]bool) []string {
	var names, keys []string
	originals := w.funcs[:w.originals]
	for i, f := range originals {
		if !words[w.funcNames[i]] {
			continue
		}
		key, isNamesake := strconv.Itoa(i), func(other *def.Func) bool { return other != f && other.Name == f.Name }
		if plainName.MatchString(f.Name) && def.StableName(f.Name) == f.Name && !slices.ContainsFunc(originals, isNamesake) {
			key = strconv.Quote(f.Name)
		}
		names, keys = append(names, w.funcNames[i]), append(keys, key)
	}
	lookUp := func(keys []string) string { return "pipeline.funcs(" + strings.Join(keys, ", ") + ")" }
	lines := assignments(names, keys, lookUp)
	if len(lines) > 0 {
		lines[0] = fmt.Sprintf("%s, printed_for=%q)", strings.TrimSuffix(lines[0], ")"), w.structure)
	}
	return lines
}

// assignments unpacks lists into some names, as many at a time as fit a line.
func assignments(names, keys []string, list func(keys []string) string) (lines []string) {
	line := func(count int) string { return unpacked(names[:count]) + " = " + list(keys[:count]) }
	for len(names) > 0 {
		count := 1
		for count < len(names) && len(line(count+1)) <= chainColumns {
			count++
		}
		lines, names, keys = append(lines, line(count)), names[count:], keys[count:]
	}
	return lines
}

func unpacked(names []string) string {
	if len(names) == 1 {
		return "[" + names[0] + "]"
	}
	return strings.Join(names, ", ")
}
