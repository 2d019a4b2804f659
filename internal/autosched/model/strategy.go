package model

import "halgo/internal/autosched/directive"

// Strategy is a way to run a group other than by a Tiling. It competes with tilings on one cost.
type Strategy interface {
	// Cost is in the Target's unit, for a group that moves some bytes to and from main memory.
	Cost(traffic float64) float64
	// Join lists the ways to take one more member, of which there may be none.
	Join(member *Node) []Strategy
	// Write gives the directives for the group.
	Write(w *directive.Writer)
}

// NewStrategyOption offers a Strategy for a group.
func NewStrategyOption(head *Node, strategy Strategy) *Option {
	o := NewUntiledOption(head)
	o.Strategy = strategy
	return o
}

// Prescribed is the Strategy of a group whose members were settled by the rewrite that made them.
type Prescribed func(w *directive.Writer)

// Cost is left to the group, since there is no other way to compare it with.
func (Prescribed) Cost(float64) float64 { return 0 }

// Join takes no others.
func (Prescribed) Join(*Node) []Strategy { return nil }

// Write calls the function.
func (write Prescribed) Write(w *directive.Writer) { write(w) }
