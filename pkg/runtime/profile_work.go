package runtime

import (
	"math/bits"
	"slices"

	"halgo/internal/backend"
	"halgo/internal/steps"
	"halgo/internal/workcount"
)

// tally counts the work of a kernel's launches.
type tally struct {
	counter *workcount.Counter
	last    workcount.Work
}

// countWork adds a launch to a stage. A host loop may make very many, so later ones are taken to be like earlier ones.
func (stage *profiledStage) countWork(c *Call, s *steps.Step, r *resolution) {
	kernel := r.program.Kernels[s.Index]
	if stage.counter == nil {
		stage.counter = workcount.NewCounter(kernel, r.request.GPU)
	}
	if bits.OnesCount64(uint64(stage.Work.Launches)+1) == 1 {
		words := slices.Clone(s.Words)
		for _, p := range s.Patches {
			words[p.Word] = c.args[p.Arg].Data
		}
		stage.last = stage.counter.Count(words[len(kernel.Buffers):], s.Launch)
	}
	stage.Work.Add(stage.last)
}

// GPURates describes the GPU of a call that uses one.
func (r *Rehearsal) GPURates() (backend.Rates, error) { return r.call.device.session.Rates() }
