package cpu

import (
	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
)

// untiledOption has one price, whichever strategies writeUntiled then takes.
func untiledOption(head *model.Node) *model.Option {
	o := model.NewUntiledOption(head)
	for _, s := range head.Stages {
		o.Work += untiledWork(s)
	}
	return o
}

// writeUntiled schedules a stage that has no members in its loops.
func (c *target) writeUntiled(at directive.Cursor, s *model.Stage) {
	switch isParallel := c.isWorthForking(s); {
	case s.Open > 0:
		c.writeOpen(at, s, isParallel)
	case isLongScatter(s):
		c.writeScatter(at, s, isParallel)
	case isParallel && c.suitsChunks(s):
		c.writeChunkedReduction(at, s)
	case s.IsScan():
		c.writeScan(at, s, isParallel)
	default:
		if c.writeRows(at, s, s.Owner.Along, s.Owner.Region); isParallel {
			c.parallelizeRows(at, s)
		}
	}
}

func (c *target) isWorthForking(s *model.Stage) bool {
	const scalarSlowdown = 8
	work := untiledWork(s)
	if !s.IsPointwise() {
		work *= scalarSlowdown
	}
	return work > forkCost && c.Cores > 1
}
