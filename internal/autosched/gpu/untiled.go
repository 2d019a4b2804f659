package gpu

import (
	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/ir"
)

// leastSharedDomain is the fewest iterations of a reduction that are worth sharing between threads.
const leastSharedDomain = 64

// untiledOption is priced as if it filled the device, whichever strategies writeUntiled then takes.
func (g *target) untiledOption(head *model.Node) *model.Option {
	o := model.NewUntiledOption(head)
	o.Tiles, o.Threads = g.threadsAt(fullOccupancy), 1
	for _, s := range head.Stages {
		accesses := float64(s.Loads + 1) // with the store
		o.Work += s.AllPoints() * (s.Ops + accesses*untiledAccessOps) / o.Tiles
	}
	return o
}

// writeUntiled schedules a stage that has no members in its loops.
func (g *target) writeUntiled(at directive.Cursor, s *model.Stage) {
	switch {
	case s.Linking != ir.NoLinking:
		writeLinks(at, s)
	case s.Open > 0:
		g.writeOpen(at, s)
	case g.suitsPrivateBins(s) && s.MayReorder():
		writeMergedBins(at, s)
	case s.AllowRaces && !s.IsPointwise():
		writeWinners(at, s)
	case g.needsSharing(s) && s.MergesInOrder():
		g.writeScatter(at, s)
	default:
		g.writePerPoint(at, s)
	}
}

// isWorthSharing reports whether several threads can, and might do well to, share a stage's domain.
func isWorthSharing(s *model.Stage) bool {
	return mayCooperate(s) && s.DomainSize() >= leastSharedDomain
}
