package runtime

// #include "arg.h"
import "C"

import (
	"slices"

	"halgo/internal/plan"
)

// Repeat describes a call that was one kernel launch and nothing else, so that C can make the like
// again without entering Go. It has the layout of halgo_repeat in arg.h.
//
// It holds for arguments that differ from the call's only in their addresses, at the same alignment
// up to 16 bytes and with no output's span meeting another's, and in the scalars that are not Pinned;
// while the same context is current and has not been released.
type Repeat struct {
	DirectLaunch
	Words     [C.HALGO_REPEAT_WORDS]uint64 // the kernel's arguments
	Sources   [C.HALGO_REPEAT_WORDS]int8   // for each, the argument whose Data it is, or -1
	Spans     [C.HALGO_REPEAT_ARGS]struct{ Low, Bytes int64 }
	Pinned    uint32 // a bit for each argument
	WordCount int32  // 0 if the call cannot be repeated so
}

// DirectLaunch is what C needs to launch a loaded kernel.
type DirectLaunch struct {
	LaunchKernel, GetContext, GetContextID uintptr // the driver's functions
	Kernel                                 uintptr
	ContextID                              uint64
	Grid, Threads                          [3]uint32
	SharedBytes                            uint32
	Zeros                                  int32 // the words that the kernel takes after the plan's
}

// isOnlyALaunch reports whether the call had nothing to decide, order, allocate or copy.
func (c *Call) isOnlyALaunch(r *resolution) bool {
	if len(r.steps) != 1 || r.steps[0].kind != runOnDevice || r.streamed || r.arenaBytes > 0 || len(c.buffers) > 0 ||
		c.debug || c.options.Context != nil || c.options.HasStream ||
		c.handlers.CUDAAcquireContext != nil || c.handlers.CUDAReleaseContext != nil || c.handlers.CUDAGetStream != nil {
		return false
	}
	return !slices.ContainsFunc(c.args, func(arg Arg) bool {
		isInPlace := arg.Flags&(OnDevice|Managed|HasStream) == OnDevice|HasStream && arg.Stream == c.device.queue.Stream
		return arg.Flags&Array != 0 && !isInPlace
	})
}

// describeRepeat follows a call that has succeeded.
func (e *Executable) describeRepeat(c *Call, r *resolution, repeat *Repeat) {
	needsCheck := func(param Param) bool { return param.Alignment > plan.MaxAlignment } // more than a repeat compares
	if !c.isOnlyALaunch(r) || len(c.args) > len(repeat.Spans) || slices.ContainsFunc(e.params, needsCheck) {
		return
	}
	s := &r.steps[0]
	direct, ok := c.device.session.Direct(s.launch)
	count := len(s.words) + int(direct.Zeros)
	if !ok || count > len(repeat.Words) {
		return
	}
	*repeat = Repeat{DirectLaunch: direct}
	copy(repeat.Words[:], s.words)
	for i := range count {
		repeat.Sources[i] = -1
	}
	for i, o := range s.operands {
		repeat.Sources[i] = int8(o.slot)
	}
	for _, p := range s.patches {
		repeat.Sources[p.word] = int8(p.arg)
	}
	for i := range r.footprints {
		repeat.Spans[i].Low, repeat.Spans[i].Bytes = r.footprints[i].low, r.footprints[i].span
	}
	for _, i := range *e.signatures.scalars.Load() {
		repeat.Pinned |= 1 << i
	}
	if len(r.rechecks) > 0 {
		repeat.Pinned = ^uint32(0)
	}
	repeat.WordCount = int32(count)
}
