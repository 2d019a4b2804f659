package def

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// The directives that make, order and mark a stage's loops.

var kindNames = []string{"serial", "parallel", "vectorized", "unrolled", "gpu_block", "gpu_thread", "gpu_lane"}

// concurrent reports whether the iterations of a loop may run at the same time.
func concurrent(kind ir.LoopKind) bool { return kind != ir.Serial && kind != ir.Unrolled }

// ArgumentList prints the loops, innermost first.
func (s *Stage) ArgumentList() string {
	names := []string{"Vars:"}
	for _, loop := range s.Loops {
		names = append(names, loop.Var.Name)
	}
	return strings.Join(names, " ") + "\n"
}

func (s *Stage) illegal(format string, args ...any) error {
	return lang.Errorf("In schedule for %s, %w", s.Name(), lang.Errorf(format, args...))
}

// direct applies a directive, all of it or none.
func (s *Stage) direct(directive func() error) error {
	before := *s
	s.Loops, s.Splits = slices.Clone(s.Loops), slices.Clone(s.Splits)
	err := directive()
	if err == nil {
		err = s.checkBlends()
	}
	if err != nil {
		*s = before
		return err
	}
	s.Func.Directed = true
	return nil
}

// LoopIndex is the position of v in Loops, or -1.
func (s *Stage) LoopIndex(v Var) int { return loopIndex(s.Loops, v) }

func loopIndex(loops []Loop, v Var) int {
	return slices.IndexFunc(loops, func(loop Loop) bool { return loop.Var == v })
}

func (s *Stage) find(v Var, role string) (int, error) {
	if at := s.LoopIndex(v); at >= 0 {
		return at, nil
	}
	return 0, s.illegal("could not find %s: %s\n%s", role, v, s.ArgumentList())
}

// checkNew refuses a name for a new loop that another loop has, unless that one is replaced.
func (s *Stage) checkNew(v Var, directive string, replaced ...Var) error {
	taken := s.LoopIndex(v) >= 0 && !slices.Contains(replaced, v)
	switch {
	case v.Name == "":
		return s.illegal("a loop needs a Var with a name.")
	case taken:
		return s.illegal("can't create var %s using a %s, because %s is already used in this Func's schedule elsewhere.\n%s",
			v, directive, v, s.ArgumentList())
	case len(s.Splits) >= MaxSplits:
		return s.illegal("a stage is limited to %d splits, fuses and renames.", MaxSplits)
	}
	return nil
}

func kindOf(v Var) string {
	if v.Reduction {
		return "RVar"
	}
	return "Var"
}

// Split replaces old by an outer loop and an inner one of factor iterations.
func (s *Stage) Split(old, outer, inner Var, factor *ir.Expr, tail Tail) error {
	return s.direct(func() error {
		return s.split(Split{Old: old, Outer: outer, Inner: inner, Factor: factor, Tail: tail})
	})
}

func (s *Stage) split(split Split) error {
	at, err := s.find(split.Old, "split dimension")
	if err != nil {
		return err
	}
	for _, v := range []Var{split.Outer, split.Inner} {
		if v.Reduction != split.Old.Reduction {
			return lang.Errorf("Can't split %s %s into %s %s", kindOf(split.Old), split.Old, kindOf(v), v)
		}
		if err := s.checkNew(v, "split or tile", split.Old); err != nil {
			return err
		}
	}
	switch {
	case split.Outer == split.Inner:
		return s.illegal("can't split %s into %s and %s because the new Vars have the same name.", split.Old,
			split.Outer, split.Inner)
	case split.Old == Outermost && split.Outer != Outermost:
		return s.illegal("the outer loop of a split of Var.outermost() must be Var.outermost().")
	}
	if split.Factor != nil && lang.CheckNumeric(split.Factor.Type) == nil {
		split.Factor = lang.Convert(ir.Int32, split.Factor)
	}
	subject := "The split factor for " + split.Old.Name
	if err := checkPositive(subject, split.Factor); err != nil {
		return s.illegal("%w", err)
	}
	if err := assignSizes(subject, assignment{&split.Factor, split.Factor}); err != nil {
		return s.illegal("%w", err)
	}
	if err := s.checkTail(split.Old, split.Tail); err != nil {
		return err
	}
	split.Kind = SplitVar
	inner, outer := s.Loops[at], s.Loops[at]
	inner.Var, outer.Var = split.Inner, split.Outer
	s.Loops, s.Splits = slices.Replace(s.Loops, at, at+1, inner, outer), append(s.Splits, split)
	return nil
}

