package autosched

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// step is one directive, to be applied to a table of Funcs that it may add to.
type step func(funcs *[]*def.Func) error

// writer gives directives to a graph, and records them both as steps and as Python.
type writer struct {
	funcs  []*def.Func
	steps  []step
	err    error
	sweeps []sweep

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

func newWriter(funcs []*def.Func) *writer {
	w := &writer{
		funcs: slices.Clone(funcs), funcNames: map[int]string{}, varNames: map[def.Var]string{},
		places: map[def.Var]place{}, taken: map[string]bool{},
	}
	for i, f := range funcs {
		for k, v := range f.Args {
			w.places[v] = place{i, fmt.Sprintf("args()[%d]", k)}
		}
		for update, stage := range f.Stages[1:] {
			for k, r := range stage.Domain {
				w.places[r.Var] = place{i, fmt.Sprintf("rvars(%d)[%d]", update, k)}
			}
		}
	}
	return w
}

func (w *writer) source() string {
	lines := slices.Concat(w.declarations, w.lines)
	if len(lines) == 0 {
		lines = []string{"pass"}
	}
	return "def apply_schedule(pipeline):\n    " + strings.Join(lines, "\n    ") + "\n"
}

var (
	notIdentifier = regexp.MustCompile(`[^A-Za-z0-9]+`)
	reservedNames = strings.Fields(`hl pipeline False None True and as assert async await break class continue def del
		elif else except finally for from global if import in is lambda nonlocal not or pass raise return try while with yield`)
)

// identifier is an unused Python name that resembles a user's name.
func (w *writer) identifier(name string) string {
	base := strings.Trim(notIdentifier.ReplaceAllString(name, "_"), "_")
	if base == "" || base[0] <= '9' || slices.Contains(reservedNames, base) {
		base = "v_" + base
	}
	name = base
	for i := 2; w.taken[name]; i++ {
		name = fmt.Sprint(base, "_", i)
	}
	w.taken[name] = true
	return name
}

func (w *writer) funcName(index int) string {
	if w.funcNames[index] == "" {
		w.funcNames[index] = w.identifier(w.funcs[index].Name)
		w.declarations = append(w.declarations, fmt.Sprintf("%s = pipeline.get_func(%d)", w.funcNames[index], index))
	}
	return w.funcNames[index]
}

func (w *writer) names(vars ...def.Var) string {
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

// record applies a step and prints it as a method call, chained to the last line where that fits.
func (w *writer) record(receiver, call string, apply step) {
	if w.err != nil {
		return
	}
	w.err, w.steps, w.directives = apply(&w.funcs), append(w.steps, apply), append(w.directives, receiver+"."+call)
	if last := len(w.lines) - 1; receiver == w.receiver && len(w.lines[last])+len(call) < 100 {
		w.lines[last] += "." + call
	} else {
		w.lines, w.receiver = append(w.lines, receiver+"."+call), receiver
	}
}

// cursor writes directives for one stage, or for its Func.
type cursor struct {
	*writer
	function, index int
}

func (w *writer) at(s *stage) cursor { return cursor{w, s.owner.index, s.index} }

func (c cursor) f() *def.Func { return c.funcs[c.function] }

func (c cursor) update(index int) cursor { return cursor{c.writer, c.function, index} }

func (c cursor) stageName() string {
	if c.index == 0 {
		return c.funcName(c.function)
	}
	return fmt.Sprintf("%s.update(%d)", c.funcName(c.function), c.index-1)
}

func (c cursor) onStage(call string, apply func(*def.Stage) error) {
	c.record(c.stageName(), call, func(funcs *[]*def.Func) error { return apply((*funcs)[c.function].Stages[c.index]) })
}

func (c cursor) onFunc(call string, apply func(f *def.Func, funcs []*def.Func) error) {
	c.record(c.funcName(c.function), call, func(funcs *[]*def.Func) error { return apply((*funcs)[c.function], *funcs) })
}

// fresh is a variable named after v that no stage of the Func has used.
func (c cursor) fresh(v def.Var, suffix string) def.Var {
	used := func(s *def.Stage) bool {
		mentions := func(split def.Split) bool { return split.Old == v || split.Outer == v || split.Inner == v }
		return s.LoopIndex(v) >= 0 || slices.ContainsFunc(s.Splits, mentions) || slices.Contains(s.Func.Args, v)
	}
	for v.Name += "_" + suffix; slices.ContainsFunc(c.f().Stages, used); {
		v.Name += "_"
	}
	return v
}

// split cuts an inner variable off v, which keeps its name.
func (c cursor) split(v def.Var, suffix string, factor float64, tail def.Tail) def.Var {
	return c.splitAs(v, c.fresh(v, suffix), factor, tail)
}

func (c cursor) splitAs(v, inner def.Var, factor float64, tail def.Tail) def.Var {
	call := ""
	if tail != def.TailAuto {
		call = ", hl.TailStrategy." + tail.String()
	}
	call = fmt.Sprintf("split(%s, %d%s)", c.names(v, v, inner), int64(factor), call)
	c.onStage(call, func(s *def.Stage) error { return s.Split(v, v, inner, ir.Int(int64(factor)), tail) })
	return inner
}

func (c cursor) renamed(v def.Var, suffix string) def.Var {
	renamed := c.fresh(v, suffix)
	c.onStage("rename("+c.names(v, renamed)+")", func(s *def.Stage) error { return s.Rename(v, renamed) })
	return renamed
}

// reductionVars lists the stage's reduction loops as they now are, but for some.
func (c cursor) reductionVars(except ...def.Var) []def.Var {
	var vars []def.Var
	for _, loop := range c.f().Stages[c.index].Loops {
		if loop.Var.Reduction && !slices.Contains(except, loop.Var) {
			vars = append(vars, loop.Var)
		}
	}
	return vars
}

// fuse makes one variable of several, the innermost first.
func (c cursor) fuse(vars ...def.Var) def.Var {
	fused := vars[0]
	for _, outer := range vars[1:] {
		inner, next := fused, c.fresh(vars[0], "f")
		next.Reduction = inner.Reduction || outer.Reduction
		c.onStage("fuse("+c.names(inner, outer, next)+")", func(s *def.Stage) error { return s.Fuse(inner, outer, next) })
		fused = next
	}
	return fused
}

// reorder puts the loops in an order, innermost first, unless they are in it.
func (c cursor) reorder(lists ...[]def.Var) {
	vars, stage := slices.Concat(lists...), c.f().Stages[c.index]
	if !slices.IsSortedFunc(vars, func(a, b def.Var) int { return stage.LoopIndex(a) - stage.LoopIndex(b) }) {
		c.onStage("reorder("+c.names(vars...)+")", func(s *def.Stage) error { return s.Reorder(vars...) })
	}
}

func (c cursor) mark(kind ir.LoopKind, vars ...def.Var) {
	for _, v := range vars {
		c.onStage(def.MarkNames[kind]+"("+c.names(v)+")", func(s *def.Stage) error { return s.Mark(kind, v) })
	}
}

// unrolled cuts off a loop of some iterations, and unrolls it. It is legal whatever the extent.
func (c cursor) unrolled(v def.Var, count float64) def.Var {
	inner := c.split(v, "u", count, def.GuardWithIf)
	c.mark(ir.Unrolled, inner)
	return inner
}

func (c cursor) atomic() {
	c.onStage("atomic()", func(s *def.Stage) error { return s.MakeAtomic(false) })
}

func (c cursor) singleThread() { c.onStage("gpu_single_thread()", (*def.Stage).GPUSingleThread) }

// rfactor returns the update of the new Func, and the dimensions that the preserved loops became.
func (c cursor) rfactor(loops ...def.Var) (cursor, []def.Var) {
	var preserved []def.Preserved
	var dims []def.Var
	var pairs []string
	for _, r := range loops {
		dim := c.fresh(def.Var{Name: r.Name}, "p")
		preserved, dims = append(preserved, def.Preserved{RVar: r, Var: dim}), append(dims, dim)
		pairs = append(pairs, "("+c.names(r, dim)+")")
	}
	name, index := c.identifier(c.f().Name+"_partial"), len(c.funcs)
	c.record(name+" = "+c.stageName(), "rfactor(["+strings.Join(pairs, ", ")+"])", func(funcs *[]*def.Func) error {
		partial, err := (*funcs)[c.function].Stages[c.index].RFactor(preserved...)
		*funcs = append(*funcs, partial)
		return err
	})
	if c.err != nil {
		return c, dims
	}
	c.funcNames[index] = name
	return cursor{c.writer, index, 1}, dims
}

// wrapper makes a Func that the callers, or all of them if there are none, read in this one's place.
func (c cursor) wrapper(callers []int) cursor {
	name, index := c.identifier(c.f().Name+"_wrapper"), len(c.funcs)
	c.record(name+" = "+c.funcName(c.function), "in_("+strings.Join(ir.Map(callers, c.funcName), "")+")", func(funcs *[]*def.Func) error {
		wrapper, err := (*funcs)[c.function].In(ir.Map(callers, func(index int) *def.Func { return (*funcs)[index] })...)
		*funcs = append(*funcs, wrapper)
		return err
	})
	if c.err != nil {
		return c
	}
	c.funcNames[index] = name
	return cursor{c.writer, index, 0}
}

// wrap makes a node stand for a wrapper of its Func, which itself stays inline.
func (w *writer) wrap(n *node) {
	var callers []int
	if n.wrappedFor != nil {
		callers = []int{n.wrappedFor.source}
	}
	if wrapper := (cursor{w, n.index, 0}).wrapper(callers); w.err == nil {
		n.index, n.f = wrapper.function, wrapper.f()
		n.stages[0].Stage = n.f.Stages[0]
	}
}

func (c cursor) computeRoot() {
	c.onFunc("compute_root()", func(f *def.Func, _ []*def.Func) error { return f.SetComputeAt(def.LoopLevel{Kind: def.Root}) })
}

// level is a loop of a stage.
type level struct {
	cursor
	def.Var
}

func (c cursor) computeAt(at level) { c.setLevel("compute_at", (*def.Func).SetComputeAt, at) }
func (c cursor) storeAt(at level)   { c.setLevel("store_at", (*def.Func).SetStoreAt, at) }

func (c cursor) setLevel(directive string, set func(*def.Func, def.LoopLevel) error, at level) {
	c.onFunc(fmt.Sprintf("%s(%s, %s)", directive, c.funcName(at.function), c.names(at.Var)), func(f *def.Func, funcs []*def.Func) error {
		return set(f, def.LoopLevel{Kind: def.AtLoop, Func: funcs[at.function], Stage: -1, Var: at.Var})
	})
}

func (c cursor) computeWith(at level) {
	c.record(c.stageName(), fmt.Sprintf("compute_with(%s, %s)", at.stageName(), c.names(at.Var)), func(funcs *[]*def.Func) error {
		return (*funcs)[c.function].Stages[c.index].FuseWith(def.LoopLevel{Kind: def.AtLoop, Func: (*funcs)[at.function], Stage: at.index, Var: at.Var})
	})
}

// storeInnermost makes one dimension contiguous.
func (c cursor) storeInnermost(v def.Var) {
	if args := c.f().Args; slices.Index(args, v) > 0 {
		order := append([]def.Var{v}, slices.DeleteFunc(slices.Clone(args), func(other def.Var) bool { return other == v })...)
		c.onFunc("reorder_storage("+c.names(order...)+")", func(f *def.Func, _ []*def.Func) error { return f.ReorderStorage(order...) })
	}
}

func (c cursor) storeInShared() {
	c.onFunc("store_in(hl.MemoryType.GPUShared)", func(f *def.Func, _ []*def.Func) error { return f.StoreIn(def.MemoryGPUShared) })
}

func (c cursor) alignBounds(v def.Var, modulus float64) {
	c.onFunc(fmt.Sprintf("align_bounds(%s, %d)", c.names(v), int64(modulus)), func(f *def.Func, _ []*def.Func) error {
		return f.AlignBounds(v, ir.Int(int64(modulus)), ir.Int(0))
	})
}

func one(v def.Var) []def.Var { return []def.Var{v} }
