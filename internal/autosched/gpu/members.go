package gpu

import (
	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
)

func (g *target) Join(o *model.Option, n *model.Node) []*model.Option {
	p := o.Place(n)
	switch {
	case p == nil || !p.IsFixed() || g.hasLongScatter(n):
		return nil
	case o.TakesWholeRows():
		return []*model.Option{joinRow(o, p)}
	}
	// Which is better depends on the members still to come.
	return []*model.Option{joinRegisters(o, *p), g.joinShared(o, *p)}
}

func writeMembers(w *directive.Writer, o *model.Option, head kernelLevels) {
	threads := map[*model.Placement]directive.Level{o.Head: head.thread}
	for _, p := range o.Members() {
		n := p.Node
		if at := n.Stages[0].Cursor(w); p.HasLoops() {
			placeInBlock(at, p, head.block)
		} else {
			placeInThread(at, p, threads[p.Nest])
		}
		for _, s := range n.Stages {
			switch at := s.Cursor(w); {
			case !p.HasLoops():
				writeUnrolled(at, s, p.Step)
			case o.TakesWholeRows():
				writeRowMember(at, s, p, o)
			default:
				threads[p] = writeShared(at, s, p, o.Threads)
			}
		}
	}
}