// Fuse replaces two loops by one, in the place of the inner.
func (s *Stage) Fuse(inner, outer, fused Var) error {
	return s.direct(func() error {
		before := slices.Clone(s.Loops)
		if err := s.fuse(inner, outer, fused); err != nil {
			return err
		}
		// The fused loop runs as the two would if they were neighbours.
		at := s.LoopIndex(fused)
		unfused := slices.Replace(slices.Clone(s.Loops), at, at+1, before[loopIndex(before, inner)],
			before[loopIndex(before, outer)])
		return cmp.Or(s.checkOrder(before, unfused), s.checkConcurrent(s.Loops[at]))
	})
}

func (s *Stage) fuse(inner, outer, fused Var) error {
	innerAt, innerErr := s.find(inner, "inner fuse dimension")
	outerAt, outerErr := s.find(outer, "outer fuse dimension")
	if err := cmp.Or(outerErr, innerErr, s.checkNew(fused, "fuse", inner, outer)); err != nil {
		return err
	}
	if inner == outer || inner == Outermost || outer == Outermost {
		return s.illegal("can't fuse %s with %s.", inner, outer)
	}
	for _, v := range []Var{inner, outer} {
		if v.Reduction && !fused.Reduction {
			return lang.Errorf("Can't fuse Var %s from RVar %s", fused, v)
		}
	}
	loop := &s.Loops[innerAt]
	loop.Var, loop.Racy = fused, loop.Racy || s.Loops[outerAt].Racy
	s.Loops = slices.Delete(s.Loops, outerAt, outerAt+1)
	s.Splits = append(s.Splits, Split{Kind: FuseVars, Old: fused, Outer: outer, Inner: inner})
	return nil
}

// Rename gives a loop another name.
func (s *Stage) Rename(old, renamed Var) error {
	return s.direct(func() error { return s.rename(old, renamed) })
}

func (s *Stage) rename(old, renamed Var) error {
	at, err := s.find(old, "rename dimension")
	if err = cmp.Or(err, s.checkNew(renamed, "rename", old)); err != nil {
		return err
	}
	if old.Reduction != renamed.Reduction || old == Outermost {
		return s.illegal("can't rename %s %s to %s %s.", kindOf(old), old, kindOf(renamed), renamed)
	}
	s.Loops[at].Var, s.Splits = renamed, append(s.Splits, Split{Kind: RenameVar, Old: old, Outer: renamed})
	return nil
}

// Reorder arranges the given loops, innermost first, in the places that they hold.
func (s *Stage) Reorder(vars ...Var) error { return s.direct(func() error { return s.reorder(vars) }) }

func (s *Stage) reorder(vars []Var) error {
	places := make([]int, len(vars))
	for i, v := range vars {
		var err error
		if places[i], err = s.find(v, "var to reorder in the argument list"); err != nil {
			return err
		}
		if slices.Index(vars, v) < i {
			return s.illegal("call to reorder references %s twice.", v)
		}
	}
	loops := slices.Clone(s.Loops)
	for i, place := range slices.Sorted(slices.Values(places)) {
		loops[place] = s.Loops[places[i]]
	}
	if loops[len(loops)-1].Var != Outermost {
		return s.illegal("Var.outermost() may not be reordered inside any other var.")
	}
	err := s.checkOrder(s.Loops, loops)
	s.Loops = loops
	return err
}

// checkOrder refuses another order of the loops if that could change the result.
func (s *Stage) checkOrder(before, after []Loop) error {
	racy := func(loops []Loop) []Loop {
		return slices.DeleteFunc(slices.Clone(loops), func(loop Loop) bool { return !loop.Racy })
	}
	before = racy(before)
	for i, loop := range racy(after) {
		if loop.Var == before[i].Var {
			continue
		}
		if s.Operator() != nil {
			break
		}
		return s.illegal("can't reorder RVars %s and %s because it may change the meaning of the algorithm.", loop.Var,
			before[i].Var)
	}
	return nil
}

// Tile applies each split and moves the inner loops inside all the outer ones.
func (s *Stage) Tile(splits ...Split) error { return s.direct(func() error { return s.tile(splits) }) }

func (s *Stage) tile(splits []Split) error {
	order := make([]Var, 2*len(splits))
	for i, split := range splits {
		if err := s.split(split); err != nil {
			return err
		}
		order[i], order[len(splits)+i] = split.Inner, split.Outer
	}
	return s.reorder(order)
}

