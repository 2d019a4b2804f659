package runtime

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"halgo/internal/backend"
	"halgo/internal/steps"
	"halgo/internal/workcount"
)

const (
	// A profile times runs until it has spent profileTime or made mostProfiledRuns.
	profileTime      = 250 * time.Millisecond
	mostProfiledRuns = 100
	// mostPendingTimes bounds the GPU events that exist at once.
	mostPendingTimes = 1024
)

// Profile says where a call's time and memory go. Its times are medians.
type Profile struct {
	Stages    []StageProfile // in the order of their first launches
	Runs      int
	Time      time.Duration // of a whole call whose stages are not timed, with the wait for its stream
	PeakBytes int64         // the most intermediate memory that is in use at once
}

// StageProfile describes all the launches of one kernel or extern stage in one call.
type StageProfile struct {
	Name     string // of the Funcs that it stores, with a number if an earlier stage has that name
	OnGPU    bool
	Launches int
	Time     time.Duration

	// MemoryBytes is the intermediate buffers that it is first to write, and its peak use of the heap.
	MemoryBytes int64
	// LocalBytes is the stack that its Funcs take in one CPU thread, or one block's shared memory.
	LocalBytes int64
	// ReadBytes and WrittenBytes count once each buffer that it shares with the caller or with other
	// stages. Of an argument they count the region that the whole call touches.
	ReadBytes, WrittenBytes int64

	// Work is counted from a kernel's loops. An extern stage has none.
	Work workcount.Work
	// Limits come from those counts and the machine's rates, which package halgo measures. They are zero for a stage
	// whose work is not known.
	Limits workcount.Limits
}

// stageKey is the index of a kernel, or else the slot that an extern stage fills.
type stageKey struct {
	index    int
	isExtern bool
}

type profiledStage struct {
	StageProfile
	tally
	heapBytes int64
	times     []time.Duration // one for each run
}

// profiler takes the launches of a Call that has one.
type profiler struct {
	stages  map[stageKey]*profiledStage
	order   []*profiledStage
	runs    int // 0 during the first, which warms up and measures memory
	pending []pendingTime
}

type pendingTime struct {
	stage   *profiledStage
	elapsed backend.Elapsed
}

// Profile runs an Executable several times, and measures each of its stages.
func (r *Rehearsal) Profile(e *Executable) (Profile, error) {
	resolved, err := e.resolved(r.call)
	if err == nil {
		err = r.divertOutputs()
	}
	if err != nil {
		return Profile{}, err
	}
	p := &profiler{stages: map[stageKey]*profiledStage{}}
	profiledRun := func() error {
		r.call.profiler = p
		defer func() { r.call.profiler = nil }()
		_, err := r.Time(e, 1)
		return cmp.Or(err, p.collect())
	}
	if err := profiledRun(); err != nil {
		return Profile{}, err
	}
	var wholes []time.Duration
	for start := time.Now(); p.runs == 0 || p.runs < mostProfiledRuns && time.Since(start) < profileTime; {
		whole, err := r.Time(e, 1)
		if wholes = append(wholes, whole); err == nil {
			p.beginRun()
			err = profiledRun()
		}
		if err != nil {
			return Profile{}, err
		}
	}
	profile := Profile{Runs: p.runs, Time: median(wholes)}
	if profile.PeakBytes, err = p.countBytes(r.call, resolved); err != nil {
		return Profile{}, err
	}
	taken := map[string]bool{}
	for _, stage := range p.order {
		for count, name := 2, stage.Name; taken[stage.Name]; count++ {
			stage.Name = fmt.Sprintf("%s (%d)", name, count)
		}
		taken[stage.Name] = true
		stage.Time, stage.MemoryBytes = median(stage.times), stage.MemoryBytes+stage.heapBytes
		stage.Launches = (stage.Launches + p.runs - 1) / p.runs
		profile.Stages = append(profile.Stages, stage.StageProfile)
	}
	return profile, nil
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

func (p *profiler) beginRun() {
	p.runs++
	for _, stage := range p.order {
		stage.times = append(stage.times, 0)
	}
}

func keyOf(s *steps.Step) stageKey {
	if s.Kind == steps.CallExtern {
		return stageKey{s.Operands[len(s.Operands)-1].Slot, true}
	}
	return stageKey{index: s.Index}
}

func (p *profiler) stageOf(s *steps.Step, r *resolution) *profiledStage {
	key := keyOf(s)
	if p.stages[key] == nil {
		stage := &profiledStage{times: make([]time.Duration, p.runs)}
		if stage.OnGPU = s.Kind == steps.RunOnDevice; key.isExtern {
			stage.Name, _, _ = strings.Cut(s.Extern.Name, "@") // an address may follow, to make it unique
		} else {
			stage.Name = r.program.Kernels[s.Index].Label
		}
		p.stages[key], p.order = stage, append(p.order, stage)
	}
	return p.stages[key]
}

// measure makes a launch, whose operands are in place.
func (p *profiler) measure(c *Call, s *steps.Step, r *resolution, code *machineCode) error {
	stage, launch := p.stageOf(s, r), func() error { return c.launch(s, r, code) }
	if p.runs == 0 {
		peak, err := c.meterHeap(launch)
		stage.heapBytes = max(stage.heapBytes, peak)
		return err
	}
	stage.Launches++
	if !stage.OnGPU {
		start := time.Now()
		err := launch()
		stage.times[p.runs-1] += time.Since(start)
		return err
	}
	elapsed, err := c.device.session.Time(launch)
	if err != nil {
		return err
	}
	if p.pending = append(p.pending, pendingTime{stage, elapsed}); len(p.pending) == mostPendingTimes {
		return p.collect()
	}
	return nil
}

// collect waits for the GPU launches that have been timed.
func (p *profiler) collect() (err error) {
	for _, pending := range p.pending {
		elapsed, failure := pending.elapsed()
		pending.stage.times[p.runs-1] += elapsed
		err = cmp.Or(err, failure)
	}
	p.pending = nil
	return err
}
