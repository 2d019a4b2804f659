package autosched

import (
	"cmp"
	"slices"

	"halgo/internal/autosched/cpu"
	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// What a pipeline settles by itself, and the planner must keep: its own directives, its extern Funcs, and the points
// at which it evaluates a require.

// given is what is settled of one Func. Its zero value leaves all to the planner.
type given struct {
	isInline bool
	isStored bool // at root, though the planner chooses its loops and what is computed within them
	isKept   bool // it has directives or guests, so only its stages without any are open

	// within is the innermost loop that it must be computed in, since a producer is. Its Kind is Inlined for none.
	within      def.LoopLevel
	requires    bool // so it runs on the CPU, at just the points of its region
	feedsExtern bool
}

type givens map[*def.Func]given

// givensOf looks at a graph before any rewrite.
func givensOf(graph *def.Graph) givens {
	all, enclosing := givens{}, map[ir.Referent][]def.LoopLevel{}
	var boxes map[*def.Func]bool
	for _, f := range graph.Funcs {
		g, isOutput := directivesOf(graph, f), slices.Contains(graph.Outputs, f)
		g.requires = hasEffects(f)
		var levels []def.LoopLevel
		for _, callee := range f.Callees() {
			if producer, ok := callee.(*def.Func); ok {
				g.requires = g.requires || all[producer].requires && all[producer].isInline
			}
			for _, level := range enclosing[callee] {
				if level.Func != f && !slices.Contains(levels, level) {
					levels = append(levels, level)
				}
			}
		}
		if len(levels) > 0 && !isOutput && f.ComputeAt.Kind == def.Inlined {
			g.within = innermost(graph, levels)
		}
		if enclosing[f] = levels; f.ComputeAt.Kind == def.AtLoop {
			enclosing[f] = append(levels, f.ComputeAt)
		}
		if g.requires && !g.isInline && !g.isKept && !g.isStored {
			if boxes == nil {
				boxes = readInFull(graph)
			}
			g.isStored = isOutput || boxes[f] && g.within.Kind == def.Inlined
			g.isInline = !g.isStored
		}
		all[f] = g
	}
	return all
}

func directivesOf(graph *def.Graph, f *def.Func) (g given) {
	isOutput := slices.Contains(graph.Outputs, f)
	for _, other := range graph.Funcs {
		g.feedsExtern = g.feedsExtern || other.Extern != "" && slices.Contains(other.Callees(), ir.Referent(f))
	}
	switch {
	case f.ComputeAt.Kind == def.Inlined && !isOutput && (f.IsPlaced || g.feedsExtern):
		g.isInline = true
	case f.Extern != "", f.ComputeAt.Kind == def.AtLoop, f.HasStorageDirectives():
		g.isKept = true
	case graph.Scheduled() && slices.ContainsFunc(f.Stages, func(s *def.Stage) bool {
		return s.HasLoopDirectives() || len(graph.LoopsNamedIn(s)) > 0
	}):
		g.isKept = true
	default:
		g.isStored = f.ComputeAt.Kind == def.Root
	}
	return g
}

func hasEffects(f *def.Func) bool {
	return slices.ContainsFunc(f.Stages, func(s *def.Stage) bool {
		return slices.ContainsFunc(s.Definition(), func(e *ir.Expr) bool { return e.Has(ir.HasEffect) })
	})
}

// innermost picks among levels that are nested, since one Func lies within them all.
func innermost(graph *def.Graph, levels []def.LoopLevel) def.LoopLevel {
	return slices.MinFunc(levels, func(a, b def.LoopLevel) int {
		return cmp.Or(slices.Index(graph.Funcs, a.Func)-slices.Index(graph.Funcs, b.Func), depthOf(a)-depthOf(b))
	})
}

// depthOf is how many of its Func's loops a level has inside it.
func depthOf(level def.LoopLevel) int {
	return slices.Max(ir.Map(level.Func.Stages, func(s *def.Stage) int { return s.LoopIndex(level.Var) }))
}

// isInside reports whether a level is at or within a loop of some kind.
func (all givens) isInside(level def.LoopLevel, isOfKind func(def.Loop) bool) bool {
	for seen := map[*def.Func]bool{}; level.Kind == def.AtLoop && !seen[level.Func]; level = all.levelOf(level.Func) {
		seen[level.Func] = true // lowering refuses a cycle
		for _, stage := range level.Func.Stages {
			for _, s := range stage.Variants() {
				if at := s.LoopIndex(level.Var); at >= 0 && slices.ContainsFunc(s.Loops[at:], isOfKind) {
					return true
				}
			}
		}
	}
	return false
}

// levelOf is where a Func that has loops of its own is computed, unless that is at root.
func (all givens) levelOf(f *def.Func) def.LoopLevel { return cmp.Or(f.ComputeAt, all[f].within) }

func isOnGPU(loop def.Loop) bool { return loop.Kind >= ir.GPUBlock }

// mayRewrite reports whether a Func's definitions are the planner's to change.
func (all givens) mayRewrite(f *def.Func) bool {
	g := all[f]
	return !g.isInline && !g.isKept && !g.requires && g.within.Kind == def.Inlined && !f.IsForest() &&
		!slices.ContainsFunc(f.Stages, (*def.Stage).Scatters)
}

// obey places a Func of which something is settled, and reports whether it was one.
func (p *planner) obey(n *model.Node) bool {
	g := p.givens[n.Func]
	if g == (given{}) {
		return false
	}
	// Where the estimates find no box, lowering may: the Func then keeps what directives it has.
	if g.isInline || !n.IsArgument() && !p.graph.FindRegion(n) {
		p.graph.Inline(n, n.Uses)
		return true
	}
	wasFolded := n.Folded
	if n.Folded, n.IsExact = false, g.requires; g.feedsExtern || n.Func.Extern != "" || n.Func.HasStorageDirectives() {
		n.KeepLayout()
	}
	p.graph.MakeStages(n)
	var group *model.Group
	switch {
	case g.isStored && (!g.requires || p.request.GPU == nil):
		group = p.graph.NewGroup(n)
	case g.isStored, g.isKept, p.suitsEnclosingLoop(n):
		group = p.graph.NewPrescribedGroup(n, func(w *directive.Writer) { p.complete(w, n) })
	default:
		n.Folded = wasFolded
		p.graph.Inline(n, n.Uses)
		return true
	}
	p.start(group)
	return true
}

// suitsEnclosingLoop reports whether a Func that cannot be at root is better computed in that loop than inline.
// Within a kernel, it would need threads to match the others'.
func (p *planner) suitsEnclosingLoop(n *model.Node) bool {
	isTrivial := isPureIntermediate(n) && isLight(n, trivialOps)
	return !isTrivial && evaluations(n.Uses...) > mostRecompute*independentParts(n) &&
		!p.givens.isInside(p.givens[n.Func].within, isOnGPU)
}

// complete gives a Func a place if it has none, and loops to those of its stages that have no directives.
func (p *planner) complete(w *directive.Writer, n *model.Node) {
	f, at, level := n.Func, n.Stages[0].Cursor(w), p.givens.levelOf(n.Func)
	switch {
	case f.Extern != "":
		return
	case f.ComputeAt.Kind != def.Inlined, n.IsArgument():
	case level.Kind == def.AtLoop:
		at.ComputeAt(w.At(w.IndexOf(level.Func), 0).Level(level.Var))
	default:
		at.ComputeRoot()
	}
	var open, hosts []*model.Stage
	onHost, onGPU := p.givens[f].requires, false
	for i, s := range n.Stages {
		switch isNamed := len(n.Bodies[i].Calls) > 0 && len(p.definitions.LoopsNamedIn(s.Stage)) > 0; {
		case s.HasLoopDirectives() || p.definitions.SharesLoops(s.Stage):
			onHost, onGPU = true, onGPU || slices.ContainsFunc(s.Loops, isOnGPU)
		case isNamed || level.Kind == def.AtLoop:
			onHost, hosts = true, append(hosts, s)
		default:
			open = append(open, s)
		}
	}
	target := p.target
	if onHost && !onGPU {
		target = cpu.New(p.request.machine(), p.request.Strided)
	}
	for _, s := range open {
		target.WriteStage(s.Cursor(w), s)
	}
	for _, s := range hosts {
		p.markLoops(s.Cursor(w), s, level)
	}
}

// markLoops gives threads and vectors to a stage whose loops must stay as they are: other Funcs are computed at
// them, or it is itself computed at some level.
func (p *planner) markLoops(at directive.Cursor, s *model.Stage, level def.LoopLevel) {
	isWide := func(loop def.Loop) bool { return isOnGPU(loop) || loop.Kind == ir.Vectorized }
	if p.givens.isInside(level, isWide) || level.Kind == def.AtLoop && depthOf(level) == 0 {
		return
	}
	slides := func(f *def.Func) bool {
		isStoredOutside := f.StoreAt.Kind != def.Inlined || f.HoistAt.Kind != def.Inlined
		return p.givens[f].isKept && p.givens.levelOf(f).Kind == def.AtLoop && isStoredOutside
	}
	mayFork := level.Kind != def.AtLoop && !slices.ContainsFunc(p.definitions.Funcs, slides)
	cpu.MarkLoops(p.request.machine(), at, s, p.definitions.LoopsNamedIn(s.Stage), mayFork)
}
