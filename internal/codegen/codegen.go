// Package codegen is the printer that the CPU's C and the GPU's CUDA C++ share. Packages cpu and cuda below it
// each add a [Dialect].
//
// It rewrites each operation whose meaning C lacks into primitives (expand.go), gives every primitive a name in
// the outermost scope that can hold it (function.go), and prints it as a scalar (scalar.go). The text is the same
// for equal kernels and holds no name that a user chose.
//
// Printing adds nodes to the kernels' pool, so nothing else may use that pool meanwhile.
package codegen

import (
	"fmt"
	"slices"
	"strings"

	"halgo/internal/ir"
	"halgo/internal/plan"
)

// Unit is the text of one kernel, with its tasks and the helpers that they use.
type Unit struct {
	*Target
	Kernel  *ir.Kernel
	Text    strings.Builder
	helpers []string // each after those it uses
	names   int

	SymbolTypes map[ir.Referent]ir.Type // of the symbols used so far
}

// NewUnit starts the text of a kernel.
func (t *Target) NewUnit(kernel *ir.Kernel) *Unit {
	return &Unit{Target: t, Kernel: kernel, SymbolTypes: map[ir.Referent]ir.Type{}}
}

// Need adds a type, macro or function to the top of the source, unless it is there.
func (u *Unit) Need(format string, args ...any) {
	if helper := fmt.Sprintf(format, args...); !slices.Contains(u.helpers, helper) {
		u.helpers = append(u.helpers, helper)
	}
}

// NeedAllOf is Need for all that another unit needs.
func (u *Unit) NeedAllOf(other *Unit) {
	for _, helper := range other.helpers {
		u.Need("%s", helper)
	}
}

// NeedFunction is Need for a function, which is to be inlined.
func (u *Unit) NeedFunction(format string, args ...any) {
	u.Need("%s %s", u.InlineQualifiers, fmt.Sprintf(format, args...))
}

// NewName gives an identifier that the unit has not used.
func (u *Unit) NewName(prefix string) string {
	u.names++
	return fmt.Sprint(prefix, u.names)
}

// unprintable is the panic for IR that lowering should not have left.
type unprintable string

// Refuse makes the panic that [Target.Sources] turns into an error.
func Refuse(format string, args ...any) any { return unprintable(fmt.Sprintf(format, args...)) }

// Starting a compiler costs about as much as compiling this much text.
const sourceBytes = 6 << 10

// maxSources bounds the number of compiler runs and of libraries or modules to load.
const maxSources = 8

// Sources has print write the text of each kernel, and deals those into sources that can be compiled side by side.
func (t *Target) Sources(kernels []*ir.Kernel, print func(*Unit)) ([]plan.Source, error) {
	var units []*Unit
	total := 0
	for _, kernel := range kernels {
		u := t.NewUnit(kernel)
		if err := u.try(print); err != nil {
			return nil, err
		}
		units = append(units, u)
		total += u.Text.Len()
	}
	groups := balance(units, min(len(units), maxSources, 1+total/(2*sourceBytes)))
	return ir.Map(groups, t.join), nil
}

func (u *Unit) try(print func(*Unit)) (err error) {
	defer func() {
		switch problem := recover().(type) {
		case nil:
		case unprintable:
			err = fmt.Errorf("internal error: cannot generate code for %s: %s", u.Kernel.Label, problem)
		default:
			panic(problem)
		}
	}()
	print(u)
	return nil
}

// balance deals units into groups of about equal size, the largest first.
func balance(units []*Unit, count int) [][]*Unit {
	slices.SortStableFunc(units, func(a, b *Unit) int { return b.Text.Len() - a.Text.Len() })
	groups, sizes := make([][]*Unit, count), make([]int, count)
	for _, u := range units {
		least := slices.Index(sizes, slices.Min(sizes))
		groups[least] = append(groups[least], u)
		sizes[least] += u.Text.Len()
	}
	return groups
}

func (t *Target) join(group []*Unit) plan.Source {
	source := plan.Source{Flags: t.Flags}
	var all Unit
	for _, u := range group {
		all.NeedAllOf(u)
		all.Text.WriteString(u.Text.String())
		source.Kernels = append(source.Kernels, u.Kernel)
	}
	source.Text = t.Header + scalarTypes + strings.Join(all.helpers, "\n") + "\n" + all.Text.String()
	return source
}
