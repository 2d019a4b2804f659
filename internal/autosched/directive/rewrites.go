package directive

import (
	"fmt"
	"strings"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// The directives that rewrite definitions.

// Detach moves a Func's first definitions to a new one, and returns the last stage of that.
func (c Cursor) Detach(count int) Cursor {
	name, call := c.w.identifier(c.Func().Name+"_inner"), fmt.Sprintf("detach(%d)", count)
	return c.newFunc(name, c.w.funcName(c.function), call, count-1, func(funcs []*def.Func) (*def.Func, error) {
		return funcs[c.function].Detach(count)
	})
}

// StageOperands gives each of the stage's operands a Func of its own.
func (c Cursor) StageOperands() []Cursor {
	names := ir.Map(c.Stage().Operands(), func(operand def.Operand) string {
		return c.w.identifier(strings.TrimSuffix(operand.Call.Ref.Label(), "_im") + "_staged")
	})
	call := "stage_operands()"
	if len(names) == 1 {
		call += "[0]"
	}
	receiver := c.stageName()
	if c.stage == 0 {
		receiver = "hl.Stage(" + receiver + ")"
	}
	return c.newFuncs(names, receiver, call, func(funcs []*def.Func) ([]*def.Func, error) {
		return c.stageIn(funcs).StageOperands()
	})
}

// BlockedScan is the Funcs of a def.BlockedScan, each at its last stage.
type BlockedScan struct{ Start, Totals, Carries, Local Cursor }

// BlockScan cuts a scan into blocks. The cursor's stage is gone afterwards.
func (c Cursor) BlockScan(length float64) BlockedScan {
	names := ir.Map([]string{"start", "totals", "carries", "local"}, func(role string) string {
		return c.w.identifier(c.Func().Name + "_" + role)
	})
	call := fmt.Sprintf("block_scan(%d)", int64(length))
	made := c.newFuncs(names, c.stageName(), call, func(funcs []*def.Func) ([]*def.Func, error) {
		blocked, err := c.stageIn(funcs).BlockScan(int64(length))
		return blocked.Funcs(), err
	})
	made = ir.Map(made, Cursor.LastStage)
	return BlockedScan{made[0], made[1], made[2], made[3]}
}

// SweepMoments finds a sum of squared deviations, and some sums of the same values, in one sweep. It returns the
// update that does.
func (c Cursor) SweepMoments(sums ...Cursor) Cursor {
	return c.sweep("sweep_moments", "_moments", sums, (*def.Stage).SweepMoments)
}

// SweepWith folds some reductions over like domains in one sweep, and returns the update that does.
func (c Cursor) SweepWith(others ...Cursor) Cursor {
	return c.sweep("sweep_with", "_sweep", others, (*def.Stage).SweepWith)
}

// sweep applies a directive that makes one Func from several stages.
func (c Cursor) sweep(method, role string, others []Cursor, apply sweeper) Cursor {
	name, receiver := c.w.identifier(c.Func().Name+role), c.stageName()
	call := method + "(" + strings.Join(ir.Map(others, Cursor.stageName), ", ") + ")"
	return c.newFunc(name, receiver, call, 1, func(funcs []*def.Func) (*def.Func, error) {
		return apply(c.stageIn(funcs), ir.Map(others, func(other Cursor) *def.Stage { return other.stageIn(funcs) })...)
	})
}

type sweeper func(*def.Stage, ...*def.Stage) (*def.Func, error)