// GPUTile is Tile with blocks for the outer loops and threads for the inner ones.
func (s *Stage) GPUTile(splits ...Split) error {
	return s.direct(func() error { return s.gpuTile(splits) })
}

func (s *Stage) gpuTile(splits []Split) error {
	if err := s.tile(splits); err != nil {
		return err
	}
	for _, split := range splits {
		if err := s.mark(ir.GPUBlock, split.Outer); err != nil {
			return err
		}
		if err := s.mark(ir.GPUThread, split.Inner); err != nil {
			return err
		}
	}
	return nil
}

// GPUSingleThread splits off Outermost a block loop and a thread loop of one iteration each.
func (s *Stage) GPUSingleThread() error {
	return s.direct(func() error {
		for _, kind := range []ir.LoopKind{ir.GPUThread, ir.GPUBlock} {
			v := s.FreshVar(Var{Name: "single"}, kindNames[kind])
			if err := s.split(Split{Old: Outermost, Outer: Outermost, Inner: v, Factor: ir.Int(1), Tail: RoundUp}); err != nil {
				return err
			}
			s.Loops[len(s.Loops)-2].Kind = kind
		}
		return nil
	})
}

// FreshVar makes a variable of v's kind that no loop of s has. Its name depends only on s.
func (s *Stage) FreshVar(v Var, suffix string) Var {
	fresh := Var{v.Name + "." + suffix, v.Reduction}
	for n := 1; s.LoopIndex(fresh) >= 0; n++ {
		fresh.Name = fmt.Sprint(v.Name, ".", suffix, n)
	}
	return fresh
}

// Mark sets how the given loops run.
func (s *Stage) Mark(kind ir.LoopKind, vars ...Var) error {
	return s.direct(func() error { return s.mark(kind, vars...) })
}

func (s *Stage) mark(kind ir.LoopKind, vars ...Var) error {
	if int(kind) >= len(kindNames) {
		return s.illegal("%d is not a kind of loop.", kind)
	}
	for _, v := range vars {
		at := s.LoopIndex(v)
		if at < 0 {
			return s.illegal("could not find dimension %s to mark as %s in vars for function\n%s", v, kindNames[kind],
				s.ArgumentList())
		}
		if v == Outermost {
			continue // it has one iteration
		}
		s.Loops[at].Kind = kind
		if err := s.checkConcurrent(s.Loops[at]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stage) checkConcurrent(loop Loop) error {
	if !loop.Racy || !concurrent(loop.Kind) || s.AllowRaces {
		return nil
	}
	if !s.Atomic {
		return s.illegal("marking var %s as parallel or vectorized may introduce a race condition resulting in incorrect "+
			"output. It is possible to parallelize this by using the atomic() method if the operation is associative, or "+
			"rfactor(). If you are sure that there is no race, call allow_race_conditions() first.", loop.Var)
	}
	if !s.Trusted && s.Operator() == nil {
		return s.illegal("Failed to call atomic() on %s since it can't prove associativity or "+
			"commutativity of the operator. "+
			"If it has both, call atomic(True).", s.Name())
	}
	if s.coupled() && !(loop.Kind >= ir.GPUThread && s.CombinesInTeams()) {
		return s.illegal("atomic() updates each tuple element by itself, but these depend on each other. Use rfactor().")
	}
	return nil
}

// SplitAndMark splits v, whose name the outer loop keeps. It marks the outer loop Parallel, and the
// inner loop with any other kind.
func (s *Stage) SplitAndMark(kind ir.LoopKind, v Var, factor *ir.Expr, tail Tail) error {
	return s.direct(func() error {
		inner := s.FreshVar(v, "inner")
		if err := s.split(Split{Old: v, Outer: v, Inner: inner, Factor: factor, Tail: tail}); err != nil {
			return err
		}
		if kind == ir.Parallel {
			return s.mark(kind, v)
		}
		return s.mark(kind, inner)
	})
}

// Partition sets the policy of the given loops, or of all if none is given.
func (s *Stage) Partition(policy ir.Partition, vars ...Var) error {
	return s.direct(func() error {
		if policy > ir.PartitionAlways {
			return s.illegal("%d is not a partition policy.", policy)
		}
		for _, v := range vars {
			if _, err := s.find(v, "var to set loop partition policy"); err != nil {
				return err
			}
		}
		for i, loop := range s.Loops {
			if slices.Contains(vars, loop.Var) || len(vars) == 0 && loop.Var != Outermost {
				s.Loops[i].Partition = policy
			}
		}
		return nil
	})
}
