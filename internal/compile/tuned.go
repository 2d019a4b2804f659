package compile

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"halgo/internal/autosched"
	"halgo/internal/def"
	"halgo/internal/ir"
	"halgo/internal/plan"
	"halgo/internal/toolchain"
)

// Tuned is what tuning has found for one class of calls.
type Tuned struct {
	Departures    []autosched.Departure // empty if the scheduler's own choices were best
	Untuned, Best time.Duration         // for one call
	Budget        time.Duration         // of the search, once that has ended
}

// tuning is a class of calls, with its name on disk.
type tuning struct {
	Tuned
	class class
	key   toolchain.Key
}

// record is what is kept on disk.
type record struct {
	Tuned
	UntunedDigest string
}

// WithDepartures is a new compiler of the same pipeline, which takes no notice of tuning.
func (p *Pipeline) WithDepartures(departures []autosched.Departure) (*Pipeline, error) {
	options := p.options
	options.Departures, options.Tunings = departures, nil
	return New(p.graph, p.inputs, options)
}

// ScheduleFor is the automatic schedule that Specialize would lower for a request, which it then need not write again.
func (p *Pipeline) ScheduleFor(request plan.Request) (*autosched.Schedule, error) {
	p.busy <- struct{}{}
	defer func() { <-p.busy }()
	chosen, err := p.scheduleFor(p.demandOf(request))
	return chosen.written, cmp.Or(err, p.whyManual())
}

// ScheduleOf is the automatic schedule that one of p's programs was made with.
func (p *Pipeline) ScheduleOf(program *plan.Program) (*autosched.Schedule, error) {
	return p.scheduleOf(program).written, p.whyManual()
}

func (p *Pipeline) scheduleOf(program *plan.Program) schedule {
	p.busy <- struct{}{}
	defer func() { <-p.busy }()
	return p.chosen[program]
}

// Tuned is what is known for calls like a request's: nothing, if they have not been tuned.
func (p *Pipeline) Tuned(request plan.Request) Tuned {
	p.busy <- struct{}{}
	defer func() { <-p.busy }()
	return p.tuningFor(request).Tuned
}

// Remember has calls like a request's use other departures, in this process and in later ones.
func (p *Pipeline) Remember(request plan.Request, tuned Tuned) error {
	p.busy <- struct{}{}
	defer func() { <-p.busy }()
	t := p.tuningFor(request)
	content, err := json.Marshal(record{tuned, p.untunedDigest(t.class)})
	if err != nil {
		return err
	}
	t.Tuned = tuned
	p.options.Tunings().Put(t.key, content)
	return nil
}

// tuningFor finds the entry of a request's class, which its retries share.
func (p *Pipeline) tuningFor(request plan.Request) *tuning {
	c := p.classOf(request, true)
	class := c.String()
	if known := p.tunings[class]; known != nil {
		return known
	}
	var processor string
	if request.GPU == nil {
		processor = fmt.Sprint(runtime.NumCPU(), toolchain.HostCPUFlags(), p.options.CPUFeatures)
	}
	t := &tuning{class: c, key: toolchain.NewKey("tuning", p.fingerprint(), class, processor)}
	var saved record
	content, found := p.options.Tunings().Lookup(t.key)
	if found && json.Unmarshal(content, &saved) == nil && saved.UntunedDigest == p.untunedDigest(c) {
		t.Tuned = saved.Tuned
	}
	if len(p.tunings) >= mostSchedules {
		maps.DeleteFunc(p.tunings, func(_ string, other *tuning) bool { return other.Untuned == 0 })
	}
	p.tunings[class] = t
	return t
}

// untunedDigest changes with the scheduler, and with it what departures mean.
func (p *Pipeline) untunedDigest(c class) string {
	_, untuned, err := autosched.Write(p.graph, p.scheduleRequest(c))
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%x",
		toolchain.NewKey(withoutNames(strings.Join(untuned.Directives, "\n")), fmt.Sprint(untuned.Alternatives)))
}

// numbering numbers things in the order they are met. It stands in for names, since those that
// halgo makes up depend on what else a process has defined.
type numbering map[any]int

func (n numbering) of(thing any) int {
	if n[thing] == 0 {
		n[thing] = len(n) + 1
	}
	return n[thing]
}

var stringOrName = regexp.MustCompile(`"(\\.|[^"\\])*"|\.?[A-Za-z_]\w*`)

// withoutNames numbers the strings and variables of Python source, and keeps its attributes.
func withoutNames(source string) string {
	numbers := numbering{}
	return stringOrName.ReplaceAllStringFunc(source, func(token string) string {
		if token[0] == '.' {
			return token
		}
		return "$" + strconv.Itoa(numbers.of(token))
	})
}

// fingerprint digests what the pipeline computes, but none of its names.
func (p *Pipeline) fingerprint() string {
	digest, numbers := sha256.New(), numbering{}
	for _, param := range p.arguments() {
		fmt.Fprintln(digest, numbers.of(param), param.Type)
	}
	var node func(*ir.Expr) int
	node = func(e *ir.Expr) int {
		if numbers[e] == 0 {
			var referent any
			switch ref := e.Ref.(type) {
			case def.Field:
				referent = [...]int{numbers.of(ref.Buffer), ref.Dim, int(ref.Kind)}
			case def.Var, def.RVar:
				v, _ := def.VarOf(e)
				referent = numbers.of(v)
			case *def.Func, *def.Param:
				referent = numbers.of(ref)
			}
			fmt.Fprintln(digest, e.Op, e.Type, e.Value, referent, ir.Map(e.Args, node))
		}
		return numbers.of(e)
	}
	for _, f := range p.graph.Funcs {
		fmt.Fprintln(digest, numbers.of(f), slices.Index(p.graph.Outputs, f))
		for _, stage := range f.Stages {
			fmt.Fprintln(digest, ir.Map(stage.Args, node), ir.Map(stage.Values, node), ir.Map(stage.Predicates, node))
			for _, r := range stage.Domain {
				fmt.Fprintln(digest, numbers.of(r.Var), node(r.Min), node(r.Extent))
			}
		}
	}
	return string(digest.Sum(nil))
}
