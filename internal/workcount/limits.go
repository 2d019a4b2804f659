package workcount

import (
	"slices"

	"halgo/internal/backend"
)

// Limits are the least seconds that some work could take, by each of four causes alone.
type Limits struct {
	Memory     float64 // to move its bytes
	Arithmetic float64 // to do its operations with the whole processor
	Latency    float64 // with as few threads as it has, and the turns that wait for each other
	Launch     float64 // to start its kernels, or its parallel loops
}

// CPURates are measured.
type CPURates struct {
	Cores          int
	SlotsPerSecond float64 // of all the cores
	WaitSeconds    float64 // for the result of a float addition
	ForkSeconds    float64
	// CopySeconds is the time in which some threads read and write so many bytes in all.
	CopySeconds func(bytes int64, threads int) float64
}

// moved is less than the size of the buffers, if the work reads only a little of them.
func (w Work) moved(bufferBytes int64) int64 { return min(bufferBytes, int64(w.AccessedBytes)) }

// OnCPU gives the limits of work on buffers of some size.
func (w Work) OnCPU(bufferBytes int64, rates CPURates) Limits {
	const callSeconds = 100e-9 // from Go into a kernel
	bytes, cores := w.moved(bufferBytes), float64(rates.Cores)
	threads := min(w.Threads/w.Launches, cores)
	byAll := Limits{
		Memory: rates.CopySeconds(bytes, rates.Cores), Arithmetic: w.Slots / rates.SlotsPerSecond,
		Latency: w.Waits * rates.WaitSeconds / threads, Launch: w.Launches*callSeconds + w.Forks*rates.ForkSeconds,
	}
	if threads == cores {
		return byAll
	}
	byFew := byAll
	byFew.Memory, byFew.Arithmetic = rates.CopySeconds(bytes, int(threads)), byAll.Arithmetic*cores/threads
	least := max(byFew.Memory, byFew.Arithmetic)
	if least <= max(byAll.Memory, byAll.Arithmetic)+w.Launches*rates.ForkSeconds { // more threads would not pay
		return byFew
	}
	byAll.Latency = max(byAll.Latency, least)
	return byAll
}

// OnGPU gives the limits of work on buffers of some size.
func (w Work) OnGPU(bufferBytes int64, rates backend.Rates) Limits {
	const (
		launchSeconds = 2e-6
		waitCycles    = 4
		loadSeconds   = 500e-9 // for main memory to answer
		bytesInFlight = 128    // for one thread, at best
	)
	bytes, threads := w.moved(bufferBytes), w.Threads/w.Launches
	limits := Limits{
		Arithmetic: w.Slots / (float64(rates.Lanes) * rates.Hertz), Launch: w.Launches * launchSeconds,
		Latency: max(max(w.Slots, w.Waits*waitCycles)/rates.Hertz, float64(bytes)/bytesInFlight*loadSeconds) / threads,
	}
	if rates.BytesPerSecond > 0 { // a GPU that shares the host's memory may not know
		limits.Memory = float64(bytes) / rates.BytesPerSecond
	}
	return limits
}

// isForDataCentres tells the GPUs that have many units for float64, and large tensor cores.
func isForDataCentres(architecture int) bool {
	return slices.Contains([]int{60, 70, 80, 90, 100}, architecture)
}

// doubleSlots is what a float64 operation takes on a GPU.
func doubleSlots(architecture int) float64 {
	if isForDataCentres(architecture) {
		return 2
	}
	return 32
}

// tensorSlots is what one element of an ir.MatrixProduct takes.
func tensorSlots(architecture int) float64 {
	if isForDataCentres(architecture) {
		return 1
	}
	return 4
}
