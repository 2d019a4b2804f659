package lower

import (
	"fmt"
	"math"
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

func (f *function) String() string {
	if f.Origin == "" {
		return fmt.Sprintf("Func %q", f.Name)
	}
	return fmt.Sprintf("Func %q (%s)", f.Name, f.Origin)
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

func (l *lowering) importFunctions() {
	for _, source := range l.graph.Funcs {
		l.hosts[source.ComputeAt.Func] = true
	}
	for i, source := range l.graph.Funcs {
		f := &function{Func: source, order: i, isOutput: slices.Contains(l.graph.Outputs, source)}
		for element, t := range source.Types {
			placeholder := l.pool.Buffer(source.Name, t, ir.Heap)
			f.placeholders = append(f.placeholders, placeholder)
			l.callees[placeholder] = callee{f, element}
		}
		l.functions, l.bySource[source], f.group = append(l.functions, f), f, []*function{f}
		f.folded = l.canFold(f)
		f.validateSchedule()
		if f.isSubstituted() {
			continue
		}
		if f.ComputeAt.Kind == def.AtLoop && !f.isOutput {
			l.computedAt[f.ComputeAt.Func] = append(l.computedAt[f.ComputeAt.Func], f)
		}
		if f.Extern != "" {
			l.importExtern(f)
			continue
		}
		for index, definition := range source.Stages {
			f.stages = append(f.stages, l.importStage(f, index, definition, nil))
		}
	}
}

// importStage converts a definition, taking the assumed conditions to hold.
func (l *lowering) importStage(f *function, index int, source *def.Stage, assumed []*ir.Expr) *stage {
	s := &stage{Stage: source, owner: f, index: index, assumed: assumed, calls: map[*function][]*ir.Expr{}}
	values := map[def.Var]*ir.Expr{}
	declare := func(v stageVar, known ir.Known) {
		v.symbol = l.pool.Variable(v.Name, ir.Int32, known)
		s.vars, values[v.Var] = append(s.vars, v), v.symbol
	}
	for _, r := range source.Domain {
		first := l.parameterExpr(r.Min)
		extent := l.parameterExpr(r.Extent)
		l.check(arith.LT(ir.Int(math.MinInt32), extent), 0, fmt.Sprintf("The extent of %s is ", r.Var.Name), extent,
			", which overflows int32 as a loop's limit. Use 0 for an empty RDom.")
		domain := arith.Counting(first, extent)
		declare(stageVar{Var: r.Var, dim: -1, domain: domain}, ir.Known{Min: domain.Min, Max: domain.Max})
	}
	for d, arg := range source.Args {
		if v, ok := def.VarOf(arg); ok && v == f.Args[d] {
			declare(stageVar{Var: v, dim: d}, ir.Known{})
		}
	}
	convert, assume := l.importer(values, false), assuming(assumed)
	lowered := func(e *ir.Expr) *ir.Expr { return assume(convert(e)) }
	for _, predicate := range source.Predicates {
		s.predicates = append(s.predicates, conjuncts(lowered(predicate))...)
	}
	narrow := s.narrowing()
	args, stored := source.Stores()
	s.args = ir.Map(args, func(e *ir.Expr) *ir.Expr { return narrow(l.promiseValueRanges(lowered(e))) })
	s.values = ir.Map(stored, func(e *ir.Expr) *ir.Expr { return narrow(lowered(e)) })
	for _, load := range ir.Loads(slices.Concat(s.args, s.values, s.predicates)...) {
		if target, ok := l.callees[load.Buffer()]; ok {
			if s.calls[target.function] == nil && target.function != f {
				target.consumers = append(target.consumers, s)
			}
			s.calls[target.function] = append(s.calls[target.function], load)
		}
	}
	for _, special := range source.Specializations {
		other := alternative{cond: assume(l.parameterExpr(special.Cond)), failure: special.Failure}
		if special.Stage != nil {
			other.stage = l.importStage(f, index, special.Stage, slices.Concat(assumed, conjuncts(other.cond)))
		}
		s.alternatives = append(s.alternatives, other)
	}
	return s
}

// assuming simplifies expressions given that some conditions hold.
func assuming(conds []*ir.Expr) func(*ir.Expr) *ir.Expr {
	if len(conds) == 0 {
		return func(e *ir.Expr) *ir.Expr { return e }
	}
	known := map[*ir.Expr]*ir.Expr{}
	for _, cond := range conds {
		known[cond], known[arith.Not(cond)] = ir.Truth(true), ir.Truth(false)
		if cond.Op == ir.OpEQ && cond.Args[1].Op == ir.OpConst && cond.Args[1].Type.IsInteger() {
			known[cond.Args[0]] = cond.Args[1]
		}
	}
	return arith.Substituter(known)
}

// narrowing returns a rewriter that tells bounds inference how the predicates limit each reduction
// variable.
func (s *stage) narrowing() func(*ir.Expr) *ir.Expr {
	promises := map[*ir.Expr]*ir.Expr{}
	for _, v := range s.vars {
		if v.dim >= 0 {
			continue
		}
		var limits arith.Interval
		for _, predicate := range s.predicates {
			// A limit that divides another variable would hide that the two cancel.
			if found := arith.Limits(predicate, v.symbol); !s.dividesVariable(found) {
				limits = limits.Intersect(found)
			}
		}
		if limits != (arith.Interval{}) {
			promises[v.symbol] = promise(v.symbol, limits)
		}
	}
	if len(promises) == 0 {
		return func(e *ir.Expr) *ir.Expr { return e }
	}
	return arith.Substituter(promises)
}

func (s *stage) dividesVariable(limits arith.Interval) bool {
	for _, v := range s.vars {
		for _, end := range []*ir.Expr{limits.Min, limits.Max} {
			if end != nil && end.Uses(v.symbol) && !arith.IsLinearIn(end, v.symbol) {
				return true
			}
		}
	}
	return false
}

// promise is e, with the ends of limits that are known promised of it.
func promise(e *ir.Expr, limits arith.Interval) *ir.Expr {
	end := func(limit *ir.Expr) *ir.Expr {
		if limit == nil {
			return e
		}
		return limit
	}
	return arith.Reduce(ir.Apply(ir.OpPromise, e, end(limits.Min), end(limits.Max)))
}

func conjuncts(cond *ir.Expr) []*ir.Expr {
	switch {
	case cond.Op == ir.OpAnd && cond.Depth() < 64:
		return append(conjuncts(cond.Args[0]), conjuncts(cond.Args[1])...)
	case cond.Is(1):
		return nil
	}
	return []*ir.Expr{cond}
}

func loadsIn(exprs ...*ir.Expr) []*ir.Expr { return ir.Loads(exprs...) }
