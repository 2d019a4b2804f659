package autosched

import (
	"slices"

	"halgo/internal/autosched/model"
	"halgo/internal/def"
)

// Finds the Funcs that are not worth a box, since their consumers read little of it.

// mustInline reports whether a Func has to be computed where it is read. It finds the Func's region.
//
// With an int16 displacement, smooth(x + motion(x, y), y) has a box that is 65,535 points wider than the frame.
func (p *planner) mustInline(n *model.Node) bool {
	const (
		mostShare        = 0.25     // of a box that is read, for it to count as sparse
		mostScratchRatio = 4        // of a sparse box to the arguments
		smallScratch     = 16 << 20 // bytes that any pipeline may take
	)
	switch {
	case n.IsArgument():
		return false
	case slices.Contains(p.request.Unbounded, n.Source), !p.graph.FindRegion(n), p.request.Inline && !n.IsReduction():
		return true
	case evaluations(n.Uses...) > mostShare*independentParts(n):
		return false // to inline it could multiply the work
	}
	bytes := n.Size() * n.Bytes
	return p.request.Inline || bytes > smallScratch && bytes > mostScratchRatio*float64(p.graph.ArgumentBytes())
}

// independentParts is how many parts of a Func's region can be computed on their own: its points, or the rows
// of a scan.
func independentParts(n *model.Node) float64 {
	parts := 1.0
	for d := range n.Region {
		if !slices.ContainsFunc(n.Func.Stages, func(s *def.Stage) bool { return !s.IsPureIn(d) }) {
			parts *= n.Extent(d)
		}
	}
	return parts
}
