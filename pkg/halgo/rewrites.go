package halgo

import (
	"slices"

	"halgo/internal/def"
	"halgo/internal/ir"
)

// The directives that rewrite definitions, so that they can run in parallel.

// Detach moves the first count definitions to a new Func, of which f then starts as a copy. The result
// keeps any error.
func (f Func) Detach(count int) Func {
	return f.Stage.rewrite(1, func(*def.Stage) ([]*def.Func, error) {
		inner, err := f.fn.Detach(count)
		return []*def.Func{inner}, err
	})[0]
}

// BlockScan cuts a Func's first update, a scan, into blocks that can run in parallel. It gives four Funcs: the pure
// definition; each block's totals; the carries into each block, a shorter scan; and the scans within the blocks.
func (s Stage) BlockScan(length int) []Func {
	return s.rewrite(len(def.BlockedScan{}.Funcs()), func(stage *def.Stage) ([]*def.Func, error) {
		blocked, err := stage.BlockScan(int64(length))
		return blocked.Funcs(), err
	})
}

// SweepMoments takes an update that sums (value - centre)^2, and others that sum the value. It gives a Func that finds
// all those in one stable sweep, whatever the centre.
func (s Stage) SweepMoments(sums ...Stage) Func { return s.sweep((*def.Stage).SweepMoments, sums) }

// SweepWith gives a Func that folds, in one sweep, the operands of this reduction and of others over a like domain.
func (s Stage) SweepWith(others ...Stage) Func { return s.sweep((*def.Stage).SweepWith, others) }

// StageOperands gives a Func for each part of the definition that follows from one element of another Func or of an
// input, in order of mention. The definition then reads those, so each can be stored in a type and order that suit it.
func (s Stage) StageOperands() []Func {
	var staged []*def.Func
	s.direct(func(stage *def.Stage, _ []*ir.Expr) (err error) {
		staged, err = stage.StageOperands()
		return err
	})
	if staged == nil {
		return []Func{failedFunc(s.Err())}
	}
	return ir.Map(staged, funcOf)
}

// sweep applies a directive that makes one Func from several stages.
func (s Stage) sweep(directive func(*def.Stage, ...*def.Stage) (*def.Func, error), others []Stage) Func {
	return s.rewrite(1, func(stage *def.Stage) ([]*def.Func, error) {
		stages, err := convertAll(others, Stage.resolve)
		if err != nil {
			return nil, err
		}
		made, err := directive(stage, stages...)
		for _, other := range stages {
			other.Func.Touch()
		}
		return []*def.Func{made}, err
	})[0]
}

// rewrite applies a directive that makes some Funcs. After an error they are failed ones.
func (s Stage) rewrite(count int, directive func(*def.Stage) ([]*def.Func, error)) []Func {
	var made []*def.Func
	s.direct(func(stage *def.Stage, _ []*ir.Expr) error {
		funcs, err := directive(stage)
		if err == nil {
			made = funcs
		}
		return err
	})
	if made == nil {
		return slices.Repeat([]Func{failedFunc(s.Err())}, count)
	}
	return ir.Map(made, funcOf)
}
