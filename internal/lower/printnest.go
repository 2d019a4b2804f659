package lower

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/unwind"
)

// LoopNest describes where each Func is stored and computed, in the form of Halide's print_loop_nest.
func LoopNest(ctx context.Context, graph *def.Graph, config Config) (text string, err error) {
	defer unwind.Catch(&err)
	config.asWritten = true
	l := newLowering(ctx, graph, config)
	l.build(nil)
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
	for _, group := range s.realized {
		stored(func(at *site) bool {
			return slices.ContainsFunc(group, func(r *realization) bool { return at.under(s).nest.owner == r.function })
		})
		for i, r := range group {
			p.line(depth+i, "produce %s:", r.Name)
		}
		for _, outermost := range group[0].loops {
			p.loop(outermost, depth+len(group))
		}
		for _, r := range group {
			if !r.isOutput {
				p.line(depth, "consume %s:", r.Name)
				depth++
			}
		}
	}
	stored(func(at *site) bool { return slices.Contains(s.inner, at.under(s)) })
	return depth
}

// under is the site just inside outer on the way to s.
func (s *site) under(outer *site) *site {
	for s.parent != outer {
		s = s.parent
	}
	return s
}

// loop prints a site of a nest, and those inside it. A loop of one iteration is left out.
func (p *nestPrinter) loop(at *site, depth int) {
	n := at.nest
	if at.isLeaf() {
		p.line(p.site(at, depth), "%s(...) = ...", n.owner.Name)
		return
	}
	if at.isNamedLoop() && (!at.loop.Max.Is(0) || isGPU(at.loop.Kind)) {
		name := n.loopName(at.variable)
		if last := strings.LastIndexByte(name, '.') + 1; len(at.guests) > 0 {
			name = name[:last] + "fused." + name[last:]
		}
		p.line(depth, "%s %s%s:", at.loop.Kind, name, n.describeRange(at))
		depth++
	}
	depth = p.site(at, depth)
	for _, inner := range at.inner {
		p.loop(inner, depth)
	}
}

// shortName is a variable's own name, without the dimension of its RDom or the variable that a
// directive made it from.
func shortName(v def.Var) string {
	name := v.Name[strings.LastIndexByte(v.Name, '.')+1:]
	if domain, _, found := strings.Cut(name, "$"); found && v.Reduction {
		return domain
	}
	return name
}

// loopName is a loop's variable after those that it derives from, as in x.xo.
func (n *nest) loopName(v def.Var) string {
	names := map[def.Var]string{}
	of := func(v def.Var) string {
		if name, ok := names[v]; ok {
			return name
		}
		return shortName(v)
	}
	for _, split := range n.Splits {
		switch old := of(split.Old); split.Kind {
		case def.SplitVar:
			names[split.Outer], names[split.Inner] = old+"."+shortName(split.Outer), old+"."+shortName(split.Inner)
		case def.FuseVars:
			names[split.Old] = of(split.Inner) + "." + shortName(split.Old)
		case def.RenameVar:
			names[split.Outer] = old + "." + shortName(split.Outer)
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
		if v.Var == at.variable && n.loopName(v.Var) == shortName(v.Var) && len(at.guests) == 0 {
			first = arith.Sub(withoutHints(n.values[v.symbol]), arith.Simplify(at.loop.Var))
		}
	}
	if last := arith.Add(first, at.loop.Max); first.Op == ir.OpConst && last.Op == ir.OpConst {
		return fmt.Sprintf(" in [%v, %v]%s", first, last, suffix)
	}
	return suffix
}
