package autosched

import (
	"cmp"
	"slices"

	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/def"
)

// mostRounds bounds how often a graph is rewritten and analysed afresh. A long scan takes a round for each level.
const mostRounds = 32

// planner divides a graph's Funcs into groups.
type planner struct {
	definitions *def.Graph
	givens      givens
	graph       *model.Graph
	target      model.Target
	rewriting   *model.Rewriting
	request     Request
	groups      []*model.Group // consumers first
	runnersUp   []runnerUp
	rewriteLog  *rewriteLog
}

// planAndRewrite plans a graph, and plans it again for as long as the check or a rewrite finds something to change.
func planAndRewrite(graph *def.Graph, w *directive.Writer, request Request) (*planner, error) {
	// To compute more of a Func would ask more of its producers, and so of any require among them.
	request.Exact = request.Exact || slices.ContainsFunc(graph.Funcs, hasEffects)
	target, rewriting, settled := request.target(), &model.Rewriting{Writer: w}, givensOf(graph)
	log := new(rewriteLog)
	for round := 1; ; round++ {
		p := &planner{
			graph:  model.NewGraph(graph, w, request.Layouts, request.Sizes, target),
			target: target, rewriting: rewriting, request: request, definitions: graph, givens: settled, rewriteLog: log,
		}
		if p.plan(); round == mostRounds || !p.detachBounded() && !p.check() && !p.rewrite() {
			return p, nil
		}
		if err := cmp.Or(w.Err(), graph.Relist()); err != nil {
			return nil, err
		}
	}
}

// rewrite tries each rewrite in turn on every Func that has loops of its own or short updates, until one applies
// anywhere. Later ones must wait for a fresh analysis.
func (p *planner) rewrite() (changed bool) {
	p.rewriting.Graph, p.rewriting.IsOpen, p.rewriting.StoresLittle = p.graph, p.isOpen, p.request.Inline
	for index, rewrite := range p.target.Rewrites() {
		for _, n := range slices.Backward(p.graph.Nodes) {
			if p.isOpen(n) && (n.Group != nil || n.Folded && n.Stages != nil) {
				changed = p.tryRewrite(index, rewrite, n) || changed
			}
		}
		if changed {
			break
		}
	}
	return changed
}

func (p *planner) isOpen(n *model.Node) bool {
	return p.rewriting.PrescriptionFor(n.Func) == nil && !slices.Contains(p.rewriting.Settled, n.Func) &&
		!n.IsLoop && !n.HasOpenStage() && p.givens.mayRewrite(n.Func)
}

// plan visits consumers first, so that all the uses of a Func are known when its turn comes.
func (p *planner) plan() {
	for _, n := range slices.Backward(p.graph.Nodes) {
		if !n.IsArgument() && len(n.Uses) == 0 {
			continue
		}
		n.Folded = n.Folded && !slices.Contains(p.rewriting.Unfolded, n.Func)
		if prescription := p.rewriting.PrescriptionFor(n.Func); prescription != nil {
			p.follow(prescription, n)
			continue
		}
		if p.obey(n) {
			continue
		}
		if p.mustInline(n) {
			p.graph.Inline(n, n.Uses)
			continue
		}
		p.graph.MakeStages(n)
		p.decide(n)
	}
}

// start adds a new group to the plan.
func (p *planner) start(group *model.Group) {
	group.PreferredKind = p.request.answer(Decision{Question: Strategizing, Func: group.Head.Source})
	p.groups = append(p.groups, group)
	group.Start()
}

// follow puts a Func where a rewrite has said.
func (p *planner) follow(prescription *model.Prescription, n *model.Node) {
	if slices.Contains(prescription.Inlined, n.Func) {
		p.graph.Inline(n, n.Uses)
		return
	}
	if n.Folded = false; !n.IsArgument() {
		p.graph.FindRegion(n)
	}
	p.graph.MakeStages(n)
	if n.Func != prescription.Head {
		p.graph.NodeOf(prescription.Head).Group.Join(n, nil)
		return
	}
	var ways []model.Prescribed
	for _, write := range slices.Insert(slices.Clone(prescription.RunnersUp), 0, prescription.Write) {
		ways = append(ways, func(w *directive.Writer) { write(w, p.graph) })
	}
	p.start(p.graph.NewPrescribedGroup(n, ways...))
}
