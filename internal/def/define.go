package def

import (
	"cmp"
	"fmt"
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Calls to a Func, and the checks and bookkeeping of adding a definition.

// expandPlaceholder replaces Placeholder by the given number of implicit variables.
func expandPlaceholder(args []*ir.Expr, count int) []*ir.Expr {
	at := slices.IndexFunc(args, func(arg *ir.Expr) bool { return arg.Ref == Placeholder })
	if at < 0 {
		return args
	}
	return slices.Concat(args[:at], varExprs(implicitVars(min(max(count, 0), MaxRank+1))), args[at+1:])
}

// callCoordinates checks the arguments of a call, and converts them to int32.
func callCoordinates(callee Source, rank int, args []*ir.Expr) ([]*ir.Expr, error) {
	args = slices.Clone(expandPlaceholder(args, rank-len(args)+1))
	if len(args) != rank {
		kind := "Func"
		if _, isBuffer := callee.(*Param); isBuffer {
			kind = "Buffer"
		}
		return nil, lang.Errorf("%s %q was called with %d arguments, but was defined with %d. Give one coordinate for each "+
			"dimension, fastest first: an array of shape (height, width, channels) is read at (c, x, y).",
			kind, callee, len(args), rank)
	}
	for i, arg := range args {
		switch {
		case arg.Ref == Placeholder:
			return nil, lang.Errorf("Can't use more than one implicit placeholder in a call to %q.", callee)
		case !lang.CanRepresent(ir.Int32, arg.Type):
			return nil, lang.Errorf("Implicit cast from %v to int in argument %d in call to %q is not allowed. "+
				"Use an explicit cast.", arg.Type, i+1, callee)
		}
		args[i] = lang.Convert(ir.Int32, arg)
	}
	return args, nil
}

// Call reads every tuple element of f.
func (f *Func) Call(coordinates []*ir.Expr) ([]*ir.Expr, error) {
	if !f.Defined() {
		return nil, lang.Errorf("Can't call Func %q because it has not yet been defined.", f)
	}
	coordinates, err := callCoordinates(f, len(f.Args), coordinates)
	if err != nil {
		return nil, err
	}
	calls := f.at(coordinates)
	return calls, lang.CheckDepth(calls[0])
}

// at is Call for coordinates that are known to be right.
func (f *Func) at(coordinates []*ir.Expr) []*ir.Expr {
	calls := make([]*ir.Expr, len(f.Types))
	for i, t := range f.Types {
		calls[i] = ir.Call(t, f, i, coordinates...)
	}
	return calls
}

// settle gives literals their types, which for a float may be that of the tuple element.
func (f *Func) settle(operands []lang.Operand) ([]*ir.Expr, error) {
	if len(operands) == 0 || len(operands) > MaxTuple {
		return nil, lang.Errorf("A definition of Func %q must have from 1 to %d values.", f, MaxTuple)
	}
	values := make([]*ir.Expr, len(operands))
	for i, operand := range operands {
		element, err := ir.Float32, error(nil)
		if i < len(f.Types) {
			element = f.Types[i]
		}
		if values[i], err = operand.Beside(element); err != nil {
			return nil, lang.Errorf("In definition of Func %q:\n%w", f, err)
		} else if values[i] == nil {
			return nil, lang.Errorf("In definition of Func %q:\nUndefined expression in right-hand-side of function definition.",
				f)
		}
		if err := lang.CheckNumeric(values[i].Type); err != nil {
			return nil, lang.Errorf("In definition of Func %q:\n%w", f, err)
		}
	}
	return values, nil
}

// Define adds a definition: the pure one first, then updates.
func (f *Func) Define(args []*ir.Expr, operands []lang.Operand) error {
	values, err := f.settle(operands)
	if err != nil {
		return err
	}
	return f.define(args, values, nil)
}

// DefineOver is Define for values that are settled. An update runs over domain, if it is not nil,
// whether or not it mentions it.
func (f *Func) DefineOver(domain *RDom, args, values []*ir.Expr) error {
	return f.define(args, values, domain)
}

// DefineElement adds an update that changes one tuple element.
func (f *Func) DefineElement(args []*ir.Expr, element int, value lang.Operand) error {
	if !f.Defined() || element < 0 || element >= len(f.Types) {
		return lang.Errorf("Tuple index out of range in reference to Func %q.", f)
	}
	operands := make([]lang.Operand, len(f.Types))
	for i, t := range f.Types {
		operands[i] = lang.Of(lang.Undef(t))
	}
	operands[element] = value
	return f.Define(args, operands)
}

var accumulatorStarts = map[string]int64{"+": 0, "-": 0, "*": 1, "/": 1}

// Accumulate adds the update f(args) = f(args) operator operands. It first gives an undefined Func
// the operator's identity.
func (f *Func) Accumulate(operator string, args []*ir.Expr, operands []lang.Operand) (err error) {
	start, known := accumulatorStarts[operator]
	if !known {
		return lang.Errorf("A Func accumulates with +, -, * or /, not with %q.", operator)
	}
	if !f.Defined() {
		undefined := *f
		defer func() {
			if err != nil {
				*f = undefined
			}
		}()
		if args, err = f.defineStart(start, args, operands); err != nil {
			return err
		}
	}
	values, err := f.Call(args)
	if err != nil {
		return err
	}
	if len(operands) != len(values) {
		return lang.Errorf("Func %q returns %d values, but %s= was given %d.", f, len(values), operator, len(operands))
	}
	for i := range values {
		if values[i], err = lang.Apply(operator, lang.Of(values[i]), operands[i]); err != nil {
			return err
		}
	}
	return f.define(args, values, nil)
}

// defineStart gives f the pure definition that an accumulation at args needs, and expands args.
func (f *Func) defineStart(start int64, args []*ir.Expr, operands []lang.Operand) ([]*ir.Expr, error) {
	values, err := f.settle(operands)
	if err != nil {
		return nil, err
	}
	args = expandPlaceholder(args, implicitCount(slices.Concat(args, values)))
	pure := make([]*ir.Expr, len(args))
	for i, arg := range args {
		if _, isVar := arg.Ref.(Var); !isVar || slices.ContainsFunc(args[:i], func(e *ir.Expr) bool {
			return e.Ref == arg.Ref
		}) {
			arg = Var{Name: NameOr("", "v")}.Expr()
		}
		pure[i] = arg
	}
	for i, value := range values {
		t := value.Type
		if start == 0 {
			t = lang.SumType(t)
		}
		if values[i] = ir.Number(t, start); i < len(f.Types) {
			values[i] = ir.Number(f.Types[i], start)
		}
	}
	return args, f.define(pure, values, nil)
}

// implicitCount is the number of implicit variables that a placeholder beside exprs stands for.
func implicitCount(exprs []*ir.Expr) int {
	count := 0
	for _, v := range surveyOf(exprs...).vars {
		count = max(count, min(v.ImplicitIndex(), MaxRank)+1)
	}
	return count
}

// define adds a definition. An update runs over domain, or else over the one that it mentions.
func (f *Func) define(args, values []*ir.Expr, domain *RDom) error {
	stage := &Stage{Func: f, Index: len(f.Stages), Values: values, RDom: domain}
	var err error
	if f.Defined() {
		err = cmp.Or(stage.asUpdate(args), stage.checkScatters())
	} else {
		err = stage.asPure(args)
	}
	if err != nil {
		return err
	}
	mentions := surveyOf(stage.Definition()...)
	if mentions.random {
		stage.bindRandom()
	}
	for _, call := range mentions.calls {
		if callee, ok := call.Ref.(*Func); ok && callee != f {
			callee.Frozen = true
			f.claim(callee)
		}
	}
	if stage.RDom != nil {
		stage.RDom.Frozen = true
	}
	stage.resetLoops()
	f.Stages = append(f.Stages, stage)
	return nil
}

// asPure checks a pure definition and, if it is right, gives the Func its variables and types.
func (s *Stage) asPure(args []*ir.Expr) error {
	f := s.Func
	s.Args = expandPlaceholder(args, implicitCount(s.Values))
	vars := make([]Var, len(s.Args))
	for i, arg := range s.Args {
		var ok bool
		if vars[i], ok = arg.Ref.(Var); !ok {
			return lang.Errorf("Argument %d in initial definition of %q is not a Var.", i+1, f)
		}
	}
	types := make([]ir.Type, len(s.Values))
	for i, value := range s.Values {
		types[i] = value.Type
	}
	if len(f.Types) > 0 && !slices.Equal(types, f.Types) {
		return lang.Errorf("Func %q is constrained to only hold values of type %s but is defined with values of type %s.",
			f, typeList(f.Types), typeList(types))
	}
	if f.Rank() >= 0 && f.Rank() != len(vars) {
		return lang.Errorf("Func %q is constrained to have exactly %d dimensions, but is defined with %d dimensions.",
			f, f.Rank(), len(vars))
	}
	if err := cmp.Or(s.checkPure(vars), s.checkScatters()); err != nil {
		return err
	}
	f.Args, f.Types = vars, types
	f.setRank(len(vars))
	return nil
}

func typeList(types []ir.Type) string {
	text := types[0].HalideName()
	for _, t := range types[1:] {
		text += ", " + t.HalideName()
	}
	if len(types) > 1 {
		return "(" + text + ")"
	}
	return text
}

func (s *Stage) checkPure(vars []Var) error {
	if err := checkRank(s.Func.Name, len(vars)); err != nil {
		return err
	}
	for i, v := range vars {
		if first := slices.Index(vars, v); first < i {
			return s.refuse("In left-hand-side of definition, arguments %d and %d both have the name %q.", i, first, v)
		}
		if v == Outermost || v == Placeholder || v.Name == "" || v.Reduction {
			return s.refuse("%q cannot be an argument here.", v)
		}
	}
	mentions := surveyOf(s.Values...)
	if len(mentions.domains) > 0 {
		return s.refuse("Reduction domain referenced in pure function definition. Define the Func first, then update it.")
	}
	return s.checkVars(mentions, vars)
}

func (s *Stage) checkVars(mentions *survey, bound []Var) error {
	for _, v := range mentions.vars {
		switch {
		case slices.Contains(bound, v):
		case v.holdsState():
			return lang.Errorf("Func %q depends on the state of a while_loop, which only Exprs in that loop's condition and "+
				"body may. Use an Expr there, or what the loop returns.", s.Func)
		case v.ImplicitIndex() >= 0:
			return lang.Errorf("Right-hand-side of update definition of %s uses implicit variables, but the left-hand-side "+
				"does not contain the placeholder symbol '_'.", s.Func)
		default:
			return lang.Errorf("Undefined variable %q in definition of Func %q: put it on the left side, by itself.", v, s.Func)
		}
	}
	return nil
}

func (s *Stage) refuse(format string, args ...any) error {
	kind := "pure definition"
	if s.Index > 0 {
		kind = fmt.Sprint("update definition ", s.Index-1)
	}
	return lang.Errorf("In %s of Func %q:\n%w", kind, s.Func, lang.Errorf(format, args...))
}

func (s *Stage) asUpdate(args []*ir.Expr) (err error) {
	f := s.Func
	switch {
	case f.Frozen:
		return lang.Errorf("Func %s cannot be given a new update definition, because it has already been realized or "+
			"used in the definition of another Func.", f)
	case s.Index >= MaxStages:
		return s.refuse("A pipeline is limited to %d stages. Use an RDom in place of many updates.", MaxStages)
	}
	if s.Args, err = callCoordinates(f, len(f.Args), args); err != nil {
		return err
	}
	if domains := surveyOf(s.Definition()...).domains; s.RDom == nil && len(domains) > 0 {
		s.RDom = domains[0]
	}
	if s.RDom != nil {
		if s.RDom.Fault != nil {
			return s.RDom.Fault
		}
		s.Domain, s.Predicates = s.RDom.Dims, slices.Clone(s.RDom.Predicates)
	}
	return s.checkUpdate()
}

func (s *Stage) checkUpdate() error {
	f := s.Func
	if len(s.Values) != len(f.Types) {
		return s.refuse("Number of tuple elements for update definition must match number of tuple " +
			"elements for pure definition.")
	}
	for i, value := range s.Values {
		if value.Type != f.Types[i] {
			return s.refuse("Tuple element %d of update definition has type %v, but pure definition has type %v. "+
				"Use an explicit cast.", i, value.Type, f.Types[i])
		}
	}
	mentions := surveyOf(s.Definition()...)
	if slices.ContainsFunc(mentions.domains, func(r *RDom) bool { return r != s.RDom }) {
		return lang.Errorf("Multiple reduction domains found in definition of Func %q: use one RDom with more dimensions.", f)
	}
	for _, call := range mentions.callsOf(f) {
		for i, arg := range call.Args {
			if s.IsPureIn(i) && arg.Ref != f.Args[i] {
				return lang.Errorf("In definition of Func %q:\nAll of a function's recursive references to itself "+
					"must contain the same pure variables in the same places as on the left-hand-side.", f)
			}
		}
	}
	return s.checkVars(mentions, s.Variables())
}

// bindRandom makes each random number a function of the stage's variables.
func (s *Stage) bindRandom() {
	variables := varExprs(s.Variables())
	for i := range s.Domain {
		variables[i] = RVar{s.RDom, i}.Expr()
	}
	numbers := map[*lang.RandomScope]uint32{}
	s.mapDefinition(ir.Rewriter(func(e *ir.Expr, recur func(*ir.Expr) *ir.Expr) *ir.Expr {
		if site, ok := e.Ref.(lang.RandomSite); ok {
			if numbers[site.Scope] == 0 {
				numbers[site.Scope] = site.Scope.NextDefinition()
			}
			return lang.RandomBits(site, numbers[site.Scope], variables)
		}
		return e.MapArgs(recur)
	}))
}

func (s *Stage) mapDefinition(f func(*ir.Expr) *ir.Expr) {
	s.Args, s.Values, s.Predicates = ir.Map(s.Args, f), ir.Map(s.Values, f), ir.Map(s.Predicates, f)
}

// resetLoops gives s one serial loop for each variable.
func (s *Stage) resetLoops() {
	racy := s.racyVars()
	s.Splits, s.Loops = nil, nil
	for _, v := range append(s.Variables(), Outermost) {
		s.Loops = append(s.Loops, Loop{Var: v, Racy: racy[v]})
	}
}
