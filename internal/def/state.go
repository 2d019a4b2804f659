package def

import (
	"strconv"
	"sync/atomic"

	"halgo/internal/lang"
)

// Limits, far above real use, that keep every later step quick.
const (
	MaxRank            = 16    // of a Func, a buffer or an RDom
	MaxTuple           = 256   // elements of one Func
	MaxStages          = 5000  // definitions in one pipeline, specializations included
	MaxSplits          = 64    // splits, fuses and renames of one stage
	MaxSpecializations = 256   // of one definition, at every depth together
	maxAlignment       = 65536 // in bytes
)

func checkRank(name string, rank int) error {
	if rank < 0 || rank > MaxRank {
		return lang.Errorf("%q cannot have %d dimensions: the limit is %d.", name, rank, MaxRank)
	}
	return nil
}

// State is what every object that a user can change has. This package does no locking: callers
// keep live objects under one lock, and work on a Graph or its Clone without.
type State struct {
	Fault    error // the first error of a call on the object; it fails the pipelines that use it
	revision uint64
}

// revisions counts the changes to all objects.
var revisions atomic.Uint64

// Status gives access to an embedded State.
func (s *State) Status() *State { return s }

// Touch records a change, which makes the Graphs that depend on the object stale.
func (s *State) Touch() { s.revision = revisions.Add(1) }

// FreshNames counts the names that NameOr has made.
var FreshNames lang.Counter

// NameOr gives name, or a fresh one with the given prefix if name is empty.
func NameOr(name, prefix string) string {
	if name != "" {
		return name
	}
	return prefix + strconv.FormatUint(FreshNames.Add(1), 10)
}
