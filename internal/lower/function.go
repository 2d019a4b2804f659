package lower

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// function is a Func in the pool's terms. Calls to it are loads from its placeholders, until the
// loop nest says which storage each call means.
type function struct {
	*def.Func
	order        int
	isOutput     bool
	folded       bool // its updates are written out as one expression
	placeholders []*ir.Buffer
	stages       []*stage // empty if it is substituted into its callers
	consumers    []*stage // of other functions
	valueRanges  map[int]arith.Interval
	externArgs   []externArg
	group        []*function // itself and those that it shares loops with
	memo         *ir.Memo    // the kept result, its own or a consumer's, that makes computing it needless
}

// callee is one tuple element of a function.
type callee struct {
	*function
	element int
}

// stage is one definition under one schedule, with everything that can be inlined already so.
type stage struct {
	*def.Stage
	owner *function
	index int
	vars  []stageVar

	args, values, predicates []*ir.Expr // the first two as def.Stage.Stores gives them
	calls                    map[*function][]*ir.Expr
	alternatives             []alternative
	with                     link
	assumed                  []*ir.Expr // the conditions of the specializations that lead to it
}

// stageVar is a variable that a stage loops over.
type stageVar struct {
	def.Var
	symbol *ir.Expr
	dim    int            // of a pure variable; otherwise -1
	domain arith.Interval // of a reduction variable
}

// alternative is a specialization. It has no stage if it fails the call.
type alternative struct {
	cond    *ir.Expr
	stage   *stage
	failure string
}

// isInline reports whether f has no place of its own in the loop nest.
func (f *function) isInline() bool { return f.ComputeAt.Kind == def.Inlined && !f.isOutput }

// isSubstituted reports whether calls to f are replaced by its value.
func (f *function) isSubstituted() bool { return f.isInline() && (len(f.Stages) == 1 || f.folded) }

func (f *function) isRoot() bool { return f.isOutput || f.ComputeAt.Kind == def.Root }

// isPureIn reports whether every stage treats dimension d point by point.
func (f *function) isPureIn(d int) bool {
	return !slices.ContainsFunc(f.stages, func(s *stage) bool {
		return !slices.ContainsFunc(s.vars, func(v stageVar) bool { return v.dim == d })
	})
}

// variants lists s and all its specializations.
func (s *stage) variants() []*stage {
	all := []*stage{s}
	for _, other := range s.alternatives {
		if other.stage != nil {
			all = append(all, other.stage.variants()...)
		}
	}
	return all
}
