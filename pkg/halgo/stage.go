package halgo

import (
	"cmp"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Stage is one definition of a Func, or a specialization of one. Its directives shape its loops,
// and its Func keeps their errors.
type Stage struct {
	fn    *def.Func
	stage *def.Stage // nil for the pure definition, which may not exist yet
}

// TailStrategy is what a split does when its factor does not divide the extent. The directives
// that split take at most one, last.
type TailStrategy = def.Tail

// The strategies.
const (
	TailAuto             = def.TailAuto
	RoundUp              = def.RoundUp
	GuardWithIf          = def.GuardWithIf
	Predicate            = def.Predicate
	PredicateLoads       = def.PredicateLoads
	PredicateStores      = def.PredicateStores
	ShiftInwards         = def.ShiftInwards
	ShiftInwardsAndBlend = def.ShiftInwardsAndBlend
	RoundUpAndBlend      = def.RoundUpAndBlend
)

// LoopKind is how a loop's iterations run.
type LoopKind = ir.LoopKind

// The kinds of loop.
const (
	Serial     = ir.Serial
	Parallel   = ir.Parallel
	Vectorized = ir.Vectorized
	Unrolled   = ir.Unrolled
	GPUBlock   = ir.GPUBlock
	GPUThread  = ir.GPUThread
	GPULane    = ir.GPULane
)

// Partition says whether a loop gets a separate interior, free of boundary logic.
type Partition = ir.Partition

// The policies.
const (
	PartitionAuto   = ir.PartitionAuto
	PartitionNever  = ir.PartitionNever
	PartitionAlways = ir.PartitionAlways
)

// Err is the first error of a call on the Func or any of its stages.
func (s Stage) Err() error { return faultOf(s.fn, false) }

// TakeErr returns Err and clears it.
func (s Stage) TakeErr() error { return faultOf(s.fn, true) }

// Func is the Func that s belongs to.
func (s Stage) Func() Func { return funcOf(s.fn) }

func (s Stage) resolve() (*def.Stage, error) {
	if s.fn == nil {
		return nil, errZeroValue
	}
	if s.stage == nil {
		return s.fn.Pure()
	}
	if index := s.stage.Index; index >= len(s.fn.Stages) || !slices.Contains(s.fn.Stages[index].Variants(), s.stage) {
		return nil, lang.Errorf("This definition of %q has been rewritten by another directive. Ask the Func for it again.",
			s.fn)
	}
	return s.stage, nil
}

func inspect[Result any](s Stage, get func(*def.Stage) Result) Result {
	return read(s.fn, func() (result Result) {
		if stage, err := s.resolve(); err == nil {
			return get(stage)
		}
		return result
	})
}

// Name is the Func's name, followed by ".update(N)" for an update.
func (s Stage) Name() string { return inspect(s, (*def.Stage).Name) }

// Args is the left side of the definition.
func (s Stage) Args() []Expr {
	return inspect(s, func(stage *def.Stage) []Expr { return exprsOf(stage.Args) })
}

// Values is the right side of the definition.
func (s Stage) Values() []Expr {
	return inspect(s, func(stage *def.Stage) []Expr { return exprsOf(stage.Values) })
}

// RDom is the domain of an update, or the zero RDom.
func (s Stage) RDom() RDom {
	return inspect(s, func(stage *def.Stage) RDom { return RDom{stage.RDom} })
}

// Loops names the current loops, from the innermost to Outermost.
func (s Stage) Loops() []LoopVar {
	return inspect(s, func(stage *def.Stage) []LoopVar {
		return ir.Map(stage.Loops, func(loop def.Loop) LoopVar { return namedLoop(loop.Var) })
	})
}

// ArgumentList prints Loops as error messages do.
func (s Stage) ArgumentList() string { return inspect(s, (*def.Stage).ArgumentList) }

// direct applies a directive, all of it or none. Operands arrive converted.
func (s Stage) direct(directive func(*def.Stage, []*ir.Expr) error, operands ...any) Stage {
	nodes, err := convertAll(operands, nodeOf)
	change(s.fn, err, func() error {
		stage, err := s.resolve()
		if err != nil {
			return err
		}
		return directive(stage, nodes)
	})
	return s
}

// Split replaces old by an outer loop and an inner one of factor iterations.
func (s Stage) Split(old, outer, inner LoopVar, factor any, tail ...TailStrategy) Stage {
	v := loopVarsOf([]LoopVar{old, outer, inner})
	return s.direct(func(stage *def.Stage, n []*ir.Expr) error {
		return stage.Split(v[0], v[1], v[2], n[0], cmp.Or(tail...))
	}, factor)
}

// Fuse replaces two loops by one.
func (s Stage) Fuse(inner, outer, fused LoopVar) Stage {
	v := loopVarsOf([]LoopVar{inner, outer, fused})
	return s.direct(func(stage *def.Stage, _ []*ir.Expr) error { return stage.Fuse(v[0], v[1], v[2]) })
}

// Rename gives a loop another name.
func (s Stage) Rename(old, renamed LoopVar) Stage {
	from, to := loopVarOf(old), loopVarOf(renamed)
	return s.direct(func(stage *def.Stage, _ []*ir.Expr) error { return stage.Rename(from, to) })
}

// Reorder arranges the given loops, innermost first, in the places that they hold.
func (s Stage) Reorder(vars ...LoopVar) Stage {
	v := loopVarsOf(vars)
	return s.direct(func(stage *def.Stage, _ []*ir.Expr) error { return stage.Reorder(v...) })
}

// Axis describes the split of one dimension of a tile. A nil Outer keeps the name of Var.
type Axis struct {
	Var, Outer, Inner LoopVar
	Factor            any
	Tail              TailStrategy
}

func (s Stage) tile(directive func(*def.Stage, ...def.Split) error, axes []Axis) Stage {
	splits := ir.Map(axes, func(a Axis) def.Split {
		return def.Split{
			Old: loopVarOf(a.Var), Outer: loopVarOf(cmp.Or(a.Outer, a.Var)), Inner: loopVarOf(a.Inner), Tail: a.Tail,
		}
	})
	return s.direct(func(stage *def.Stage, factors []*ir.Expr) error {
		for i := range splits {
			splits[i].Factor = factors[i]
		}
		return directive(stage, splits...)
	}, ir.Map(axes, func(a Axis) any { return a.Factor })...)
}

// Tile splits each axis and moves the inner loops inside all the outer ones.
func (s Stage) Tile(axes ...Axis) Stage { return s.tile((*def.Stage).Tile, axes) }

// GPUTile is Tile with blocks for the outer loops and threads for the inner ones.
func (s Stage) GPUTile(axes ...Axis) Stage { return s.tile((*def.Stage).GPUTile, axes) }

// Mark sets how the given loops run.
func (s Stage) Mark(kind LoopKind, vars ...LoopVar) Stage {
	v := loopVarsOf(vars)
	return s.direct(func(stage *def.Stage, _ []*ir.Expr) error { return stage.Mark(kind, v...) })
}

func (s Stage) splitAndMark(kind LoopKind, loop LoopVar, factor any, tail []TailStrategy) Stage {
	v := loopVarOf(loop)
	return s.direct(func(stage *def.Stage, n []*ir.Expr) error {
		return stage.SplitAndMark(kind, v, n[0], cmp.Or(tail...))
	}, factor)
}

// Vectorize splits v and vectorizes the inner loop. The outer one keeps the name.
func (s Stage) Vectorize(v LoopVar, lanes any, tail ...TailStrategy) Stage {
	return s.splitAndMark(Vectorized, v, lanes, tail)
}

// Unroll splits v and unrolls the inner loop. The outer one keeps the name.
func (s Stage) Unroll(v LoopVar, factor any, tail ...TailStrategy) Stage {
	return s.splitAndMark(Unrolled, v, factor, tail)
}

// Parallel splits v into tasks and runs those on threads. The outer loop keeps the name.
func (s Stage) Parallel(v LoopVar, taskSize any, tail ...TailStrategy) Stage {
	return s.splitAndMark(Parallel, v, taskSize, tail)
}

// GPUSingleThread runs the stage in one GPU thread.
func (s Stage) GPUSingleThread() Stage {
	return s.direct(func(stage *def.Stage, _ []*ir.Expr) error { return stage.GPUSingleThread() })
}

// Partition sets the policy of the given loops, or of all if none is given.
func (s Stage) Partition(policy Partition, vars ...LoopVar) Stage {
	v := loopVarsOf(vars)
	return s.direct(func(stage *def.Stage, _ []*ir.Expr) error { return stage.Partition(policy, v...) })
}

// Atomic makes each update of an element one step, so that RVars may then run in parallel. That
// needs an associative and commutative operator, unless trusted is set.
func (s Stage) Atomic(trusted bool) Stage {
	return s.direct(func(stage *def.Stage, _ []*ir.Expr) error { return stage.MakeAtomic(trusted) })
}

// GPUCombine has a GPU combine an atomic stage's updates before they reach main memory. Each block keeps sums for
// some places in a table of so many slots, a power of two or 0. Each thread keeps so many runs of updates to one place,
// which the copies of an unrolled loop take in turn.
func (s Stage) GPUCombine(slots, runs int) Stage {
	combining := ir.Combining{Slots: slots, Runs: runs}
	return s.direct(func(stage *def.Stage, _ []*ir.Expr) error { return stage.GPUCombine(combining) })
}

// FindWinners lets the RVars of an overwrite, or of a search such as argmin, run in parallel with the same result.
// The new Funcs, minima and maxima that are computed at root, first find the iteration that decides each place.
func (s Stage) FindWinners() []Func {
	var passes []*def.Func
	s.direct(func(stage *def.Stage, _ []*ir.Expr) (err error) {
		passes, err = stage.FindWinners()
		return err
	})
	if passes == nil {
		return []Func{failedFunc(s.Err())}
	}
	return ir.Map(passes, funcOf)
}

// AllowRaceConditions lets RVars then run in parallel with no proof that this is safe.
func (s Stage) AllowRaceConditions() Stage {
	return s.direct(func(stage *def.Stage, _ []*ir.Expr) error { return stage.AllowRaceConditions() })
}

// ComputeWith shares the loops of s, from the outermost down to level, with level's stage.
func (s Stage) ComputeWith(level LoopLevel) Stage {
	return s.direct(func(stage *def.Stage, _ []*ir.Expr) error { return stage.FuseWith(level.level) })
}

// LoopAlignment says which iterations of two loops run together when ComputeWith joins them.
type LoopAlignment = def.Alignment

// The alignments. NoAlign, the default, pairs equal coordinates.
const (
	NoAlign    = def.NoAlign
	AlignStart = def.AlignStart
	AlignEnd   = def.AlignEnd
)

// AlignLoops sets how the given loops, or else all, line up with those that ComputeWith joins them to.
func (s Stage) AlignLoops(alignment LoopAlignment, vars ...LoopVar) Stage {
	v := loopVarsOf(vars)
	return s.direct(func(stage *def.Stage, _ []*ir.Expr) error { return stage.AlignLoops(alignment, v...) })
}

// Specialize gives a copy of the schedule so far, which runs when condition holds.
func (s Stage) Specialize(condition any) Stage {
	special := s
	s.direct(func(stage *def.Stage, n []*ir.Expr) (err error) {
		special.stage, err = stage.Specialize(n[0])
		return err
	}, condition)
	return special
}

// SpecializeFail makes a call fail with message when none of the specializations applies.
func (s Stage) SpecializeFail(message string) Stage {
	return s.direct(func(stage *def.Stage, _ []*ir.Expr) error { return stage.SpecializeFail(message) })
}

// Preserved is an RVar that RFactor turns into a Var.
type Preserved struct {
	RVar LoopVar
	Var  Var
}

// RFactor moves the work of an associative update to a new Func, which has one more dimension for
// each preserved RVar. The update then only merges along those.
func (s Stage) RFactor(preserved ...Preserved) Func {
	pairs := ir.Map(preserved, func(p Preserved) def.Preserved {
		return def.Preserved{RVar: loopVarOf(p.RVar), Var: p.Var.loopVar()}
	})
	var partial *def.Func
	s.direct(func(stage *def.Stage, _ []*ir.Expr) (err error) {
		partial, err = stage.RFactor(pairs...)
		return err
	})
	if partial == nil {
		return failedFunc(s.Err())
	}
	return funcOf(partial)
}

// WindowBlocks says how SlideWindow shares work between neighbouring windows.
type WindowBlocks = def.WindowBlocks

// SlideWindow moves the work of an update like f(x) += g(x + r) to new Funcs, in which neighbouring windows share
// the totals of blocks. It returns them, producers first: the terms, each level's blocks, and each level's windows
// from the coarsest to the whole one.
func (s Stage) SlideWindow(r LoopVar, blocks WindowBlocks) []Func {
	along := loopVarOf(r)
	var made []*def.Func
	s.direct(func(stage *def.Stage, _ []*ir.Expr) (err error) {
		made, err = stage.SlideWindow(along, blocks)
		return err
	})
	if made == nil {
		return slices.Repeat([]Func{failedFunc(s.Err())}, len(blocks.Roles()))
	}
	return ir.Map(made, funcOf)
}
