package autosched

import (
	"math"
	"slices"
)

// Places the members of a GPU group: in registers, in shared memory, or once for a row.

func (g gpu) join(o *option, n *node) []*option {
	p := o.place(n)
	switch {
	case p == nil:
		return nil
	case o.tx == 0:
		return []*option{g.joinRow(o, p)}
	}
	// Which is better depends on the members still to come.
	return []*option{g.joinRegisters(o, *p), g.joinShared(o, *p)}
}

// joinRegisters computes a member within each step of the one host that uses it.
func (g gpu) joinRegisters(o *option, p placement) *option {
	n := p.node
	for _, u := range n.uses {
		consumer := o.placementOf(u.from.owner)
		if u.regularity() > affine || !u.from.hasShortReduction() && u.dependsOnReduction() || consumer.isHost() && consumer.previous != nil && len(consumer.node.stages) > 1 {
			return nil
		}
	}
	if p.host == nil || slices.Contains(p.fixed, false) {
		return nil
	}
	larger, bytes := o.with(&p), volume(p.step)*n.bytes
	p.registers, p.code = bytes, 0
	if p.isScattered() { // kept in shared memory, since registers cannot be indexed
		p.registers, larger.memory = 0, o.memory+bytes*max(o.threads, 128)
	}
	for _, s := range n.stages {
		larger.spend(p.host.steps, stepEffort(s, &p))
		p.code, p.loaded = p.code+unrolledCode(s, p.step), p.loaded+inputBytes(s, p.step)
	}
	for _, u := range n.uses {
		if !p.isScattered() {
			larger.spend(-p.host.steps, loadEffort(u, o.placementOf(u.from.owner)))
		}
	}
	if registers, code := larger.burden(p.host); registers > mostRegisters || code > mostCode || larger.memory > mostShared {
		return nil
	}
	return larger
}

func (u *use) dependsOnReduction() bool {
	for r := u.from.rank(); r < len(u.from.vars); r++ {
		if u.stride(r) != 0 {
			return true
		}
	}
	return false
}

func (p *placement) isScattered() bool {
	return slices.ContainsFunc(p.node.stages, func(s *stage) bool { return !s.isPointwise() })
}

// burden is the bytes that one step of a host holds at once, and its unrolled operations. Values are
// consumed as they are made, so only the largest member counts in full.
func (o *option) burden(host *placement) (registers, code float64) {
	largest := 0.0
	for p := o.placement; p != nil; p = p.previous {
		if p.host == host {
			registers, largest, code = registers+p.registers/2+p.loaded/2, max(largest, p.registers), code+p.code
		}
	}
	return registers + largest/2, code
}

// joinShared has the block compute what it needs of a member, in the steps that cost least.
func (g gpu) joinShared(o *option, base placement) *option {
	n := base.node
	if o.tx == 1 || base.bends > 1 || slices.Contains(base.fixed, false) || base.isScattered() || o.memory+volume(base.tile)*n.bytes > mostShared {
		return nil
	}
	var best *option
	least, rowSteps := math.Inf(1), base.rowSteps()
	for _, px := range []float64{wideAccess / max(n.widest, 2), 1} {
		if px > 1 && (base.along < 0 || g.Exact) {
			continue
		}
		if best != nil && base.isNarrow() && volume(best.tile)/volume(best.step) >= o.threads/2 {
			break // wide steps keep enough threads busy
		}
		for _, py := range rowSteps {
			if candidate := sharedIn(o, base, px, py); candidate != nil {
				if cost := g.total(candidate, 0); cost < least {
					best, least = candidate, cost
				}
			}
		}
	}
	return best
}

// isNarrow reports whether many warps would straddle rows of the tile. Wide steps then do better than estimates say.
func (p *placement) isNarrow() bool { return p.along >= 0 && p.tile[p.along].extent() < 3*warpThreads }

// rowSteps lists how many rows a step may take, so that the tile's rows divide into few steps with few to spare.
func (p *placement) rowSteps() []float64 {
	steps := []float64{1}
	if p.across < 0 {
		return steps
	}
	rows := p.tile[p.across].extent()
	for _, most := range []float64{2, 4, 6, 10, 20} {
		steps = append(steps, math.Ceil(rows/math.Ceil(rows/most)))
	}
	return slices.Compact(steps)
}

// sharedIn adds a member in steps of px by py, or gives nil if it does not fit.
func sharedIn(o *option, p placement, px, py float64) *option {
	n := p.node
	p.host, p.width = &p, px
	p.tile, p.step, p.drift = slices.Clone(p.tile), make([]span, len(p.tile)), make([]float64, len(p.tile))
	if p.along >= 0 {
		over := &p.tile[p.along]
		if px > 1 {
			if !divides(px, float64(p.pace[p.along][o.x])*o.px*o.tx) {
				return nil
			}
			*over = span{math.Floor(over.lo/px) * px, math.Ceil((over.hi+1)/px)*px - 1}
		}
		p.step[p.along], p.drift[p.along] = spanOfCount(px), px
	}
	if p.across >= 0 {
		p.step[p.across] = spanOfCount(py)
	}
	steps := 1.0
	for d := range p.tile {
		steps *= math.Ceil(p.tile[d].extent() / p.step[d].extent())
	}
	// Whole warps sit out the last round, but the block still waits for it.
	p.rounds = math.Ceil(steps / o.threads)
	p.steps, p.registers, p.code = p.rounds*o.threads, volume(p.step)*n.bytes, 0
	larger := o.with(&p)
	for _, s := range n.stages {
		larger.spend(p.steps, stepEffort(s, &p), storeEffort(&p, true))
		larger.starts += p.steps
		p.code, p.loaded = p.code+unrolledCode(s, p.step), p.loaded+inputBytes(s, p.step)
	}
	for _, u := range n.uses {
		if consumer := o.placementOf(u.from.owner); u.gathers() {
			larger.spend(consumer.host.steps, sharedGatherEffort(u, consumer), loadEffort(u, consumer).times(-1))
		}
	}
	if larger.memory += volume(p.tile) * n.bytes; larger.memory > mostShared || px*py > 1 && (p.code > mostCode/2 || p.registers > mostRegisters/4) {
		return nil
	}
	return larger
}

// joinRow adds a member that has a few values for each whole row, such as the row's sum.
func (g gpu) joinRow(o *option, p *placement) *option {
	n := p.node
	if p.along >= 0 || volume(p.tile) > o.ty*channelCount || p.isScattered() || slices.Contains(p.fixed, false) {
		return nil
	}
	p.host, p.step, p.steps, p.teamwork = p, make([]span, len(p.tile)), volume(p.tile), true
	larger := o.with(p)
	for _, s := range n.stages {
		points := s.points(p.tile)
		if len(s.Domain) > 0 && (!s.maySpread() || s.streamed(-1) < 0) {
			points *= o.threads / o.ty
		}
		larger.spend(points, effort{s.ops, float64(s.loads) / o.px, float64(s.loads)})
		larger.work += o.threads * gpuTeamwork / float64(len(n.stages))
	}
	return larger
}
