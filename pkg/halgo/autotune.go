package halgo

import (
	"cmp"
	"context"
	"errors"
	goruntime "runtime"
	"slices"
	"time"

	"halgo/internal/autosched"
	"halgo/internal/compile"
	"halgo/internal/ir"
	"halgo/internal/plan"
	"halgo/internal/toolchain"
	"halgo/internal/tune"
	"halgo/pkg/runtime"
)

// Tuning is how far a Tuner has come.
type Tuning struct {
	Untuned, Best time.Duration // for one call
	Source        string        // of the best schedule, as AutoSchedule's
	Tried, Left   int           // candidates
	Wrong, Failed int           // of those tried: whose results differed, and that did not compile or run
	Done          bool
	Remembered    bool // an earlier search had as large a budget, so nothing was tried
}

// Tuner times other automatic schedules of a Callable, and has it use the fastest for calls of that
// size on that device. The choice is kept in the cache folder for later processes.
type Tuner struct {
	callable *Callable
	budget   time.Duration
	deadline time.Time

	request       plan.Request
	search        *tune.Search[autosched.Alternative]
	seen          map[string]bool // the sources of the schedules that have had their turn
	estimate      float64         // of the best schedule
	untuned, best contender
	progress      Tuning
}

// contender is the pipeline with some fixed departures from the scheduler's own choices.
type contender struct {
	departures []autosched.Departure
	compiler   *compile.Pipeline
	executable *runtime.Executable
}

// NewTuner starts the clock of a search.
func (c *Callable) NewTuner(budget time.Duration) *Tuner {
	return &Tuner{callable: c, budget: budget, deadline: time.Now().Add(budget)}
}

// Autotune runs a Tuner to its end on the arguments of a call, which it leaves as they are.
func (c *Callable) Autotune(options runtime.Options, budget time.Duration, args ...any) (Tuning, error) {
	defer goruntime.KeepAlive(args)
	request, err := c.request(options, args)
	tuner := c.NewTuner(budget)
	for err == nil && !tuner.progress.Done {
		err = tuner.Step(request)
	}
	return tuner.progress, err
}

// Progress tells what the steps so far have found.
func (t *Tuner) Progress() Tuning { return t.progress }

// Step tries as many candidates as there are cores. Every step takes the same request, until the
// Progress is Done. A winner is put to use at once, so a search may be abandoned at any time.
func (t *Tuner) Step(request *runtime.Request) error {
	return t.callable.executable.Rehearse(request, func(r *runtime.Rehearsal) error {
		step := t.tryBatch
		if t.search == nil {
			step = t.start
		}
		if err := step(r); err != nil || t.progress.Remembered {
			return err
		}
		t.progress.Left = t.search.Left()
		t.progress.Done = t.progress.Left == 0 || time.Now().After(t.deadline)
		// A budget that all went on compiling the untuned schedule will go further next time.
		if t.progress.Done && (t.progress.Tried > 0 || t.search.Left() == 0) {
			return t.remember(t.budget)
		}
		return nil
	})
}

func (t *Tuner) contender(departures []autosched.Departure) (contender, error) {
	compiler, err := t.callable.compiler.WithDepartures(departures)
	if err != nil {
		return contender{}, err
	}
	return contender{departures, compiler, runtime.NewExecutable(compiler, runtime.Config{Name: "a candidate"})}, nil
}

func (c contender) timer(r *runtime.Rehearsal) tune.Timer {
	return func(calls int) (time.Duration, error) { return r.Time(c.executable, calls) }
}

func (c contender) schedule(r *runtime.Rehearsal) (*autosched.Schedule, error) {
	program, _, err := r.Variant(c.executable)
	if err != nil {
		return nil, err
	}
	return c.compiler.ScheduleOf(program)
}

// start takes up what an earlier search found, and times that beside the untuned schedule.
func (t *Tuner) start(r *runtime.Rehearsal) (err error) {
	own := contender{compiler: t.callable.compiler, executable: t.callable.executable}
	if _, t.request, err = r.Variant(own.executable); err != nil {
		return err
	}
	schedule, err := own.schedule(r)
	if err != nil {
		return err
	}
	known := own.compiler.Tuned(t.request)
	if t.progress.Source = schedule.Source; known.Budget >= t.budget && known.Untuned > 0 {
		t.progress.Untuned, t.progress.Best, t.progress.Remembered, t.progress.Done = known.Untuned, known.Best, true, true
		return nil
	}
	if t.untuned, err = t.contender(nil); err != nil {
		return err
	}
	if t.best = t.untuned; len(known.Departures) > 0 {
		if t.best, err = t.contender(known.Departures); err != nil {
			return err
		}
	}
	if err := r.Expect(t.untuned.executable); err != nil {
		return err
	}
	times, err := tune.Compare(t.untuned.timer(r), t.best.timer(r))
	if err != nil {
		return err
	}
	t.progress.Untuned, t.progress.Best = times.Best, times.Candidate
	untuned, err := t.untuned.schedule(r)
	if err != nil {
		return err
	}
	t.search, t.seen = new(tune.Search[autosched.Alternative]), map[string]bool{untuned.Source: true}
	if len(t.best.departures) > 0 && times.Ratio() < 1 {
		t.searchFrom(schedule)
		return nil
	}
	// There was no earlier winner, or it wins no longer.
	t.best, t.progress.Best = t.untuned, times.Best
	t.searchFrom(untuned)
	return t.remember(0)
}

