package def

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// Var is a pure or reduction variable. As in Halide, two with one name are the same variable.
type Var struct {
	Name      string
	Reduction bool
}

// Outermost is the loop of one iteration that encloses every stage.
var Outermost = Var{Name: "__outermost"}

// Placeholder stands, among the arguments of a call, for as many implicit variables as are missing.
var Placeholder = Var{Name: "_"}

// Label implements ir.Referent.
func (v Var) Label() string { return v.Name }

// Expr is the value of a pure variable.
func (v Var) Expr() *ir.Expr { return ir.Var(ir.Int32, v) }

// Implicit is the variable that Placeholder expands to at the given position.
func Implicit(index int) Var { return Var{Name: "_" + strconv.Itoa(index)} }

// ImplicitIndex is the argument of Implicit that gives v, or -1.
func (v Var) ImplicitIndex() int {
	index, err := strconv.Atoi(strings.TrimPrefix(v.Name, "_"))
	if err != nil || index < 0 || v != Implicit(index) {
		return -1
	}
	return index
}

func implicitVars(count int) []Var {
	vars := make([]Var, count)
	for i := range vars {
		vars[i] = Implicit(i)
	}
	return vars
}

func varExprs(vars []Var) []*ir.Expr {
	exprs := make([]*ir.Expr, len(vars))
	for i, v := range vars {
		exprs[i] = v.Expr()
	}
	return exprs
}

// Bounds is an interval.
type Bounds struct{ Min, Extent *ir.Expr }

// Range is a variable with the values it takes. Min and Extent are int32s that mention only
// parameters.
type Range struct {
	Var         Var
	Min, Extent *ir.Expr
}

// RDom is a reduction domain. Its first dimension is the innermost.
type RDom struct {
	Name       string
	Dims       []Range
	Predicates []*ir.Expr

	State
	Frozen bool // an update uses it, so it takes no more predicates
}

// RVar is one dimension of an RDom.
type RVar struct {
	Domain *RDom
	Index  int
}

// Label implements ir.Referent.
func (r RVar) Label() string { return r.Domain.Dims[r.Index].Var.Name }

// VarOf gives the variable that e is, whether e names it as a Var or through its RDom.
func VarOf(e *ir.Expr) (Var, bool) {
	switch ref := e.Ref.(type) {
	case Var:
		return ref, true
	case RVar:
		return ref.Domain.Dims[ref.Index].Var, true
	}
	return Var{}, false
}

// Expr is the value of the variable.
func (r RVar) Expr() *ir.Expr { return ir.Var(ir.Int32, r) }

// RVarName names a dimension of the RDom with the given name.
func RVarName(domain string, index int) string {
	if index >= 0 && index < 4 {
		return domain + "$" + "xyzw"[index:index+1]
	}
	return fmt.Sprint(domain, "$", index)
}

// NewRDom makes a domain. It reports an error as Fault.
func NewRDom(name string, bounds []Bounds) *RDom {
	r := &RDom{Name: NameOr(name, "r")}
	if len(bounds) == 0 || len(bounds) > MaxRank {
		return FailedRDom(r.Name, 1, lang.Errorf("RDom %q must have from 1 to %d dimensions.", r.Name, MaxRank))
	}
	r.Dims = make([]Range, len(bounds))
	for i, b := range bounds {
		dim := &r.Dims[i]
		dim.Var = Var{RVarName(r.Name, i), true}
		err := assignSizes("The bounds of an RDom", assignment{&dim.Min, b.Min}, assignment{&dim.Extent, b.Extent})
		if b.Min == nil || b.Extent == nil {
			err = lang.Errorf("The RDom may not be constructed with undefined Exprs.")
		}
		if err != nil {
			return FailedRDom(r.Name, len(bounds), lang.Errorf("The bounds of the RDom %s in dimension %d are:\n  %v ... %v\n%w",
				r.Name, i, b.Min, b.Extent, err))
		}
	}
	return r
}

// FailedRDom is an empty domain that no definition accepts, in place of one that was refused.
func FailedRDom(name string, rank int, err error) *RDom {
	bounds := make([]Bounds, min(max(rank, 1), MaxRank))
	for i := range bounds {
		bounds[i] = Bounds{ir.Int(0), ir.Int(0)}
	}
	r := NewRDom(name, bounds)
	r.Fault = err
	return r
}

// Where skips the points at which condition is false.
func (r *RDom) Where(condition *ir.Expr) error {
	switch {
	case r.Frozen:
		return lang.Errorf("%v cannot be given a new predicate, because it has already been used in the "+
			"update definition of some function.", r)
	case !condition.Type.IsBool():
		return lang.Errorf("The predicate of RDom %q must be a boolean, but %v has type %v.", r.Name, condition,
			condition.Type)
	case condition.Has(ir.HasUndef):
		return lang.Errorf("The predicate of RDom %q may not be undef.", r.Name)
	}
	r.Predicates = append(r.Predicates, condition)
	for _, call := range surveyOf(condition).calls {
		if f, ok := call.Ref.(*Func); ok && !f.Frozen {
			f.ExpectDomain(r)
		}
	}
	return nil
}

// expectedDomain is an RDom with a predicate, and the index of the first stage that might use it.
type expectedDomain struct {
	*RDom
	from int
}

// ExpectDomain notes that r's predicates look meant for f's next update.
func (f *Func) ExpectDomain(r *RDom) {
	if expected := (expectedDomain{r, max(len(f.Stages), 1)}); !slices.Contains(f.expected, expected) {
		f.expected = append(f.expected, expected)
	}
}

// checkExpectedDomains refuses an update that runs once and unconditionally, while the RDom that was
// to repeat or limit it has found no use at all.
func (f *Func) checkExpectedDomains() error {
	for _, r := range f.expected {
		if !r.Frozen && r.from < len(f.Stages) && f.Stages[r.from].RDom == nil {
			return fmt.Errorf("update %d of %v does not mention the RDom %q, so it would run once and ignore that RDom's "+
				"where(). Mention the RDom in the update, for example by adding 0 * r.x to an index or an integer value, "+
				"or drop the where()", r.from-1, f, r.Name)
		}
	}
	return nil
}

func (r *RDom) String() string {
	var text strings.Builder
	text.WriteString("RDom(\n")
	for _, dim := range r.Dims {
		fmt.Fprintf(&text, "  %s(%v, %v)\n", dim.Var.Name, dim.Min, dim.Extent)
	}
	text.WriteString(")")
	if len(r.Predicates) > 0 {
		fmt.Fprintf(&text, " where (%v)", conjunction(r.Predicates))
	}
	return text.String()
}

func conjunction(conditions []*ir.Expr) *ir.Expr {
	all := conditions[0]
	for _, condition := range conditions[1:] {
		all = ir.And(all, condition)
	}
	return all
}
