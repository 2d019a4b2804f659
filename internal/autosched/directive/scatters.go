package directive

import (
	"fmt"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// The directives for updates whose iterations may meet at one place.

// Combine has a GPU combine atomic updates in a block's table and a thread's runs.
func (c Cursor) Combine(slots, runs float64) {
	combining := ir.Combining{Slots: int(slots), Runs: int(runs)}
	call := fmt.Sprintf("gpu_combine(%d, %d)", combining.Slots, combining.Runs)
	c.onStage(call, func(s *def.Stage) error { return s.GPUCombine(combining) })
}

// FindWinners lets an overwrite or a search run in parallel, after passes that find the iteration for each place.
func (c Cursor) FindWinners() {
	roles := []string{"winner"}
	if w := c.Stage().Winner(); w.Candidate != nil && w.StopsAtNaN() {
		roles = []string{"first_nan", "best", "winner"}
	} else if w.Candidate != nil {
		roles = []string{"best", "winner"}
	}
	names := ir.Map(roles, func(role string) string { return c.w.identifier(c.Func().Name + "_" + role) })
	call := "find_winners()"
	if len(names) == 1 {
		call += "[0]"
	}
	c.newFuncs(names, c.stageName(), call, func(funcs []*def.Func) ([]*def.Func, error) {
		return c.stageIn(funcs).FindWinners()
	})
}
