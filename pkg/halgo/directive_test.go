package halgo_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	hl "halgo/pkg/halgo"
)

func TestDirectivesShapeTheLoops(t *testing.T) {
	f := hl.NewFunc("f")
	f.Ref(vx, vy).Set(1).Tile(hl.Axis{Var: vx, Inner: vu, Factor: 8}, hl.Axis{Var: vy, Inner: vv, Factor: 4})
	assert.Equal(t, "Vars: u v x y __outermost\n", f.ArgumentList())
	f.Fuse(vx, vy, vx).Vectorize(vu, 4).Reorder(vv, vu).Rename(vx, vy).GPUSingleThread()
	require.NoError(t, f.Err())
	assert.Equal(t, "Vars: u.inner v u y single.gpu_thread single.gpu_block __outermost\n", f.ArgumentList())
}

func TestAnRDomNamesItsLoopInAlignLoops(t *testing.T) {
	r := box(4)
	assert.NoError(t, defined("f", 0).Ref(r).Set(1).AlignLoops(hl.AlignEnd, r).Err())
}

func TestIllegalDirectives(t *testing.T) {
	r := box(4, 4)
	for want, attempt := range map[string]func(f hl.Func, update hl.Stage) hl.Stage{
		"could not find split dimension": func(f hl.Func, _ hl.Stage) hl.Stage { return f.Split(vy, vu, vv, 2) },
		"have the same name":             func(f hl.Func, _ hl.Stage) hl.Stage { return f.Split(vx, vu, vu, 2) },
		"already used": func(f hl.Func, _ hl.Stage) hl.Stage {
			return f.Split(vx, vu, vv, 2).Rename(vu, vv)
		},
		"must be positive":              func(f hl.Func, _ hl.Stage) hl.Stage { return f.Unroll(vx, 0) },
		"may not depend on a free":      func(f hl.Func, _ hl.Stage) hl.Stage { return f.Unroll(vx, vy) },
		"references x twice":            func(f hl.Func, _ hl.Stage) hl.Stage { return f.Reorder(vx, vx) },
		"not one of the pure variables": func(f hl.Func, _ hl.Stage) hl.Stage { return f.Bound(vy, 0, 1).Stage },
		"may not depend on any Vars":    func(f hl.Func, _ hl.Stage) hl.Stage { return f.Specialize(vx.Expr().GT(0)) },
		"after specialize_fail()": func(f hl.Func, _ hl.Stage) hl.Stage {
			return f.SpecializeFail("no").Specialize(true)
		},
		"index larger than last":        func(f hl.Func, _ hl.Stage) hl.Stage { return f.Update(1).Unroll(vx, 2) },
		"which is the same Func":        func(f hl.Func, s hl.Stage) hl.Stage { return s.ComputeWith(f.Level(vx)) },
		"Can't split RVar r$x into Var": func(_ hl.Func, s hl.Stage) hl.Stage { return s.Split(r.X(), vu, vv, 2) },
		"must be GuardWithIf":           func(_ hl.Func, s hl.Stage) hl.Stage { return s.Unroll(r.X(), 2, hl.RoundUp) },
		"ShiftInwards is not a legal":   func(_ hl.Func, s hl.Stage) hl.Stage { return s.Unroll(vx, 2, hl.ShiftInwards) },
		"redundantly recompute": func(_ hl.Func, s hl.Stage) hl.Stage {
			return s.Split(vx, vx, vu, 6).Unroll(vu, 4, hl.RoundUp)
		},
		"marked as parallel": func(_ hl.Func, s hl.Stage) hl.Stage {
			return s.Parallel(vx, 4, hl.RoundUpAndBlend)
		},
		"may introduce a race": func(_ hl.Func, s hl.Stage) hl.Stage { return s.Mark(hl.GPUThread, r.Y()) },
		"associativity or commutativity": func(_ hl.Func, s hl.Stage) hl.Stage {
			return s.Atomic(false).Mark(hl.Parallel, r.X())
		},
		"can't reorder RVars r$y": func(_ hl.Func, s hl.Stage) hl.Stage { return s.Reorder(r.Y(), r.X()) },
		"can't reorder RVars":     func(_ hl.Func, s hl.Stage) hl.Stage { return s.Fuse(r.Y(), r.X(), ro) },
		"can't perform rfactor()": func(_ hl.Func, s hl.Stage) hl.Stage {
			return s.RFactor(hl.Preserved{RVar: r.X(), Var: vu}).Stage
		},
	} {
		f := defined("f", 0)
		assert.ErrorContains(t, attempt(f, f.Ref(vx).Set(f.At(vx).Mul(2).Add(r.X()))).Err(), want)
	}
}

// accepts reports whether v may run in parallel in the update f(store) = f(load) * 2.
func accepts(store, load any, v hl.RVar) bool {
	f := defined("f", 0)
	return f.Ref(store).Set(f.At(load).Mul(2)).Mark(hl.Parallel, v).Err() == nil
}

