package pybind

import (
	"time"

	"halgo/pkg/halgo"
	"halgo/pkg/runtime"
)

// probe takes a Callable's place as the target of calls, and does something else with their arguments.
type probe struct {
	callable *halgo.Callable
	run      func(*runtime.Request) error
	report   func() any
}

// ProbeSchedule makes a probe that reports the automatic schedule of its last call.
func ProbeSchedule(callableID int64) (id int64, err error) {
	defer recoverTo(&err)
	callable, err := lookup[*halgo.Callable](callableID)
	if err != nil {
		return 0, err
	}
	var schedule halgo.AutoSchedule
	run := func(request *runtime.Request) (err error) {
		schedule, err = callable.AutoScheduleFor(request)
		return err
	}
	return newHandle(&probe{callable, run, func() any { return schedule }}), nil
}

// ProbeTuning makes a probe whose every call is a step of a Tuner, and which reports its progress.
func ProbeTuning(callableID, nanoseconds int64) (id int64, err error) {
	defer recoverTo(&err)
	callable, err := lookup[*halgo.Callable](callableID)
	if err != nil {
		return 0, err
	}
	tuner := callable.NewTuner(time.Duration(nanoseconds))
	return newHandle(&probe{callable, tuner.Step, func() any { return tuner.Progress() }}), nil
}

// ProbeProfile makes a probe that profiles each call, and reports on the last.
func ProbeProfile(callableID int64) (id int64, err error) {
	defer recoverTo(&err)
	callable, err := lookup[*halgo.Callable](callableID)
	if err != nil {
		return 0, err
	}
	var profile halgo.Profile
	run := func(request *runtime.Request) (err error) {
		profile, err = callable.ProfileFor(request)
		return err
	}
	return newHandle(&probe{callable, run, func() any { return profile }}), nil
}

// ProbeReport gives what a probe has found, as JSON.
func ProbeReport(id int64) (text string, err error) {
	defer recoverTo(&err)
	p, err := lookup[*probe](id)
	if err != nil {
		return "", err
	}
	return jsonText(p.report())
}
