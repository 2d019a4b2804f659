package workcount

import (
	"maps"
	"math/rand/v2"
	"slices"

	"halgo/internal/ir"
)

// sampler follows one random turn of each loop, and takes the others to be like it.
type sampler struct {
	random *rand.Rand
	lets   map[*ir.Expr]*ir.Expr
	known  map[*ir.Expr]outcome // in this sample
}

// outcome is the value of an expression, unless it depends on data.
type outcome struct {
	ir.Value
	isKnown bool
}

func newSampler(lets map[*ir.Expr]*ir.Expr) *sampler {
	return &sampler{rand.New(rand.NewPCG(1, 1)), lets, map[*ir.Expr]outcome{}}
}

// pick gives a variable, if there is one, any of some consecutive values.
func (s *sampler) pick(variable *ir.Expr, first, count int64) {
	if variable != nil {
		s.known[variable] = outcome{ir.Value(first + s.random.Int64N(count)), true}
	}
}

func (s *sampler) value(e *ir.Expr) outcome {
	result, isFound := s.known[e]
	switch {
	case isFound || e.Has(ir.ReadsMemory):
		return result
	case s.lets[e] != nil:
		result = s.value(s.lets[e])
	default:
		result.isKnown = true
		args := ir.Map(e.Args, func(arg *ir.Expr) ir.Value {
			of := s.value(arg)
			result.isKnown = result.isKnown && of.isKnown
			return of.Value
		})
		if result.isKnown {
			result.Value, result.isKnown = ir.Fold(e, args)
		}
	}
	s.known[e] = result
	return result
}

// follow gives the work of one pass through a scope. Threads is that of its widest parallel loop.
func (s *sampler) follow(at *scope) Work {
	work := Work{Operations: at.operations, Slots: at.slots, AccessedBytes: at.bytes, Threads: 1}
	for _, inner := range at.inner {
		var part Work
		if inner.loop != nil {
			part = s.followLoop(inner)
		} else {
			part = s.followBranch(inner)
		}
		work.addTimes(part, 1)
		work.Threads, work.IsOpen = max(work.Threads, part.Threads), work.IsOpen || part.IsOpen
	}
	return work
}

// followBranch takes the cheaper side, if data decide.
func (s *sampler) followBranch(at *scope) Work {
	switch condition := s.value(at.condition); {
	case !condition.isKnown:
		cheaper, other := s.follow(at), s.follow(at.otherwise)
		if other.Slots < cheaper.Slots {
			cheaper, other = other, cheaper
		}
		cheaper.IsOpen = cheaper.IsOpen || other.IsOpen
		return cheaper
	case condition.Value != 0:
		return s.follow(at)
	}
	return s.follow(at.otherwise)
}

func (s *sampler) followLoop(at *scope) (work Work) {
	const overlappedTurns = 64 // a processor runs a shorter loop alongside what follows it
	first, last := s.value(at.loop.Min), s.value(at.loop.Max)
	turns := last.Int() - first.Int() + 1
	if !first.isKnown || !last.isKnown {
		work.IsOpen, turns = true, 1
	} else if turns < 1 {
		return work
	} else if at.endsEarly {
		work.IsOpen, turns = true, 1
	}
	var turn Work
	if turns == 2 && sharesOutLoop(at) {
		turn = s.followBoth(at, first.Int())
	} else {
		if first.isKnown {
			s.pick(at.loop.Var, first.Int(), turns)
		}
		turn = s.follow(at)
	}
	if turns >= overlappedTurns {
		turn.Waits += at.wait
	}
	work.addTimes(turn, float64(turns))
	work.Threads, work.IsOpen = turn.Threads, work.IsOpen || turn.IsOpen
	switch at.loop.Kind {
	case ir.Vectorized:
		work.Waits = turn.Waits
	case ir.Parallel:
		work.Threads, work.Forks = turn.Threads*float64(turns), float64(min(turns-1, 1))
	}
	return work
}

// sharesOutLoop reports whether the turns of a loop take parts of the next, such as its interior and its tail.
func sharesOutLoop(at *scope) bool {
	return slices.ContainsFunc(at.inner, func(inner *scope) bool {
		return inner.loop != nil && inner.loop.Max.Uses(at.loop.Var)
	})
}

// followBoth gives the mean of a loop's two turns.
func (s *sampler) followBoth(at *scope, first int64) (mean Work) {
	outside := s.known
	for i := range int64(2) {
		s.known = maps.Clone(outside)
		s.pick(at.loop.Var, first+i, 1)
		turn := s.follow(at)
		mean.addTimes(turn, 0.5)
		mean.Threads, mean.IsOpen = max(mean.Threads, turn.Threads), mean.IsOpen || turn.IsOpen
	}
	s.known = outside
	return mean
}