func TestRaceProofs(t *testing.T) {
	size := hl.NewParam(hl.Int32, "size")
	r, square := box(size), box(4, size)
	i, flat := r.Expr(), square.X().Expr().Add(square.Y().Expr().Mul(4))
	assert.True(t, accepts(i, i, r.X()))
	assert.True(t, accepts(i.Mul(2), i.Mul(2).Add(1), r.X()))
	assert.True(t, accepts(i, i.Add(size), r.X()))
	assert.True(t, accepts(i, -1, r.X()))
	assert.True(t, accepts(flat, flat, square.X()))
	assert.False(t, accepts(i, i.Sub(1), r.X()))
	assert.False(t, accepts(i.Div(2), i.Div(2), r.X()))
	assert.False(t, accepts(i, size.Expr().Sub(i), r.X()))
	assert.False(t, accepts(square.X(), square.X(), square.Y()))
}

func TestRaceProofsAgreeWithEnumeration(t *testing.T) {
	random, proofs := rand.New(rand.NewPCG(3, 4)), 0
	for range 3000 {
		width, height := 1+random.IntN(4), 1+random.IntN(4)
		r := box(width, height)
		var forms [2][3]int
		for i := range 6 {
			forms[i/3][i%3] = random.IntN(11) - 5
		}
		if random.IntN(2) == 0 {
			forms[1] = forms[0]
		}
		index := func(f [3]int) hl.Expr { return r.X().Expr().Mul(f[0]).Add(r.Y().Expr().Mul(f[1])).Add(f[2]) }
		if !accepts(index(forms[0]), index(forms[1]), r.X()) {
			continue
		}
		proofs++
		site := func(f [3]int, n int) int { return n%width*f[0] + n/width*f[1] + f[2] }
		for a := range width * height {
			for b := range width * height {
				stored := site(forms[0], a)
				collide := a%width != b%width && (stored == site(forms[0], b) || stored == site(forms[1], b))
				require.False(t, collide, "%v over %d by %d", forms, width, height)
			}
		}
	}
	assert.Greater(t, proofs, 1000)
}

func TestRFactorKeepsResults(t *testing.T) {
	type update = func(f hl.Func, r hl.RDom, value hl.Expr) hl.Stage
	fold := func(operator string) update {
		return func(f hl.Func, _ hl.RDom, value hl.Expr) hl.Stage {
			old := f.Ref(vx)
			return old.Set(hl.Apply(operator, old.Element(0), value.Add(vx)), old.Element(1))
		}
	}
	updates := map[string]update{
		"histogram": func(f hl.Func, _ hl.RDom, value hl.Expr) hl.Stage {
			return f.Ref(value.Mod(3)).Accumulate("+", 1, value)
		},
		"argmin": func(f hl.Func, r hl.RDom, value hl.Expr) hl.Stage {
			key, at := f.Ref(0).Element(0), f.Ref(0).Element(1)
			return f.Ref(0).Set(hl.Min(key, value), hl.Select(key.LT(value), at, r.X().Expr().Add(r.Y().Expr().Mul(100))))
		},
		"complex product": func(f hl.Func, _ hl.RDom, value hl.Expr) hl.Stage {
			re, im, a, b := f.Ref(1).Element(0), f.Ref(1).Element(1), value.Mod(2), value.Add(1).Mod(2)
			return f.Ref(1).Set(re.Mul(a).Sub(im.Mul(b)), re.Mul(b).Add(im.Mul(a)))
		},
	}
	for _, operator := range []string{"+", "-", "*", "min", "max", "&", "|", "^"} {
		updates[operator] = fold(operator)
	}
	keep := func(v hl.RVar, as hl.Var) hl.Preserved { return hl.Preserved{RVar: v, Var: as} }
	schedules := []func(s hl.Stage, r hl.RDom) hl.Func{
		func(s hl.Stage, r hl.RDom) hl.Func { return s.RFactor(keep(r.Y(), vu)) },
		func(s hl.Stage, r hl.RDom) hl.Func { return s.RFactor(keep(r.Y(), vu), keep(r.X(), vv)) },
		func(s hl.Stage, r hl.RDom) hl.Func { return s.RFactor() },
		func(s hl.Stage, r hl.RDom) hl.Func { return s.Split(r.X(), ro, ri, 4).RFactor(keep(ri, vu)) },
		func(s hl.Stage, r hl.RDom) hl.Func {
			return s.Fuse(r.X(), r.Y(), ro).Split(ro, ro, ri, 8).Split(ri, ri, r.X(), 3).RFactor(keep(ro, vu))
		},
		func(s hl.Stage, r hl.RDom) hl.Func {
			return s.Rename(r.Y(), ro).RFactor(keep(ro, vu)).Update(0).Split(r.X(), r.X(), ri, 2).RFactor(keep(ri, vv))
		},
	}
	for name, define := range updates {
		for i, schedule := range schedules {
			r := hl.NewRDom("r", hl.Range{Min: -2, Extent: 7}, hl.Range{Min: 1, Extent: 3})
			r.Where(r.X().Expr().NE(r.Y()))
			distinct := r.X().Expr().Add(r.Y().Expr().Mul(7)).Mul(5).Mod(23).Sub(9)
			f := defined("f", 3, 2)
			stage := define(f, r, distinct)
			want := interpret(t, f, 0, 3)
			require.NoError(t, schedule(stage, r).Err(), "%s, schedule %d", name, i)
			assert.Equal(t, want, interpret(t, f, 0, 3), "%s, schedule %d", name, i)
			assert.Equal(t, want, interpret(t, roundTrip(t, f)[0].(hl.Func), 0, 3), "%s, schedule %d", name, i)
		}
	}
}
