package lower

import (
	"context"
	"fmt"
	"strings"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
)

// LoopNest describes where each Func is stored and computed, in the form of Halide's print_loop_nest.
func LoopNest(ctx context.Context, graph *def.Graph, config Config) (text string, err error) {
	defer recoverFailure(&err)
	config.asWritten = true
	l := newLowering(ctx, graph, config)
	l.build(graph)
	var p nestPrinter
	p.site(l.root, 0)
	return p.String(), nil
}

type nestPrinter struct{ strings.Builder }

func (p *nestPrinter) line(depth int, format string, args ...any) {
	fmt.Fprintf(p, "%s%s\n", strings.Repeat("  ", depth), fmt.Sprintf(format, args...))
}

// site prints what is stored and computed at s, and returns the depth of their consumer.
func (p *nestPrinter) site(s *site, depth int) int {
	stored := func(within func(*site) bool) {
		for _, st := range s.storedOnly {
			if within(st.computedAt) {
				p.line(depth, "store %s:", st.name)
				depth++
			}
		}
	}
	for _, r := range s.realized {
		stored(func(at *site) bool { return at.under(s).nest.owner == r.function })
		p.line(depth, "produce %s:", r.Name)
		for _, n := range r.nests {
			p.nest(n, depth+1)
		}
		if !r.isOutput {
			p.line(depth, "consume %s:", r.Name)
			depth++
		}
	}
	stored(func(at *site) bool { return at.under(s).nest == s.nest })
	return depth
}

// under is the site just inside outer on the way to s.
func (s *site) under(outer *site) *site {
	for s.parent != outer {
		s = s.parent
	}
	return s
}

func (p *nestPrinter) nest(n *nest, depth int) {
	for i := len(n.sites) - 1; i >= 0; i-- {
		at := n.sites[i]
		if at.variable != def.Outermost {
			p.line(depth, "%s %s%s:", at.loop.Kind, n.loopName(at.variable), n.describeRange(at))
			depth++
		}
		depth = p.site(at, depth)
	}
	p.line(p.site(n.leaf, depth), "%s(...) = ...", n.owner.Name)
}

// loopName is a loop's variable after those that it derives from, as in x.xo.
func (n *nest) loopName(v def.Var) string {
	names := map[def.Var]string{}
	of := func(v def.Var) string {
		if name, ok := names[v]; ok {
			return name
		}
		return v.Name
	}
	for _, split := range n.Splits {
		switch old := of(split.Old); split.Kind {
		case def.SplitVar:
			names[split.Outer], names[split.Inner] = old+"."+split.Outer.Name, old+"."+split.Inner.Name
		case def.FuseVars:
			names[split.Old] = of(split.Inner) + "." + split.Old.Name
		case def.RenameVar:
			names[split.Outer] = old + "." + split.Outer.Name
		}
	}
	return of(v)
}

func (n *nest) describeRange(at *site) string {
	suffix, first := "", ir.Int(0)
	if isGPU(at.loop.Kind) {
		suffix = "<Default_GPU>"
	}
	for _, v := range n.vars {
		if v.Var == at.variable && n.loopName(v.Var) == v.Name {
			first = arith.Sub(withoutHints(n.values[v.symbol]), arith.Simplify(at.loop.Var))
		}
	}
	if last := arith.Add(first, at.loop.Max); first.Op == ir.OpConst && last.Op == ir.OpConst {
		return fmt.Sprintf(" in [%v, %v]%s", first, last, suffix)
	}
	return suffix
}
