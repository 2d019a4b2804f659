package halgo

import "halgo/internal/def"

// LoopLevel is a place in the loop nest. The zero value is Inlined.
type LoopLevel struct{ level def.LoopLevel }

// Inlined computes a Func where it is used; Root computes it once, outside all loops.
var (
	Inlined = LoopLevel{}
	Root    = LoopLevel{def.LoopLevel{Kind: def.Root}}
)

// Level is the loop v of the last stage of f that has one.
func (f Func) Level(v LoopVar) LoopLevel { return f.StageLevel(-1, v) }

// StageLevel is the loop v of one stage of f, where 0 is the pure definition.
func (f Func) StageLevel(stage int, v LoopVar) LoopLevel {
	return LoopLevel{def.LoopLevel{Kind: def.AtLoop, Func: f.fn, Stage: stage, Var: loopVarOf(v)}}
}

// Level is the loop v of s.
func (s Stage) Level(v LoopVar) LoopLevel {
	return s.Func().StageLevel(inspect(s, func(stage *def.Stage) int { return stage.Index }), v)
}

// NewLoopLevel makes a level that schedules can use before Set says where it is.
func NewLoopLevel() LoopLevel { return LoopLevel{def.LoopLevel{Late: &def.LateLevel{}}} }

// Set moves a level made by NewLoopLevel to where other is now, in all schedules that use it.
func (l LoopLevel) Set(other LoopLevel) error {
	definitions.Lock()
	defer definitions.Unlock()
	return l.level.Set(other.level)
}

// StageIndex is the stage that l names, or -1.
func (l LoopLevel) StageIndex() int {
	definitions.Lock()
	defer definitions.Unlock()
	if level, _ := l.level.Resolve(); level.Kind == def.AtLoop {
		return level.Stage
	}
	return -1
}
