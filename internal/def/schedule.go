package def

import "halgo/internal/ir"

// The parts of a schedule, as data.

// Tail is what a split does when its factor does not divide the extent.
type Tail uint8

// The strategies. Lowering resolves TailAuto.
const (
	TailAuto Tail = iota
	RoundUp
	GuardWithIf
	Predicate
	PredicateLoads
	PredicateStores
	ShiftInwards
	ShiftInwardsAndBlend
	RoundUpAndBlend
)

// SplitKind is a way to derive loop variables from others.
type SplitKind uint8

// The kinds.
const (
	SplitVar  SplitKind = iota // Old becomes Outer and Inner, which takes Factor values
	FuseVars                   // Inner and Outer become Old
	RenameVar                  // Old becomes Outer
)

// Split replaces some of a stage's current variables by new ones, which may reuse their names.
type Split struct {
	Kind              SplitKind
	Old, Outer, Inner Var
	Factor            *ir.Expr // int32; mentions only parameters
	Tail              Tail
}

// Loop is one loop of a stage.
type Loop struct {
	Var       Var
	Kind      ir.LoopKind
	Partition ir.Partition
	Align     Alignment // against the loop that it shares through compute_with
	Racy      bool      // of a reduction variable: two iterations may touch one element
}

// Alignment says which iterations of two loops run together when they are shared.
type Alignment uint8

// The alignments.
const (
	NoAlign Alignment = iota // those with equal coordinates
	AlignStart
	AlignEnd
)

// LevelKind says whether a LoopLevel names a loop.
type LevelKind uint8

// The kinds of level.
const (
	Inlined LevelKind = iota // as a store or hoist level: the same as the next level in
	Root
	AtLoop
)

// LoopLevel is a place in the loop nest.
type LoopLevel struct {
	Kind  LevelKind
	Func  *Func
	Stage int // -1 for the last stage that has Var
	Var   Var
	Late  *LateLevel // if set, holds the level instead; never in a Graph
}

// MemoryType is where a user asks for a Func to be stored.
type MemoryType uint8

// The kinds of memory.
const (
	MemoryAuto MemoryType = iota
	MemoryHeap
	MemoryStack
	MemoryRegister
	MemoryGPUShared
)

// Storage is the part of a schedule that belongs to a Func as a whole.
type Storage struct {
	ComputeAt, StoreAt, HoistAt LoopLevel
	IsPlaced                    bool // ComputeAt was set, if only to inline
	Memory                      MemoryType
	Dims                        []Dim // one for each of Args
	Order                       []int // positions in Args, innermost in memory first
	Memoize                     bool
	Slots                       int  // one more than the turns of gpu_prefetch, or 0
	TensorCores                 bool // its sums of products may use a GPU's
}

// Dim holds the directives on one dimension of a Func. Each is an int32 that mentions only
// parameters, or nil.
type Dim struct {
	Min, Extent                 *ir.Expr // bound, bound_extent
	Modulus, Remainder          *ir.Expr // align_bounds; align_extent leaves Remainder nil
	StorageExtent               *ir.Expr // bound_storage
	StorageAlignment            *ir.Expr // align_storage
	Fold                        *ir.Expr // fold_storage
	MinEstimate, ExtentEstimate *ir.Expr
}
