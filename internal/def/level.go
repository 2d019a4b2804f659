package def

import "errors"

// Loop levels that are set after a schedule has named them.

// LateLevel is a level that schedules can use before it is set.
type LateLevel struct {
	State
	Level *LoopLevel // never late itself; nil until set
}

// Resolve gives the level that l is now, or false if it is not yet set.
func (l LoopLevel) Resolve() (LoopLevel, bool) {
	switch {
	case l.Late == nil:
		return l, true
	case l.Late.Level == nil:
		return LoopLevel{}, false
	}
	return *l.Late.Level, true
}

// Set moves a late level to where other is now.
func (l LoopLevel) Set(other LoopLevel) error {
	if l.Late == nil {
		return errors.New("this LoopLevel cannot be set: make one that can with NewLoopLevel")
	}
	l.Late.Level = nil
	if level, ok := other.Resolve(); ok {
		l.Late.Level = &level
	}
	l.Late.Touch()
	return nil
}
