package autosched

import "math"

// Counts the instructions, and the turns of the first cache, that one step of a GPU thread takes. It follows
// the rules by which codegen merges, shifts and joins accesses, but counts every shifted load as one of words.

// effort is what a thread asks of its multiprocessor, whose arithmetic and first cache work side by side.
type effort struct{ ops, accesses, turns float64 }

func (e effort) plus(other effort) effort {
	return effort{e.ops + other.ops, e.accesses + other.accesses, e.turns + other.turns}
}

func (e effort) times(k float64) effort { return effort{k * e.ops, k * e.accesses, k * e.turns} }

// spend adds to a tile's work. A negative count takes back what a member spares it.
func (o *option) spend(count float64, efforts ...effort) {
	for _, e := range efforts {
		o.work, o.accesses, o.cacheTurns = o.work+count*e.ops, o.accesses+count*e.accesses, o.cacheTurns+count*e.turns
	}
}

// stepEffort is one thread's work on its step, with every producer in main memory.
func stepEffort(s *stage, p *placement) effort {
	total := effort{ops: s.points(p.step) * s.ops}
	for _, u := range s.uses {
		if u.to != s.owner {
			total = total.plus(loadEffort(u, p))
		} else if !s.isPointwise() {
			total = total.plus(effort{0, 2, 2}.times(s.points(p.step)))
		}
	}
	return total
}

// pitchIn is how many bytes apart the reads of neighbouring threads are. Another row counts as the next line.
func (u *use) pitchIn(p *placement) (pitch float64) {
	for v, drift := range p.drift {
		for d, dim := range u.dims {
			pitch += math.Abs(float64(dim.slope[v])*drift) * min(u.to.pitch(d), lineBytes)
		}
	}
	return pitch
}

func divides(part, whole float64) bool { return math.Floor(whole/part)*part == whole }

func spreadOf(pitch float64) float64 { return min(max(pitch*warpThreads/lineBytes, 1), warpThreads) }

func loadEffort(u *use, p *placement) effort {
	vars, elements, repeats := u.distinct(p.step)
	pitch, run := u.pitchIn(p), 1.0
	if u.gathers() {
		spread := max(spreadOf(pitch), 2)
		for d, dim := range u.dims {
			if dim.gathers && d != u.to.contiguous {
				spread = max(spread, 3+spreadOf(pitch)/2) // each plane has lines of its own
			}
		}
		return effort{1, 1, spread}.times(repeats * elements)
	}
	if c := u.to.contiguous; c >= 0 && u.to.pitch(c) == u.to.widest && u.dims[c].regularity <= monotone {
		run = min(u.dims[c].reach(vars).extent(), elements)
		if a := u.to.along; a >= 0 && a != c && u.to.pitch(a) == run*u.to.widest {
			run *= u.dims[a].reach(vars).extent()
		}
	}
	if host := p.host; host.rounds > 0 && host.along >= 0 && pitch > 0 { // a warp spans several rows of a narrow tile
		pitch = max(pitch, math.Exp2(math.Ceil(math.Log2(lineBytes/math.Ceil(host.tile[host.along].extent()/host.width)))))
	}
	switch {
	case u.to.isAligned():
	case u.to.widest < wordBytes && run >= 4: // whole words, shifted into place
		words := math.Ceil(run * u.to.widest / wordBytes)
		return accessEffort(words+1, 1, wordBytes, pitch).plus(effort{ops: words + 3 + run}).times(repeats * elements / run)
	default:
		run = 1
	}
	return accessEffort(elements, run, u.to.widest, pitch).times(repeats)
}

// sharedGatherEffort is loadEffort for a gather from shared memory, where lanes wait only for those that
// read the same bank. The fewer cells a warp covers, the fewer those are.
func sharedGatherEffort(u *use, p *placement) effort {
	_, elements, repeats := u.distinct(p.step)
	cells := u.pitchIn(p) / u.to.widest * warpThreads
	return effort{0, 1, min(1.2+cells/8, 3)}.times(repeats * elements)
}

func storeEffort(p *placement, aligned bool) effort {
	n, run, pitch := p.node, 1.0, 0.0
	if p.along >= 0 {
		run, pitch = p.step[p.along].extent(), p.drift[p.along]*n.widest
		if n.layout != nil && n.contiguous != p.along {
			run, pitch = run*p.step[n.contiguous].extent(), p.drift[p.along]*n.pitch(p.along)
		}
	}
	elements, joining := volume(p.step), effort{}
	if bytes := run * n.widest; !aligned && run >= 4 && bytes == pitch && divides(wordBytes, bytes) {
		joining = effort{gpuJoinWork + bytes, 4, 4}.times(elements / run)
	} else if !aligned {
		run = 1
	}
	return accessEffort(elements, run, n.widest, pitch).plus(joining).times(n.bytes / n.widest)
}

// accessEffort is for some elements that lie in runs, when the neighbouring thread's lie some bytes further on.
func accessEffort(elements, run, bytes, pitch float64) effort {
	width := bytes
	for width < wideAccess && 2*width <= run*bytes && divides(2*width, pitch) {
		width *= 2
	}
	instructions := math.Floor(run * bytes / width)
	if excess := run - instructions*width/bytes; excess > 0 {
		instructions += min(excess, 2)
	}
	total := effort{0, 1, spreadOf(pitch)}.times(elements / run * instructions)
	if bytes < wordBytes && width > bytes {
		total.ops = elements // to unpack them
	}
	return total
}
