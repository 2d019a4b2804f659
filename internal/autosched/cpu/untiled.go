package cpu

import (
	"halgo/internal/autosched/directive"
	"halgo/internal/autosched/model"
	"halgo/internal/ir"
)

// untiledOption has the price of the strategies that writeUntiled takes.
func (c *target) untiledOption(head *model.Node) *model.Option {
	o := model.NewUntiledOption(head)
	for _, s := range head.Stages {
		if s.IsScan() { // it reads back what it rewrites, which the group's traffic leaves out
			o.Work += s.AllPoints() * head.Bytes * byteCost(head.Size()*head.Bytes)
		}
		switch {
		case isLongScatter(s), s.Open > 0, s.Linking != ir.NoLinking:
			o.Work += untiledWork(s)
		case suitsNest(s):
			o.Work += c.bestParts(s).cost()
		default:
			o.Work += c.withIdleCores(untiledWork(s), s.PurePoints())
		}
	}
	return o
}

// writeUntiled schedules a stage that has no members in its loops.
func (c *target) writeUntiled(at directive.Cursor, s *model.Stage) {
	switch isParallel := c.isWorthForking(s); {
	case s.Linking != ir.NoLinking:
		c.writeLinks(at, s, isParallel)
	case s.Open > 0:
		c.writeOpen(at, s, isParallel)
	case isLongScatter(s):
		c.writeScatter(at, s, isParallel)
	case suitsNest(s):
		c.writeParts(at, c.bestParts(s))
	default:
		if c.writeRows(at, s, s.Owner.Along, s.Owner.Region); isParallel {
			c.parallelizeRows(at, s)
		}
	}
}

// suitsNest reports whether a stage's loops should follow its arrays, and not just the rows of its Func.
func suitsNest(s *model.Stage) bool {
	return s.IsScan() || suitsSweep(s) || isAwkward(s)
}

func (c *target) isWorthForking(s *model.Stage) bool {
	const scalarSlowdown = 8
	work := untiledWork(s)
	if !s.IsPointwise() {
		work *= scalarSlowdown
	}
	return work > forkCost && c.Cores > 1
}
