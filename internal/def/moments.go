package def

import (
	"slices"

	"halgo/internal/idiom"
	"halgo/internal/ir"
)

// Deviation is an update that sums the squared distances of some values from a centre that its domain does not move.
type Deviation struct {
	Value, Centre *ir.Expr
}

// Deviation recognises one, or gives nil.
func (s *Stage) Deviation() *Deviation {
	sum := s.summand()
	if sum == nil || sum.Type != ir.Float32 && sum.Type != ir.Float64 {
		return nil
	}
	distance := squared(sum)
	if distance == nil || distance.Op != ir.OpSub {
		return nil
	}
	for i, centre := range distance.Args {
		if len(surveyOf(centre).rvars) == 0 && len(surveyOf(distance.Args[1-i]).rvars) > 0 {
			return &Deviation{distance.Args[1-i], centre}
		}
	}
	return nil
}

// summand is what an update adds to each point of a Func with one value, or nil.
func (s *Stage) summand() *ir.Expr {
	if len(s.Values) != 1 || len(s.Domain) == 0 || !s.CombinesInTeams() {
		return nil
	}
	if fold, _ := s.update().Fold(0); fold.Op == ir.OpAdd {
		return fold.Operand
	}
	return nil
}

// squared gives what e is the square of, or nil.
func squared(e *ir.Expr) *ir.Expr {
	if e = ir.Bare(e); e.Op == ir.OpMul && ir.Equal(ir.Bare(e.Args[0]), ir.Bare(e.Args[1])) {
		return ir.Bare(e.Args[0])
	}
	if e.Op == ir.OpMath && e.Text == "pow" && ir.Equal(e.Args[1], ir.Number(e.Type, 2)) {
		return ir.Bare(e.Args[0])
	}
	return nil
}

// SumsValuesOf reports whether s sums, over a like domain and for like points, the values of a Deviation.
func (s *Stage) SumsValuesOf(deviation *Stage) bool {
	sum, found := s.summand(), deviation.Deviation()
	if sum == nil || found == nil || !s.hasDomainOf(deviation) {
		return false
	}
	renamed := map[ir.Referent]*ir.Expr{}
	for i := range s.Domain {
		renamed[RVar{s.RDom, i}] = RVar{deviation.RDom, i}.Expr()
	}
	rename := substituter(renamed)
	return ir.Equal(ir.Bare(rename(sum)), ir.Bare(found.Value)) &&
		slices.EqualFunc(ir.Map(s.Predicates, rename), deviation.Predicates, ir.Equal) &&
		slices.Equal(s.valueVars(sum), deviation.valueVars(found.Value))
}

// valueVars lists the pure variables that a value of s, or its conditions, depend on.
func (s *Stage) valueVars(value *ir.Expr) []Var {
	mentioned := surveyOf(append([]*ir.Expr{value}, s.Predicates...)...).vars
	return slices.DeleteFunc(slices.Clone(mentioned), func(v Var) bool { return !slices.Contains(s.Func.Args, v) })
}

// SweepMoments gives a Func that finds, in one sweep, the count, mean, squared deviation and sum of the values of s,
// a Deviation. Then s only adds what follows from those, as does each of some updates that sum the same values.
func (s *Stage) SweepMoments(sums ...*Stage) (*Func, error) {
	deviation := s.Deviation()
	if deviation == nil {
		return nil, s.illegal("can't perform sweep_moments(), since this is not a float sum of (value - centre) ** 2.")
	}
	for _, sum := range sums {
		if !sum.SumsValuesOf(s) {
			return nil, s.illegal("can't perform sweep_moments() with %s, which does not sum the same values.", sum.Name())
		}
	}
	moments, point := s.Func.helper("moments"), varExprs(s.valueVars(deviation.Value))
	if err := moments.define(point, idiom.NoMoments(deviation.Value.Type), nil); err != nil {
		return nil, err
	}
	found := moments.at(point)
	if err := moments.define(point, idiom.MergeMoments(found, idiom.MomentsOf(deviation.Value)), s.RDom); err != nil {
		return nil, err
	}
	moments.Stages[1].Predicates, moments.Frozen = s.Predicates, true
	for _, sum := range sums {
		sum.addOnly(found[idiom.MomentSum])
	}
	count, offset := found[idiom.MomentCount], ir.Sub(found[idiom.MomentMean], deviation.Centre)
	squares := ir.Add(found[idiom.MomentSquares], ir.Mul(count, ir.Mul(offset, offset)))
	s.addOnly(ir.Select(ir.Apply(ir.OpEQ, count, ir.Number(count.Type, 0)), count, squares))
	return moments, nil
}

// addOnly makes s add one value to each point, with no domain.
func (s *Stage) addOnly(value *ir.Expr) { s.withoutDomain(ir.Add(s.Func.at(s.Args)[0], value)) }
