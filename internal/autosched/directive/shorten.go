package directive

import (
	"fmt"
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// Says the same in fewer directives. Consecutive calls that only split, fuse, rename, order and mark one stage's loops
// are written anew from their result, with compound directives, and tried on a copy of the stage.

// shaping is what such a call, or a run of them, does.
type shaping struct {
	at            Cursor
	before, after def.Stage
}

// Shorten rewrites the directives so far. The loops that they make are the same, but for the names of some that
// nothing mentions. No more may follow.
func (w *Writer) Shorten() {
	var short []call
	named := wordsOf(ir.Map(w.calls, func(c call) string {
		if c.shaping != nil {
			return ""
		}
		return c.text
	})...)
	for rest := w.calls; len(rest) > 0; {
		first, count := rest[0].shaping, 1
		for first != nil && count < len(rest) && rest[count].shaping != nil && rest[count].shaping.at == first.at {
			count++
		}
		best := rest[:count]
		if rest = rest[count:]; first != nil {
			run := shaping{first.at, first.before, best[count-1].shaping.after}
			mayRename := !run.at.isShapedBy(rest)
			isAnonymous := func(v def.Var) bool { return mayRename && !named[w.varNames[v]] }
			for _, tiles := range []bool{false, true} {
				if calls := run.rewritten(tiles, isAnonymous); calls != nil && len(calls) < len(best) {
					best = calls
				}
			}
		}
		short = append(short, best...)
	}
	w.calls = short
}

// isShapedBy reports whether some later calls could depend on the names of a stage's loops.
func (c Cursor) isShapedBy(later []call) bool {
	sharesLoops := func(f *def.Func) bool {
		return slices.ContainsFunc(f.Stages, func(s *def.Stage) bool {
			return s.ComputeWith.Func == c.Func() || f == c.Func() && s.ComputeWith.Func != nil
		})
	}
	return slices.ContainsFunc(c.w.funcs, sharesLoops) ||
		slices.ContainsFunc(later, func(other call) bool { return other.subject == c.stageName() })
}

// draft is directives for a run, with what they have made of its stage so far.
type draft struct {
	shaping
	stage  def.Stage
	calls  []call
	failed bool
}

func (d *draft) add(text string, apply func(*def.Stage) error) {
	d.failed = d.failed || apply(&d.stage) != nil
	d.calls = append(d.calls, d.at.stageCall(text, apply))
}

// rewritten gives other directives for a run, or nil if they do not come to the same.
func (s shaping) rewritten(tiles bool, isAnonymous func(def.Var) bool) []call {
	d, marked := &draft{shaping: s, stage: s.before}, map[int]def.Split{}
	for splits := s.after.Splits[len(s.before.Splits):]; len(splits) > 0; {
		count := 1
		if tiles && len(splits) > 1 && formTile(splits[0], splits[1]) {
			count = 2
		}
		if d.derive(splits[:count]) {
			marked[len(d.calls)-1] = splits[0]
		}
		splits = splits[count:]
	}
	moved := d.reorder()
	d.mark()
	if d.failed || !slices.Equal(d.stage.Loops, s.after.Loops) {
		return nil
	}
	var calls []call
	for i, c := range d.calls {
		split, isMarked := marked[i]
		if isMarked && isAnonymous(split.Inner) && !slices.Contains(moved, split.Inner) {
			calls = append(calls, d.splitAndMark(split))
		} else if calls = append(calls, c); isMarked {
			calls = append(calls, d.markCall(d.markOf(split)))
		}
	}
	return calls
}

func formTile(x, y def.Split) bool {
	return x.Kind == def.SplitVar && y.Kind == def.SplitVar && x.Tail == y.Tail && x.Outer == x.Old && y.Outer == y.Old &&
		y.Old != x.Old && y.Old != x.Inner
}

func (d *draft) splitsAfter(split def.Split) []def.Split {
	return d.after.Splits[slices.Index(d.after.Splits, split)+1:]
}

// kindOf is how the loop that a variable ends up as runs, if it is only renamed or fused after a split.
func (d *draft) kindOf(v def.Var, split def.Split) ir.LoopKind {
	for _, later := range d.splitsAfter(split) {
		switch {
		case later.Kind == def.SplitVar && later.Old == v:
			return ir.Serial
		case later.Kind == def.RenameVar && later.Old == v:
			v = later.Outer
		case later.Kind == def.FuseVars && (later.Inner == v || later.Outer == v):
			v = later.Old
		}
	}
	return d.after.Loops[d.after.LoopIndex(v)].Kind
}

// markOf is the mark that a compound directive could make with a split, or ir.Serial.
func (d *draft) markOf(split def.Split) (ir.LoopKind, def.Var) {
	inner, outer := d.kindOf(split.Inner, split), d.kindOf(split.Outer, split)
	isFuse := func(s def.Split) bool { return s.Kind == def.FuseVars }
	usesInner := func(s def.Split) bool { return slices.Contains([]def.Var{s.Old, s.Outer, s.Inner}, split.Inner) }
	switch {
	case slices.ContainsFunc(d.splitsAfter(split), usesInner), split.Outer != split.Old:
	case inner == ir.Vectorized, inner == ir.Unrolled:
		return inner, split.Inner
	case inner == ir.Serial && outer == ir.Parallel && !slices.ContainsFunc(d.splitsAfter(split), isFuse):
		return outer, split.Outer
	}
	return ir.Serial, def.Var{}
}

// derive adds one directive for a fuse, a rename, or one or two splits. It reports whether it was a lone split whose
// mark it has made too, though with no call yet.
func (d *draft) derive(splits []def.Split) (isMarked bool) {
	names, first := d.at.w.names, splits[0]
	switch first.Kind {
	case def.FuseVars:
		d.add("fuse("+names(first.Inner, first.Outer, first.Old)+")",
			func(s *def.Stage) error { return s.Fuse(first.Inner, first.Outer, first.Old) })
		return false
	case def.RenameVar:
		d.add("rename("+names(first.Old, first.Outer)+")",
			func(s *def.Stage) error { return s.Rename(first.Old, first.Outer) })
		return false
	}
	isOnGPU := !slices.ContainsFunc(splits, func(s def.Split) bool {
		return s.Outer != s.Old || d.kindOf(s.Inner, s) != ir.GPUThread || d.kindOf(s.Outer, s) != ir.GPUBlock
	})
	vars := slices.Concat(ir.Map(splits, func(s def.Split) def.Var { return s.Old }),
		ir.Map(splits, func(s def.Split) def.Var { return s.Inner }))
	switch arguments := "(" + names(vars...) + ", " + sizes(splits...) + ")"; {
	case isOnGPU:
		d.add("gpu_tile"+arguments, func(s *def.Stage) error { return s.GPUTile(splits...) })
	case len(splits) > 1:
		d.add("tile"+arguments, func(s *def.Stage) error { return s.Tile(splits...) })
	default:
		d.add(fmt.Sprintf("split(%s, %s)", names(first.Old, first.Outer, first.Inner), sizes(first)),
			func(s *def.Stage) error {
				return s.Split(first.Old, first.Outer, first.Inner, first.Factor, first.Tail)
			})
		if kind, v := d.markOf(first); kind != ir.Serial {
			d.failed = d.failed || d.stage.Mark(kind, v) != nil
			return true
		}
	}
	return false
}

// reorder names just the loops that are out of place, and returns them.
func (d *draft) reorder() (moved []def.Var) {
	for i, loop := range d.after.Loops {
		if d.stage.LoopIndex(loop.Var) != i {
			moved = append(moved, loop.Var)
		}
	}
	if len(moved) > 0 {
		d.add("reorder("+d.at.w.names(moved...)+")", func(s *def.Stage) error { return s.Reorder(moved...) })
	}
	return moved
}

// mark gives the other loops their kinds, a GPU's up to three at a time.
func (d *draft) mark() {
	const gpuDims = 3
	for kind := ir.Parallel; kind <= ir.GPULane && !d.failed; kind++ {
		var vars []def.Var
		for i, loop := range d.after.Loops {
			if loop.Kind == kind && d.stage.Loops[i].Kind != kind {
				vars = append(vars, loop.Var)
			}
		}
		atOnce := 1
		if kind == ir.GPUBlock || kind == ir.GPUThread {
			atOnce = gpuDims
		}
		for some := range slices.Chunk(vars, atOnce) {
			d.failed = d.failed || d.stage.Mark(kind, some...) != nil
			d.calls = append(d.calls, d.markCall(kind, some...))
		}
	}
}

func (d *draft) markCall(kind ir.LoopKind, vars ...def.Var) call {
	text := def.MarkNames[kind] + "(" + d.at.w.names(vars...) + ")"
	return d.at.stageCall(text, func(s *def.Stage) error { return s.Mark(kind, vars...) })
}

func (d *draft) splitAndMark(split def.Split) call {
	kind, _ := d.markOf(split)
	text := fmt.Sprintf("%s(%s, %s)", def.MarkNames[kind], d.at.w.names(split.Old), sizes(split))
	apply := func(s *def.Stage) error { return s.SplitAndMark(kind, split.Old, split.Factor, split.Tail) }
	return d.at.stageCall(text, apply)
}
