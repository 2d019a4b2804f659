package autosched

import (
	"fmt"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
)

// mostWaste is how many times the work of its definitions a hand schedule may do, with no warning.
const mostWaste = 5

// Waste describes how a hand schedule multiplies its work by leaving Funcs inline, or is empty if it does not.
func Waste(graph *def.Graph, request Request) string {
	g := model.NewGraph(graph, directive.NewWriter(graph.Funcs), request.Layouts, request.Sizes, request.target())
	repeats := map[*model.Node]float64{} // how often the stages of a Func with loops are run
	var worst *model.Node
	var spent, needed, worstWaste, worstRepeats float64
	for _, n := range slices.Backward(g.Nodes) {
		isInline := !n.IsArgument() && n.Func.ComputeAt.Kind == def.Inlined
		if !n.IsArgument() && (len(n.Uses) == 0 || !g.FindRegion(n)) {
			g.Inline(n, n.Uses)
			continue
		}
		g.MakeStages(n)
		work, times := 0.0, 1.0
		for _, s := range n.Stages {
			work += s.AllPoints() * (s.Ops + float64(s.Loads))
		}
		if isInline {
			times = 0
			for _, u := range n.Uses {
				times += repeats[u.From.Owner] * evaluations(u) / broadcasts(u) / independentParts(n)
			}
		}
		waste := max(times-1, 0) * work
		if n.Func.IsPlaced || isPureIntermediate(n) && isLight(n, trivialOps) {
			waste = 0 // it is meant, or costs what a load would
		}
		if spent, needed = spent+times*work, needed+times*work-waste; waste > worstWaste {
			worst, worstWaste, worstRepeats = n, waste, times
		}
		if repeats[n] = times; isInline && !n.IsReduction() {
			g.Inline(n, n.Uses)
		} else {
			g.NewPrescribedGroup(n, nil).Start()
		}
	}
	if worst == nil || spent < mostWaste*needed {
		return ""
	}
	return fmt.Sprintf("%v has no place in this hand schedule, so it is inlined, and each of its points is "+
		"computed about %.0f times at typical sizes. The pipeline does about %.0f times the work of its definitions. "+
		"Give the Func compute_root() or compute_at(), or have the rest scheduled by hl.jit(f, complete_schedule=True) "+
		"or Pipeline.apply_autoscheduler. If inlining is meant, say so with compute_inline().",
		worst.Func, worstRepeats, spent/needed)
}

// broadcasts is how many of its consumer's points read one point of a Func with no loops. Those are not counted as
// waste: they are often a few channels, or a loop that the value is hoisted from.
func broadcasts(u *model.Use) float64 {
	points := 1.0
	for d := range u.From.Rank() {
		if u.From.IsPureIn(d) && u.Stride(d) == 0 && !u.Gathers() && !u.To.IsReduction() {
			points *= u.From.Vars[d].Extent()
		}
	}
	return points
}
