package halgo

import (
	"context"
	"fmt"
	goruntime "runtime"

	"halgo/internal/backend"
	"halgo/pkg/runtime"
)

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
	var gpu backend.Rates
	err = c.executable.Rehearse(request, func(r *runtime.Rehearsal) error {
		_, variant, err := r.Variant(c.executable)
		if err == nil {
			profile.Profile, err = r.Profile(c.executable)
		}
		if err == nil && variant.GPU != nil {
			gpu, err = r.GPURates()
		}
		if err == nil {
			profile.Program = c.compiler.Explain(context.Background(), variant)
		}
		return err
	})
	if err != nil {
		return profile, err
	}
	return profile, findLimits(profile.Stages, gpu)
}

func findLimits(stages []runtime.StageProfile, gpu backend.Rates) error {
	for i := range stages {
		switch s, bytes := &stages[i], stages[i].ReadBytes+stages[i].WrittenBytes; {
		case s.Work.Launches == 0 || s.Work.IsOpen:
		case s.OnGPU:
			s.Limits = s.Work.OnGPU(bytes, gpu)
		default:
			cpu, err := cpuRates()
			if err != nil {
				return fmt.Errorf("cannot measure the CPU's peak rates: %w", err)
			}
			s.Limits = s.Work.OnCPU(bytes, cpu)
		}
	}
	return nil
}
