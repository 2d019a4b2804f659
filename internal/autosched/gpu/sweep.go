package gpu

import (
	"cmp"
	"math"
	"slices"

	"halgo/internal/autosched/model"
	"halgo/internal/def"
)

// Describes the stages of a kernel of reductions, and lays a block's threads over them.

// swept marks an axis that each block covers whole.
const swept = -1

// axis is a variable of a stage.
type axis struct {
	v          def.Var
	extent     float64
	stride     float64 // bytes, in the stage's largest read
	isConstant bool
	dim        int // of the kernel's head, along which blocks divide it; or swept
}

// sweep is one stage's pass over a block's part of the data.
type sweep struct {
	axes         []axis // in the order of memory
	ops, loads   float64
	bytes        float64 // of an element of the largest read
	mayWiden     bool    // the first axis is dense, and its rows are aligned
	isRagged     bool    // they are not, so a wide thread at the end of a row takes its points one by one
	storeWidth   float64 // if set, the most neighbours that a thread can store at once
	reduces      bool
	isOrdered    bool // one thread must take the whole domain
	addsFloats   bool
	results      float64 // in its tuple
	resultBytes  float64
	touchedBytes float64 // of the largest read
}

// sweepOf describes a stage, given the dimension of the head that each of its own follows.
func sweepOf(s *model.Stage, dims []int) sweep {
	w := sweep{
		ops: s.Ops, loads: 1, bytes: s.Owner.Widest, reduces: len(s.Domain) > 0, addsFloats: s.AddsFloats(),
		results: float64(len(s.Values)), resultBytes: s.Owner.Bytes,
	}
	w.isOrdered = w.reduces && !s.CombinesInTeams()
	read := s.LargestRead()
	for i, over := range s.Vars {
		a := axis{v: s.LoopVar(i), extent: over.Extent(), stride: math.Inf(1), isConstant: s.Constant[i], dim: swept}
		if i < s.Rank() {
			a.dim = dims[i]
		}
		if read != nil && read.Stride(i) > 0 && a.extent > 1 {
			a.stride = read.Stride(i)
		}
		w.axes = append(w.axes, a)
	}
	slices.SortStableFunc(w.axes, func(a, b axis) int { return cmp.Compare(a.stride, b.stride) })
	if read != nil {
		w.bytes, w.touchedBytes, w.loads = read.To.Widest, read.Touched()*read.To.Bytes, 0
		isWordwise := isAligned(read.To) || w.bytes < wordBytes // narrow elements are shifted into place
		w.isRagged = !isAligned(read.To)
		w.mayWiden = len(w.axes) > 0 && w.axes[0].stride == w.bytes && isWordwise && !read.Gathers()
		for _, u := range s.Uses {
			if !u.IsRecursive() && u.Touched()*model.ShortExtent >= read.Touched() {
				w.loads += float64(len(u.Calls)) * u.To.Bytes / u.To.Widest
			}
		}
	}
	return w
}

func (w *sweep) points() float64 {
	total := 1.0
	for _, a := range w.axes {
		total *= a.extent
	}
	return total
}

// sweptAfter is the points along the swept axes that follow one.
func (w *sweep) sweptAfter(i int) float64 {
	total := 1.0
	for _, a := range w.axes[i+1:] {
		if a.dim == swept {
			total *= a.extent
		}
	}
	return total
}

// widest is how many neighbours along the first axis a thread can load at once.
func (w *sweep) widest() float64 {
	if !w.mayWiden {
		return 1
	}
	most := cmp.Or(w.storeWidth, math.Inf(1))
	return floorPowerOfTwo(clamp(min(w.axes[0].extent, mostTeamCode/max(w.ops, 1), most), 1, wideAccess/w.bytes))
}

// geometry is how every stage of a kernel lays out a block's threads.
type geometry struct {
	team    float64   // threads along the swept axes, together
	threads []float64 // along each dimension of the head
	wideDim int       // the dimension in which a thread takes several points, or swept
	width   float64
}

// geometryFor gives a sweep's dimensions, nearest first, the threads that its team leaves of a block.
func geometryFor(w *sweep, rank int, block, team, width float64) geometry {
	g := geometry{team: team, threads: slices.Repeat([]float64{1}, rank), wideDim: swept, width: width}
	left := block / team
	for i, a := range w.axes {
		if a.dim != swept {
			if i == 0 && width > 1 {
				g.wideDim, a.extent = a.dim, a.extent/width
			}
			g.threads[a.dim] = threadsFor(a.extent, a.isConstant, left)
			left /= g.threads[a.dim]
		}
	}
	return g
}

// shares deals a sweep's axes. Those that blocks divide go to rest.
func (g geometry) shares(w *sweep, rest home) []share {
	const (
		bytesInFlight = 64 // for each thread
		mostInFlight  = 8  // loads
	)
	shares, left, unrolled := make([]share, len(w.axes)), g.team, 1.0
	if w.isOrdered {
		left = 1
	}
	longest := -1
	for i, a := range w.axes {
		s := share{v: a.v, width: 1, threads: 1, unroll: 1, rest: rest}
		switch {
		case a.dim != swept:
			if s.threads = g.threads[a.dim]; a.dim == g.wideDim {
				s.width = g.width
			}
		case w.reduces && !a.v.Reduction: // a few channels, each with a result of its own
			s.rest = inBlock
		default:
			if i == 0 && g.wideDim == swept {
				s.width = min(g.width, w.widest())
			}
			// Another turn along a short row costs less than idle threads, if later axes can use those.
			isShort := w.reduces && a.extent/s.width <= model.ChannelCount && w.sweptAfter(i) >= left
			s.threads, s.rest = threadsFor(a.extent/s.width, a.isConstant || isShort, left), inThread
			left /= s.threads
		}
		s.steps, unrolled = typicalSteps(a, s.width*s.threads), unrolled*s.width
		shares[i] = s
		if s.rest == inThread && (longest < 0 || shares[longest].steps < mostInFlight && s.steps > shares[longest].steps) {
			longest = i
		}
	}
	if longest >= 0 {
		wanted := min(bytesInFlight/(unrolled*w.bytes*w.loads), mostInFlight, mostTeamCode/(unrolled*max(w.ops, 1)))
		shares[longest].unroll = floorPowerOfTwo(max(min(wanted, shares[longest].steps), 1))
	}
	return shares
}

// typicalSteps is how many steps of some size cover an axis. An extent that is no constant may be up to twice its
// estimate, so the last step is half wasted. The count is for a typical extent, scaled down to the estimate.
func typicalSteps(a axis, step float64) float64 {
	if a.isConstant || step == 1 {
		return math.Ceil(a.extent / step)
	}
	const typicalRatio = 1.4
	if step >= 2*a.extent {
		return 1 / typicalRatio
	}
	return a.extent/step + 0.5/typicalRatio
}
