package lower

import (
	"fmt"
	"slices"
	"strings"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// The rules that a schedule must meet, where they depend on the whole pipeline.

// validateSchedule checks what does not depend on the loops around f.
func (f *function) validateSchedule() {
	switch {
	case f.isOutput && (f.ComputeAt.Kind == def.AtLoop || f.StoreAt.Kind == def.AtLoop):
		fail("%v is an output, so must be scheduled compute_root (which is the default). Remove its compute_at and store_at.",
			f)
	case f.isInline() && f.StoreAt.Kind != def.Inlined:
		fail("%v is scheduled store_at() or store_root(), but is inlined. Funcs that use store_at must also call "+
			"compute_root or compute_at.", f)
	case f.isInline() && f.HoistAt.Kind != def.Inlined:
		fail("%v is scheduled hoist_storage(), but is inlined. Also call compute_root or compute_at.", f)
	case f.Memoize && f.isOutput:
		fail("Can't compile Pipeline with memoized output %v. Memoization is valid only on intermediate Funcs.", f)
	case f.Memoize && f.isInline():
		fail("Cannot memoize %v because the function is scheduled inline. Give it a compute_root.", f)
	case f.Memoize && f.StoreAt.Kind != def.Inlined && f.StoreAt != f.ComputeAt:
		fail("%v cannot be memoized because it has compute and storage scheduled at different loop levels.", f)
	case f.isSubstituted() && len(f.Stages[0].Specializations) > 0:
		fail("%v is scheduled inline, so it must not have any specializations. Specialize its consumer, or "+
			"give it a compute_root or compute_at.", f)
	case f.isSubstituted():
		verbs := map[ir.LoopKind]string{ir.Vectorized: "vectorize", ir.Unrolled: "unroll"}
		for _, loop := range f.Stages[0].Loops {
			if loop.Kind != ir.Serial {
				verb, ok := verbs[loop.Kind]
				if !ok {
					verb = "parallelize"
				}
				fail("Cannot %s dimension %s of %v because the function is scheduled inline. Give it a "+
					"compute_root or compute_at.", verb, loop.Var.Name, f)
			}
		}
	}
}

// validateLoop checks a new loop against those around it.
func (s *site) validateLoop() {
	f, kind := s.nest.owner, s.loop.Kind
	if isGPU(kind) && s.GPU == nil {
		fail("Schedule for %v requires a GPU, but the target has none. Add the CUDA feature to the target, "+
			"or leave the target out.", f)
	}
	blocks, threads := 0, 0
	for outer := s; outer.parent != nil; outer = outer.parent {
		if outer.loop == nil || !isGPU(outer.loop.Kind) {
			continue
		}
		switch {
		case kind == ir.Parallel:
			fail("Loop %s of %v is parallel, but is inside the GPU loop %s. Use gpu_threads, or leave it serial.",
				s.variable.Name, f, outer.level())
		case kind == ir.GPUBlock && (outer.nestOf(s.nest.stage) == nil || isThread(outer.loop.Kind)):
			fail("Loop %s of %v is a GPU block loop, but is inside the GPU loop %s. Blocks must be outside threads, and a "+
				"Func computed within another's blocks may use only gpu_threads.", s.variable.Name, f, outer.level())
		case isThread(outer.loop.Kind):
			threads++
		default:
			blocks++
		}
	}
	if blocks > 3 || threads > 3 {
		fail("%v is inside more than three GPU block or thread loops, which is all that CUDA has. Fuse some, "+
			"or leave them serial.", f)
	}
}

// isNamedLoop reports whether s is a loop that a user would know of.
func (s *site) isNamedLoop() bool {
	return s.loop != nil && s.variable != def.Outermost && s != s.nest.entry
}

func (s *site) level() string {
	return fmt.Sprintf("%s.%s", s.nest.owner.Title(), s.variable.Name)
}

func describeLevel(level def.LoopLevel) string {
	if level.Kind != def.AtLoop {
		return "root"
	}
	return fmt.Sprintf("%s.%s", level.Func.Title(), level.Var.Name)
}

// enclosingLevels lists the places from which a value would reach s.
func (s *site) enclosingLevels() string {
	var levels []string
	for ; s.parent != nil; s = s.parent {
		if s.isNamedLoop() {
			levels = append(levels, s.level())
		}
	}
	levels = append(levels, "root")
	slices.Reverse(levels)
	return strings.Join(levels, ", ")
}

func (s *site) failMisplaced(f *function) {
	fail("%v is computed at the following invalid location: %s. %v uses it outside that loop, or there is no "+
		"such loop. Compute it at a loop around all its uses; around this one are: %s.",
		f, describeLevel(f.ComputeAt), s.nest.owner, s.enclosingLevels())
}

// outerSite finds where f is stored or hoisted to, starting from the next level in.
func (s *site) outerSite(f *function, level def.LoopLevel) *site {
	if level.Kind == def.Inlined {
		return s
	}
	for outer := s; outer != nil; outer = outer.parent {
		if outer.matches(level) {
			for inner := s; inner != outer; inner = inner.parent {
				if inner.loop != nil && !isSequential(inner.loop.Kind) {
					fail("%v is stored outside the %s loop over %s but is computed within it. This is a potential race "+
						"condition: store it at or inside that loop.", f, inner.loop.Kind, inner.level())
				}
			}
			return outer
		}
	}
	fail("%v is stored at the following invalid location: %s. Storage must be at or outside the place where it is "+
		"computed: one of %s.", f, describeLevel(level), s.enclosingLevels())
	return nil
}
