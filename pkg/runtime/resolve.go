package runtime

import (
	"errors"
	"slices"
	"sync/atomic"

	"halgo/internal/ir"
	"halgo/internal/plan"
)

// maxStoredSteps is the longest plan that is kept. A longer one is walked again by each call.
const maxStoredSteps = 1 << 14

// resolution is a host plan worked out for one signature, with every check passed.
type resolution struct {
	request      plan.Request // that the compiler answered with the program
	key          []uint64
	program      *program
	code         atomic.Pointer[machineCode] // made by the first run, and not by a bounds query
	footprints   []footprint                 // of the arguments
	usedOnDevice []bool                      // likewise
	rechecks     []*ir.Expr                  // the conditions that the signature does not settle
	passed       []uint64                    // each argument's Data in the call that it was worked out for

	steps      []step
	streamed   bool     // too long for steps
	arenaBytes int64    // of device scratch, if not streamed
	largest    []Launch // of each CUDA kernel
}

func (e *Executable) resolved(c *Call) (*resolution, error) {
	if r := e.signatures.find(c); r != nil {
		return r, nil
	}
	footprints, request, err := e.describeCall(c)
	if err != nil {
		return nil, err
	}
	var first *refusal
	for {
		p, err := e.specialize(c, request)
		if err != nil && first != nil && !c.stopped() {
			return nil, first // which says more than the failure of a variant that nobody asked for
		} else if err != nil {
			return nil, err
		}
		e.signatures.include(p.steers)
		r, err := resolve(c, p, footprints)
		if err == nil {
			r.request = request
			e.signatures.add(c, r)
			return r, nil
		}
		refused, ok := errors.AsType[*refusal](err)
		if !ok || refused.retry&^request.Retry == 0 {
			// The most general variant asks the least, so its complaint is the one to act on.
			return nil, err
		}
		if first == nil {
			first = refused
		}
		request.Retry |= refused.retry
	}
}

// refusal is a failed check of the host plan.
type refusal struct {
	message string
	retry   ir.Retry
	program *program
}

func (r *refusal) Error() string { return r.message }

// resolve checks the whole plan, before any of it runs.
func resolve(c *Call, p *program, footprints []footprint) (*resolution, error) {
	r := &resolution{program: p, footprints: footprints, usedOnDevice: make([]bool, len(footprints))}
	r.passed = ir.Map(c.args, func(arg Arg) uint64 { return arg.Data })
	largest := map[int]int{}
	err := walkPlan(c, p, func(s step) error {
		if s.kind == recheck {
			if !slices.Contains(r.rechecks, s.condition) {
				r.rechecks = append(r.rechecks, s.condition)
			}
			return nil
		}
		if s.kind == runOnDevice {
			for _, o := range s.operands {
				if o.slot < len(footprints) {
					r.usedOnDevice[o.slot] = true
				}
			}
			if err := registeredDevice.CheckLaunch(c.gpu(), s.launch); err != nil {
				return err
			}
			if _, known := largest[s.index]; !known {
				largest[s.index] = len(r.largest)
				r.largest = append(r.largest, *s.launch)
			}
			r.largest[largest[s.index]].cover(s.launch)
		}
		if r.streamed = r.streamed || len(r.steps) == maxStoredSteps; r.streamed {
			r.steps = nil
		} else {
			r.steps = append(r.steps, s)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	r.steps = releaseEarly(r.steps)
	r.arenaBytes = layOutArena(r.steps)
	return r, nil
}

func (l *Launch) cover(other *Launch) {
	l.SharedBytes = max(l.SharedBytes, other.SharedBytes)
	if other.BlockSize() > l.BlockSize() {
		l.Threads = other.Threads
	}
}
