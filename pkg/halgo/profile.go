package halgo

import (
	"context"
	goruntime "runtime"

	"halgo/internal/compile"
	"halgo/internal/ir"
	"halgo/pkg/runtime"
)

// Explanation describes to people what a pipeline is compiled to: its stages, schedule, loops and source.
type Explanation = compile.Explanation

// Explain describes p for dense arrays of the estimated sizes. It needs no compiler or GPU, and
// leaves the outputs open to further updates.
func (p *Pipeline) Explain(ctx context.Context, target Target) (Explanation, error) {
	definitions.Lock()
	graph, err := p.definition.Preview()
	definitions.Unlock()
	if err != nil {
		return Explanation{}, err
	}
	callable, err := p.compile(graph, target, !manualSchedules.Load(), ir.Map(graph.Inputs, inputOf))
	if err != nil {
		return Explanation{}, err
	}
	return callable.compiler.Explain(ctx, callable.typicalRequest()), nil
}

// Profile is the measurements of a call, and a description of the program that it ran.
type Profile struct {
	runtime.Profile
	Program Explanation
}

// Profile measures each stage of a call, whose arguments it leaves as they are.
func (c *Callable) Profile(options runtime.Options, args ...any) (Profile, error) {
	defer goruntime.KeepAlive(args)
	request, err := c.request(options, args)
	if err != nil {
		return Profile{}, err
	}
	return c.ProfileFor(request)
}

// ProfileFor is Profile, for those who fill in the arguments themselves.
func (c *Callable) ProfileFor(request *runtime.Request) (profile Profile, err error) {
	err = c.executable.Rehearse(request, func(r *runtime.Rehearsal) error {
		_, variant, err := r.Variant(c.executable)
		if err == nil {
			profile.Profile, err = r.Profile(c.executable)
		}
		if err == nil {
			profile.Program = c.compiler.Explain(context.Background(), variant)
		}
		return err
	})
	return profile, err
}
