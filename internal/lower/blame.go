package lower

import (
	"fmt"
	"slices"
	"strings"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// Finds the definitions to name when an argument is too small.

// dimension is one dimension of a Func or of an argument.
type dimension struct {
	of  ir.Referent
	dim int
}

// indexing says how the definitions index each Func and argument.
type indexing struct {
	readers map[ir.Referent][]*def.Func
	byData  map[dimension]*def.Func // where an index comes from a value in memory
}

func indexingOf(graph *def.Graph) indexing {
	a := indexing{map[ir.Referent][]*def.Func{}, map[dimension]*def.Func{}}
	for _, f := range slices.Backward(graph.Funcs) {
		inherited := map[ir.Referent]*def.Func{}
		for d, v := range f.Args {
			if culprit := a.byData[dimension{f, d}]; culprit != nil {
				inherited[v] = culprit
			}
		}
		note := func(target ir.Referent, coordinates []*ir.Expr) {
			for d, coordinate := range coordinates {
				if coordinate.Has(ir.ReadsMemory) {
					a.byData[dimension{target, d}] = f
				} else if len(inherited) > 0 {
					ir.Visitor(func(e *ir.Expr) bool {
						if culprit := inherited[e.Ref]; culprit != nil {
							a.byData[dimension{target, d}] = culprit
						}
						return true
					})(coordinate)
				}
			}
		}
		visit := ir.Visitor(func(e *ir.Expr) bool {
			if e.Op == ir.OpCall {
				if note(e.Ref, e.Args); !slices.Contains(a.readers[e.Ref], f) {
					a.readers[e.Ref] = append(a.readers[e.Ref], f)
				}
			}
			return e.Has(ir.ReadsMemory)
		})
		for _, stage := range f.Stages {
			note(f, stage.Args)
			for _, e := range stage.Definition() {
				visit(e)
			}
		}
	}
	return a
}

// remedy says who goes outside a dimension of an argument, and what to do about it.
func (a indexing) remedy(graph *def.Graph, param *def.Param, dim int) string {
	var target ir.Referent = param
	at := slices.IndexFunc(graph.Outputs, func(f *def.Func) bool { return slices.Contains(f.Outputs, param) })
	if at >= 0 {
		target = graph.Outputs[at]
	}
	if culprit := a.byData[dimension{target, dim}]; culprit != nil {
		return fmt.Sprintf("%v indexes it by data, which may hold any value of its type. Limit that index with clamp(), "+
			"or pass a larger buffer.", culprit)
	} else if at < 0 {
		const mostNamed = 3
		readers := ir.Map(a.readers[param][:min(len(a.readers[param]), mostNamed)], (*def.Func).String)
		return "Pass a larger buffer, ask for a smaller output, or give the input a boundary condition. It is read by " +
			strings.Join(readers, ", ") + "."
	}
	output := graph.Outputs[at]
	if slices.ContainsFunc(output.Stages, func(s *def.Stage) bool { return !s.IsPureIn(dim) }) {
		return fmt.Sprintf("Pass a larger buffer, or keep the updates of %v inside it with clamp() or a smaller RDom.",
			output)
	}
	return fmt.Sprintf("Pass a larger buffer, or split %v with TailStrategy.GuardWithIf.", output)
}
