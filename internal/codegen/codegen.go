// Package codegen prints kernels as C for the CPU and as CUDA C++ for the GPU.
//
// One printer serves both. It rewrites each operation whose meaning C lacks into primitives (expand.go),
// gives every primitive a name in the outermost scope that can hold it (function.go), and prints it as a
// scalar (scalar.go) or, inside a vectorized loop, as a vector (vector_*.go). The text is the same for
// equal kernels and holds no name that a user chose.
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

// Options are the settings that emitted code depends on.
type Options struct {
	Features     []string // Halide's names for CPU instruction sets; nil for the host's
	StrictFloat  bool     // never fuse a multiplication with an addition
	Sanitize     bool     // make only accesses that AddressSanitizer can see
	WideOffsets  bool     // offsets may not fit 32 bits
	Architecture int      // of the GPU: 90 for sm_90
}

// CPU prints the kernels that run on the CPU, and skips the others.
func CPU(kernels []*ir.Kernel, o Options) ([]plan.Source, error) {
	t := &target{Options: o, isa: instructionSetOf(o.Features)}
	return t.sources(kernels, plan.ABI+scalarTypes, t.cpuFlags(), (*unit).cpuKernel)
}

// CUDA prints the kernels that run on the GPU, and skips the others.
func CUDA(kernels []*ir.Kernel, o Options) ([]plan.Source, error) {
	t := &target{Options: o, cuda: true}
	return t.sources(kernels, scalarTypes, []string{fmt.Sprint("--fmad=", !o.StrictFloat)}, (*unit).cudaKernel)
}

// target is the dialect and the machine that code is printed for.
type target struct {
	Options
	cuda bool
	isa  instructionSet
}

// unit is the text of one kernel, with its tasks and the helpers that they use.
type unit struct {
	*target
	kernel  *ir.Kernel
	text    strings.Builder
	helpers []string // each after those it uses
	names   int

	symbolTypes map[ir.Referent]ir.Type // of the symbols used so far
}

func (t *target) newUnit(kernel *ir.Kernel) *unit {
	return &unit{target: t, kernel: kernel, symbolTypes: map[ir.Referent]ir.Type{}}
}

// need adds a type, macro or function to the top of the source, unless it is there.
func (u *unit) need(format string, args ...any) {
	if helper := fmt.Sprintf(format, args...); !slices.Contains(u.helpers, helper) {
		u.helpers = append(u.helpers, helper)
	}
}

// needFunction is need for a function, which is to be inlined.
func (u *unit) needFunction(format string, args ...any) {
	qualifiers := "static inline "
	if u.cuda {
		qualifiers = "static __device__ inline "
	}
	u.need("%s%s", qualifiers, fmt.Sprintf(format, args...))
}

func (u *unit) newName(prefix string) string {
	u.names++
	return fmt.Sprint(prefix, u.names)
}

// unprintable is the panic for IR that lowering should not have left.
type unprintable string

func refuse(format string, args ...any) unprintable { return unprintable(fmt.Sprintf(format, args...)) }

// Starting a compiler costs about as much as compiling this much text.
const sourceBytes = 6 << 10

// maxSources bounds the number of compiler runs and of libraries or modules to load.
const maxSources = 8

func (t *target) sources(kernels []*ir.Kernel, header string, flags []string, print func(*unit)) ([]plan.Source, error) {
	var units []*unit
	total := 0
	for _, kernel := range kernels {
		if (kernel.CUDA != nil) != t.cuda {
			continue
		}
		u := t.newUnit(kernel)
		if err := u.try(print); err != nil {
			return nil, err
		}
		units = append(units, u)
		total += u.text.Len()
	}
	groups := balance(units, min(len(units), maxSources, 1+total/(2*sourceBytes)))
	return ir.Map(groups, func(group []*unit) plan.Source { return join(header, flags, group) }), nil
}

func (u *unit) try(print func(*unit)) (err error) {
	defer func() {
		switch problem := recover().(type) {
		case nil:
		case unprintable:
			err = fmt.Errorf("internal error: cannot generate code for %s: %s", u.kernel.Label, problem)
		default:
			panic(problem)
		}
	}()
	print(u)
	return nil
}

// balance deals units into groups of about equal size, the largest first.
func balance(units []*unit, count int) [][]*unit {
	slices.SortStableFunc(units, func(a, b *unit) int { return b.text.Len() - a.text.Len() })
	groups, sizes := make([][]*unit, count), make([]int, count)
	for _, u := range units {
		least := slices.Index(sizes, slices.Min(sizes))
		groups[least] = append(groups[least], u)
		sizes[least] += u.text.Len()
	}
	return groups
}

func join(header string, flags []string, group []*unit) plan.Source {
	source := plan.Source{Flags: flags}
	var all unit
	for _, u := range group {
		for _, helper := range u.helpers {
			all.need("%s", helper)
		}
		all.text.WriteString(u.text.String())
		source.Kernels = append(source.Kernels, u.kernel)
	}
	source.Text = header + strings.Join(all.helpers, "\n") + "\n" + all.text.String()
	return source
}
