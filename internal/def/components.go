package def

import (
	"cmp"
	"slices"

	"halgo/internal/ir"
	"halgo/internal/lang"
)

// The connected components of a graph, by a forest of disjoint sets.
//
// The forest is a Func that holds how far below each node its parent lies, and 0 at a root. One update joins the trees
// of each edge's ends, always under the lesser root. A second points each node at its root. What they leave does not
// depend on the order of the iterations, so none of their loops is racy.

// Components defines a Func that gives, for each of count nodes, the least node that edges connect it to. There is an
// edge from a to b at each point of the RDom that they mention. One with an end that is no node is ignored.
func Components(count, a, b *ir.Expr) (*Func, error) {
	if err := assignSizes("The number of nodes of connected_components", assignment{&count, count}); err != nil {
		return nil, err
	}
	mentions := surveyOf(a, b)
	if err := cmp.Or(checkEdgeEnd(a), checkEdgeEnd(b), checkEdgeDomain(mentions)); err != nil {
		return nil, err
	}
	a, b, count = lang.Convert(ir.Int32, a), lang.Convert(ir.Int32, b), ir.Max(count, ir.Int(0))
	last := ir.Max(ir.Sub(count, ir.Int(1)), ir.Int(0))
	inside := func(node *ir.Expr) *ir.Expr { return ir.Max(ir.Min(node, last), ir.Int(0)) }
	isNode := func(node *ir.Expr) *ir.Expr {
		return ir.And(ir.Apply(ir.OpGE, node, ir.Int(0)), ir.Apply(ir.OpLT, node, count))
	}

	forest, node := NewFunc("forest"), Var{Name: "node"}.Expr()
	forest.Anonymous = true
	link := func(node *ir.Expr) *ir.Expr { return forest.at([]*ir.Expr{inside(node)})[0] }
	update := func(linking ir.Linking, domain *RDom, place, value *ir.Expr) error {
		if err := forest.define([]*ir.Expr{place}, []*ir.Expr{value}, domain); err != nil {
			return err
		}
		s := forest.Stages[len(forest.Stages)-1]
		s.Linking = linking
		s.resetLoops()
		return nil
	}
	if err := forest.define([]*ir.Expr{node}, []*ir.Expr{ir.Int(0)}, nil); err != nil {
		return nil, err
	}
	// An edge that leaves the graph becomes a loop, which joins nothing.
	other := ir.Select(ir.And(isNode(a), isNode(b)), b, a)
	if err := update(ir.Joins, mentions.domains[0], inside(a), link(other)); err != nil {
		return nil, err
	}
	nodes := NewRDom("", []Bounds{{ir.Int(0), count}})
	each := RVar{nodes, 0}.Expr()
	if err := update(ir.Flattens, nodes, each, link(ir.Sub(each, link(each)))); err != nil {
		return nil, err
	}

	least := NewFunc("components")
	root := ir.Select(isNode(node), ir.Sub(node, link(node)), node)
	return least, least.define([]*ir.Expr{node}, []*ir.Expr{root}, nil)
}

func checkEdgeEnd(end *ir.Expr) error {
	switch {
	case !end.Type.IsInteger() || end.Type.IsBool() || !lang.CanRepresent(ir.Int32, end.Type):
		return lang.Errorf("The ends of the edges of connected_components must be integers that fit an int32, but %s "+
			"has type %v. Use an explicit cast.", lang.Describe(end), end.Type)
	case end.Has(ir.HasUndef):
		return lang.Errorf("The edges of connected_components may not use undef, scatter or gather.")
	}
	return nil
}

func checkEdgeDomain(mentions *survey) error {
	if len(mentions.domains) != 1 {
		return lang.Errorf("The ends of the edges of connected_components must mention one RDom, with a point for each "+
			"edge, but they mention %d.", len(mentions.domains))
	}
	if vars := slices.Concat(mentions.vars, surveyOf(mentions.domains[0].Predicates...).vars); len(vars) > 0 {
		return lang.Errorf("The edges of connected_components depend on the Var %q. For a batch of graphs, add a "+
			"dimension to the RDom, and number the nodes of all the graphs together.", vars[0])
	}
	return nil
}

// IsForest reports whether f is the forest of some Components.
func (f *Func) IsForest() bool {
	return slices.ContainsFunc(f.Stages, func(s *Stage) bool { return s.Linking != ir.NoLinking })
}

// placeForest puts a forest at root and unfolded, whatever its schedule says, since its links are distances in memory.
func (f *Func) placeForest() {
	if f.IsForest() {
		f.placeAtRoot()
	}
}

// validateForest requires that nothing but zeros and links is ever stored in a forest. Following other values could
// lead outside it.
func (f *Func) validateForest() error {
	for index, stage := range f.Stages {
		for _, s := range stage.Variants() {
			isSound := s.Linking == ir.NoLinking
			if f.IsForest() {
				isSound = len(f.Stages) == 3 && int(s.Linking) == index && len(f.Args) == 1 &&
					slices.Equal(f.Types, []ir.Type{ir.Int32}) && s.storesLinks()
			}
			if !isSound {
				return inconsistent(f, "connected components")
			}
		}
	}
	return nil
}

func (s *Stage) storesLinks() bool {
	if s.Index == 0 {
		return s.Values[0].Is(0)
	}
	isUndefined := func(e *ir.Expr) bool { return e.Has(ir.HasUndef) }
	return s.Values[0].Ref == s.Func && !s.IsPureIn(0) && !slices.ContainsFunc(s.Definition(), isUndefined)
}
