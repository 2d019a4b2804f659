package gpu

import (
	"math"

	"halgo/internal/autosched/model"
	"halgo/internal/plan"
)

// Sizes, in bytes.
const (
	wordBytes   = 4
	wideAccess  = plan.MaxAlignment // the most that a thread loads or stores at once
	sectorBytes = 32                // the least that moves between L1, L2 and main memory
	lineBytes   = 128               // what L1 serves in one wavefront
	l2Bytes     = 16 << 20          // that a kernel can count on
	// estimatedL2Bytes is for sizes that come from estimates, which are rounded down.
	estimatedL2Bytes = l2Bytes / 2
	mostShared       = 48 << 10 // for a block
)

// What one multiprocessor holds.
const (
	residentThreads   = 2048
	residentRegisters = 65536
	residentShared    = 220 << 10 // bytes
)

// Threads that run together.
const (
	warpThreads = 32
	smallBlock  = 128
	largeBlock  = 256
)

// Levels of occupancy, in threads for each multiprocessor.
const (
	fullOccupancy = 1024 // more gain nothing
	halfOccupancy = 512  // enough to hide latency
	lowOccupancy  = 128  // one small block
)

// Limits on one thread's step.
const (
	mostRegisterBytes = 800  // of the values that it holds
	mostCode          = 6000 // operations, unrolled
	mostTeamCode      = 400  // likewise, for a thread that shares a reduction
	reductionUnroll   = 4    // iterations of a long reduction, so that several loads are in flight
)

// threadsAt is how many threads the whole device runs at an occupancy.
func (g *target) threadsAt(occupancy float64) float64 { return g.multiprocessors * occupancy }

// isAligned reports whether wide accesses to a node's rows can be proved aligned.
func isAligned(n *model.Node) bool { return !n.IsArgument() || n.Layout.Alignment >= wideAccess }

func divides(part, whole float64) bool { return math.Floor(whole/part)*part == whole }

func floorPowerOfTwo(x float64) float64 { return math.Exp2(math.Floor(math.Log2(x))) }
func ceilPowerOfTwo(x float64) float64  { return math.Exp2(math.Ceil(math.Log2(x))) }

func clamp(x, least, most float64) float64 { return min(max(x, least), most) }
