package autosched

import "slices"

// Works out what a tile needs of a producer.

// place works out what a tile needs of a new member, or returns nil if its consumers need parts
// that move apart as the tile does. Its host is set if all its consumers share one.
func (o *option) place(n *node) *placement {
	rank := len(n.region)
	p := &placement{
		node: n, previous: o.placement, along: -1, across: -1, rows: true,
		fixed: make([]bool, rank), drift: make([]float64, rank), pace: make([]pace, rank),
	}
	for i, u := range n.uses {
		consumer := o.placementOf(u.from.owner)
		tile, step := u.reach(u.from.over(consumer.tile)), u.reach(u.from.over(consumer.step))
		if i == 0 {
			p.tile, p.step, p.host = tile, step, consumer.host
		} else if p.host != consumer.host {
			p.host = nil
		}
		if p.bends = max(p.bends, consumer.bends); u.regularity() > affine {
			p.bends = max(p.bends, consumer.bends+1)
		}
		constant := slices.Concat(consumer.fixed, u.from.constant[u.from.rank():])
		for d := range u.dims {
			dim := &u.dims[d]
			moves, drift := dim.follow(consumer)
			if i > 0 && moves != p.pace[d] {
				return nil
			}
			p.tile[d], p.step[d] = p.tile[d].union(tile[d]), p.step[d].union(step[d])
			p.pace[d], p.drift[d], p.fixed[d] = moves, drift, dim.isFixed(constant) && (i == 0 || p.fixed[d])
			if o.y >= 0 && moves[o.y] != 0 {
				p.rows = p.rows && consumer.rows && dim.regularity <= monotone && (p.across < 0 || p.across == d)
				p.across = d
			}
			if o.x >= 0 && moves[o.x] != 0 {
				p.along = d
			}
		}
	}
	for _, s := range n.stages {
		for d := range s.sites {
			if !s.IsPureIn(d) {
				if p.pace[d] != (pace{}) && n.extent(d) > shortExtent {
					return nil
				}
				p.tile[d], p.step[d], p.fixed[d] = n.region[d], n.region[d], n.fixed[d]
			}
		}
	}
	if p.along >= 0 && p.along == p.across || volume(p.tile) > 1<<32 {
		return nil
	}
	return p
}

// follow gives how a coordinate read by a consumer moves with the head's dimensions, and from one
// of the consumer's steps to the next.
func (f *form) follow(consumer *placement) (moves pace, drift float64) {
	for v, theirs := range consumer.pace {
		if slope := f.slope[v]; slope != 0 {
			drift += float64(slope) * consumer.drift[v]
			for h := range moves {
				moves[h] += slope * theirs[h]
			}
		}
	}
	return moves, drift
}

// movesWith reports whether what a consumer reads depends on a dimension of the head.
func (u *use) movesWith(consumer *placement, d int) bool {
	return slices.ContainsFunc(u.dims, func(f form) bool {
		moves, _ := f.follow(consumer)
		return moves[d] != 0
	})
}

// with is the option with one more placement.
func (o *option) with(p *placement) *option {
	larger := *o
	larger.placement = p
	return &larger
}

// distinct is how many different elements a use reads in one unrolled step, and in how many turns of
// the reduction loops that are not unrolled. It also gives what the variables range over in one turn.
func (u *use) distinct(step []span) (vars []span, elements, turns float64) {
	s := u.from
	vars = s.over(step)
	if turns = 1; !s.hasShortReduction() {
		turns = s.reductions()
		for r := s.rank(); r < len(vars); r++ {
			vars[r] = span{}
		}
	}
	elements = s.points(step) / turns * float64(len(u.calls))
	if !u.gathers() && u.regularity() <= bounded {
		box := 1.0
		for d := range u.dims {
			box *= u.dims[d].reach(vars).extent()
		}
		return vars, min(elements, box), turns
	}
	for v, over := range step {
		if !u.gathers() && s.IsPureIn(v) && u.stride(v) == 0 {
			elements /= over.extent()
		}
	}
	return vars, elements, turns
}

// shortDims lists a node's dimensions, other than two, whose extents are constants up to a limit.
func (n *node) shortDims(limit float64, x, y int) []int {
	var dims []int
	for d := range n.region {
		if d != x && d != y && n.fixed[d] && n.extent(d) <= limit && n.extent(d) > 1 {
			dims = append(dims, d)
		}
	}
	return dims
}

// rowChoices lists the dimensions that could run across the rows of a node's tiles: the next in
// memory, and any along which its producers are contiguous or its reductions reuse what they read.
func (n *node) rowChoices(main *stage) []int {
	var long []int
	for d := range n.region {
		if d != n.along && n.extent(d) > channelCount {
			long = append(long, d)
		}
	}
	if len(long) == 0 {
		return []int{-1}
	}
	slices.SortStableFunc(long, func(a, b int) int { return int(n.pitch(a) - n.pitch(b)) })
	choices := long[:1:1]
	if n.extent(n.along)*n.widest < 256 && n.extent(long[0]) > channelCount*2 {
		return choices // short rows are worth visiting only in order
	}
	for _, d := range long[1:] {
		helps := func(u *use) bool { return u.to != n && (u.stride(d) <= 16 || u.to.f != nil && len(u.to.f.Stages) > 1) }
		if len(choices) < 3 && (slices.ContainsFunc(main.uses, helps) || n.extent(long[0]) <= shortExtent) {
			choices = append(choices, d)
		}
	}
	return choices
}

// wholeChoices lists the sets of short dimensions that a tile could take whole.
func (n *node) wholeChoices(y int) [][]int {
	channels, short := n.shortDims(channelCount, n.along, y), n.shortDims(shortExtent, n.along, y)
	choices := [][]int{nil}
	if slices.Contains(channels, n.contiguous) {
		choices = [][]int{{n.contiguous}} // interleaved
	}
	for _, dims := range [][]int{channels, short} {
		points := 1.0
		for _, d := range dims {
			points *= n.extent(d)
		}
		if len(dims) > len(choices[len(choices)-1]) && points <= 2*shortExtent {
			choices = append(choices, dims)
		}
	}
	return choices
}