// searchFrom goes on from the schedule that is now the best.
func (t *Tuner) searchFrom(best *autosched.Schedule, again ...autosched.Alternative) {
	t.progress.Source, t.estimate, t.seen[best.Source] = best.Source, best.Cost, true
	t.search.Offer(best.Alternatives, again...)
}

// entrant is the best schedule with one alternative taken.
type entrant struct {
	autosched.Alternative
	contender
	tune.Comparison
}

// nextEntrants gives one for each core. It passes over a schedule that has had its turn, and one that is hopeless by
// estimate, such as a scan in a single thread, which could take many times the budget to run once.
func (t *Tuner) nextEntrants(r *runtime.Rehearsal) (entrants []entrant, err error) {
	const hopelessRatio = 8
	type draft struct {
		entrant
		written *autosched.Schedule // nil if that failed, which compiling it will report
	}
	write := func(_ context.Context, a autosched.Alternative) (d draft, err error) {
		d.Alternative = a
		if d.contender, err = t.contender(a.Added(t.best.departures)); err == nil {
			d.written, _ = d.compiler.ScheduleFor(t.request)
		}
		return d, err
	}
	cores := toolchain.UsableCores()
	for len(entrants) < cores && t.search.Left() > 0 && time.Now().Before(t.deadline) && r.Stopped() == nil {
		drafts, err := toolchain.InParallel(context.Background(), t.search.Next(cores-len(entrants)), write)
		if err != nil {
			return nil, err
		}
		for _, d := range drafts {
			if d.written != nil {
				if t.seen[d.written.Source] || d.written.Cost > hopelessRatio*t.estimate {
					continue
				}
				t.seen[d.written.Source] = true
			}
			entrants = append(entrants, d.entrant)
		}
	}
	return entrants, nil
}

func (t *Tuner) tryBatch(r *runtime.Rehearsal) error {
	if err := r.Expect(t.untuned.executable); err != nil {
		return err
	}
	entrants, err := t.nextEntrants(r)
	if err != nil {
		return err
	}
	var winners []entrant
	// Nothing is timed until all have compiled, since compilers would take the cores.
	failures := r.Compile(ir.Map(entrants, func(e entrant) *runtime.Executable { return e.executable }), t.deadline)
	for i, e := range entrants {
		if time.Now().After(t.deadline) {
			break
		}
		err := failures[i]
		if err == nil {
			e.Comparison, err = t.challenge(r, e.contender)
		}
		if r.Stopped() != nil {
			break
		}
		switch t.progress.Tried++; {
		case errors.Is(err, runtime.ErrDisagrees):
			t.progress.Wrong++
		case err != nil:
			t.progress.Failed++
		case e.Wins():
			winners = append(winners, e)
		}
	}
	if len(winners) == 0 {
		return r.Stopped()
	}
	return cmp.Or(t.crown(r, winners), r.Stopped())
}

// challenge checks a candidate and times it beside the best. It has to win twice.
func (t *Tuner) challenge(r *runtime.Rehearsal, candidate contender) (tune.Comparison, error) {
	if err := r.Check(candidate.executable); err != nil {
		return tune.Comparison{}, err
	}
	times, err := tune.Compare(t.best.timer(r), candidate.timer(r))
	if err != nil || !times.Wins() {
		return times, err
	}
	return tune.Compare(t.best.timer(r), candidate.timer(r))
}

func (t *Tuner) crown(r *runtime.Rehearsal, winners []entrant) error {
	slices.SortFunc(winners, func(a, b entrant) int { return cmp.Compare(a.Ratio(), b.Ratio()) })
	first := winners[0]
	schedule, err := first.schedule(r)
	if err != nil {
		return err
	}
	// The other winners' changes may add to this one.
	var again []autosched.Alternative
	for _, other := range winners[1:] {
		if !first.Overrules(other.Departure) {
			again = append(again, other.Alternative)
		}
	}
	t.searchFrom(schedule, again...)
	// Only times that were measured in turns are comparable.
	t.best, t.progress.Best = first.contender, time.Duration(float64(t.progress.Best)*first.Ratio())
	return t.remember(0)
}

func (t *Tuner) remember(budget time.Duration) error {
	tuned := compile.Tuned{
		Departures: t.best.departures, Untuned: t.progress.Untuned, Best: t.progress.Best, Budget: budget,
	}
	defer t.callable.executable.Forget()
	return t.callable.compiler.Remember(t.request, tuned)
}
