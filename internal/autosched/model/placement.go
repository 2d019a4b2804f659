package model

import "slices"

// mostTilePoints bounds what a tile may need of a member.
const mostTilePoints = 1 << 32

// Placement says where a node of a group is computed: in loops of its own over what a tile needs of it, or
// within each step of another's loops. Options share placements, so one that is in an Option must not change.
type Placement struct {
	Node     *Node
	Previous *Placement // in the order of joining
	Nest     *Placement // whose loops it is computed in: itself, if it has its own

	Tile          []Span    // what one tile needs of it, halo included
	Fixed         []bool    // which extents of that are compile-time constants, or have limits
	Step          []Span    // what one step of its nest needs
	StepStride    []float64 // how far Step moves, in each dimension, from one thread or vector to the next
	Slopes        []Slope   // of each of its dimensions, over the head's
	Along, Across int       // its own dimensions that follow the tile's X and Y, or -1
	NonAffineUses int       // the most that lie on a path from it to the head
	Slides        bool      // what a row of the tile needs moves steadily, so it can be a sliding window

	// If it has loops.
	Width float64 // points in its step along X
	Steps float64 // in a tile

	// For one thread of a GPU.
	Iterations    float64 // steps that it takes of a member in shared memory
	RegisterBytes float64 // that a step produces
	InputBytes    float64 // that a step reads of the pipeline's inputs
	CodeSize      float64 // operations in a step, unrolled
}

// HasLoops reports whether the node has loops over the whole tile, rather than being part of a step.
func (p *Placement) HasLoops() bool { return p.Nest == p }

// IsFixed reports whether all the extents of its tile are compile-time constants.
func (p *Placement) IsFixed() bool { return !slices.Contains(p.Fixed, false) }

// Place works out what a tile needs of a new member, or returns nil if its consumers need parts
// that move apart as the tile does. Its Nest is set if all its consumers share one.
//
// For out(x, y) = f(x, y-1) + f(x, y+1) in tiles of 64 by 8 and steps of 4 by 1, f has a Tile of 64 by 10 and a
// Step of 4 by 3. For out(x, y) = f(x, y) + f(y, x) it has no placement.
func (o *Option) Place(n *Node) *Placement {
	rank := len(n.Region)
	p := &Placement{
		Node: n, Previous: o.Last, Along: -1, Across: -1, Slides: true,
		Fixed: make([]bool, rank), StepStride: make([]float64, rank), Slopes: make([]Slope, rank),
	}
	for i, u := range n.Uses {
		if !o.addUse(p, u, i == 0) {
			return nil
		}
	}
	// A scan or a scatter is computed whole in the dimensions that it walks.
	for _, s := range n.Stages {
		for d := range s.Sites {
			if !s.IsPureIn(d) {
				if p.Slopes[d] != (Slope{}) && n.Extent(d) > ShortExtent {
					return nil
				}
				p.Tile[d], p.Step[d], p.Fixed[d] = n.Region[d], n.Region[d], n.Fixed[d]
			}
		}
	}
	if p.Along >= 0 && p.Along == p.Across || Volume(p.Tile) > mostTilePoints {
		return nil
	}
	return p
}

// addUse widens a placement to what one use reads, and reports whether that moves as the earlier ones do.
func (o *Option) addUse(p *Placement, u *Use, isFirst bool) bool {
	consumer := o.PlacementOf(u.From.Owner)
	tile, step := u.Reach(u.From.Over(consumer.Tile)), u.Reach(u.From.Over(consumer.Step))
	if isFirst {
		p.Tile, p.Step, p.Nest = tile, step, consumer.Nest
	} else if p.Nest != consumer.Nest {
		p.Nest = nil
	}
	if p.NonAffineUses = max(p.NonAffineUses, consumer.NonAffineUses); u.Regularity() > Affine {
		p.NonAffineUses = max(p.NonAffineUses, consumer.NonAffineUses+1)
	}
	constant := slices.Concat(consumer.Fixed, u.From.Constant[u.From.Rank():])
	for r, isLimited := range u.From.limited {
		constant[u.From.Rank()+r] = isLimited
	}
	for d := range u.Dims {
		dim := &u.Dims[d]
		slope, stride := dim.follow(consumer)
		if !isFirst && slope != p.Slopes[d] {
			return false
		}
		p.Tile[d], p.Step[d] = p.Tile[d].union(tile[d]), p.Step[d].union(step[d])
		p.Slopes[d], p.StepStride[d], p.Fixed[d] = slope, stride, dim.IsFixed(constant) && (isFirst || p.Fixed[d])
		if o.Y >= 0 && slope[o.Y] != 0 {
			p.Slides = p.Slides && consumer.Slides && dim.Motion <= Monotone && (p.Across < 0 || p.Across == d)
			p.Across = d
		}
		if o.X >= 0 && slope[o.X] != 0 {
			p.Along = d
		}
	}
	return true
}

// follow gives how a coordinate read by a consumer moves with the head's dimensions, and from one
// of the consumer's steps to the next.
func (f *Form) follow(consumer *Placement) (overHead Slope, stride float64) {
	for v, theirs := range consumer.Slopes {
		if slope := f.Slope[v]; slope != 0 {
			stride += float64(slope) * consumer.StepStride[v]
			for h := range overHead {
				overHead[h] += slope * theirs[h]
			}
		}
	}
	return overHead, stride
}

// MovesWith reports whether what a consumer reads depends on a dimension of the head.
func (u *Use) MovesWith(consumer *Placement, d int) bool {
	return slices.ContainsFunc(u.Dims, func(f Form) bool {
		slope, _ := f.follow(consumer)
		return slope[d] != 0
	})
}
