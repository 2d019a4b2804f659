package halgo

import "sync/atomic"

var manualSchedules atomic.Bool

// SetAutoSchedule says whether a pipeline with no scheduling directives is scheduled automatically,
// as it is by default. Callables that exist stay as they are.
func SetAutoSchedule(on bool) { manualSchedules.Store(!on) }
