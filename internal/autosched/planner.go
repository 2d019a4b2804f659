package autosched

import (
	"slices"

	"halgo/internal/autosched/model"
	"halgo/internal/def"
)

// planner divides a graph's Funcs into groups.
type planner struct {
	graph     *model.Graph
	target    model.Target
	inlineAll bool
	groups    []*model.Group // consumers first
}

func newPlanner(graph *def.Graph, request Request) *planner {
	target := request.target()
	return &planner{graph: model.NewGraph(graph, request.Layouts, target), target: target, inlineAll: request.Inline}
}

// plan visits consumers first, so that all the uses of a Func are known when its turn comes.
func (p *planner) plan() {
	for _, n := range slices.Backward(p.graph.Nodes) {
		if !n.IsArgument() && len(n.Uses) == 0 {
			continue
		}
		if !n.IsArgument() && (p.inlineAll || !p.graph.FindRegion(n)) {
			p.graph.Inline(n, n.Uses) // only its callers know where it is needed
			continue
		}
		p.graph.MakeStages(n)
		p.decide(n)
	}
}
