package halgo

import (
	"bytes"
	"math"
	"math/bits"
	goruntime "runtime"
	"sync"
	"time"

	"halgo/internal/workcount"
	"halgo/pkg/runtime"
)

// What the CPU can do at best, for profiles. Each rate is measured once in a process, when it is first needed.

// rateTrials is how many measurements a rate is the best of.
const rateTrials = 5

var measuredRates = struct {
	sync.Mutex
	byThreads map[int]workcount.CPURates
	copies    map[copyTest]float64 // seconds for each byte
}{byThreads: map[int]workcount.CPURates{}, copies: map[copyTest]float64{}}

func cpuRates() (workcount.CPURates, error) {
	measuredRates.Lock()
	defer measuredRates.Unlock()
	threads := runtime.CurrentSettings().Threads
	if known, ok := measuredRates.byThreads[threads]; ok {
		return known, nil
	}
	rates := workcount.CPURates{Cores: threads, WaitSeconds: additionSeconds(), CopySeconds: copySeconds}
	err := measureArithmetic(&rates)
	if err == nil {
		measuredRates.byThreads[threads] = rates
	}
	return rates, err
}

func leastSeconds(work func()) float64 {
	least := math.Inf(1)
	for range rateTrials {
		start := time.Now()
		work()
		least = min(least, time.Since(start).Seconds())
	}
	return least
}

// additionSeconds times additions that each need the last.
func additionSeconds() float64 {
	const count = 1 << 17
	var total float32
	return leastSeconds(func() {
		sum := total
		for range count {
			sum++
		}
		total = sum
	}) / count
}

// measureArithmetic times a pipeline whose tasks do nothing but multiply and add, in many vectors side by side. With no
// turns to take, it times a fork.
func measureArithmetic(rates *workcount.CPURates) error {
	const (
		vectors       = 12 // enough to hide an operation's latency, and few enough for the registers
		stepsInTurn   = 8
		turns         = 1 << 13
		tasksPerCore  = 4
		forksInSample = 50
	)
	lanes, tasks := HostTarget().NaturalVectorSize(Float32), tasksPerCore*rates.Cores
	x, task, count := NewVar("x"), NewVar("task"), NewParam(Int32, "turns")
	state, out, turn := NewFunc("state"), NewFunc("peak"), NewRDom("turn", Range{0, count})
	state.Ref(x, task).Set(Cast(Float32, x))
	value := state.At(x, task)
	for range stepsInTurn {
		value = value.Mul(float32(0.75)).Add(Cast(Float32, turn))
	}
	state.Ref(x, task).Set(value).Reorder(x, turn).Vectorize(x, lanes).Mark(Unrolled, x)
	out.Ref(x, task).Set(state.At(x, task)).Mark(Parallel, task).Vectorize(x, lanes)
	state.ComputeAt(out.Bound(x, 0, vectors*lanes).Level(task)).Vectorize(x, lanes)
	callable, err := out.Pipeline().Compile(HostTarget(), count)
	if err != nil {
		return err
	}
	results, err := runtime.NewBuffer(Float32, vectors*lanes, tasks)
	if err != nil {
		return err
	}
	defer goruntime.KeepAlive(results)
	seconds := func(turns, calls int) float64 {
		return leastSeconds(func() {
			for i := 0; i < calls && err == nil; i++ {
				err = callable.Call(runtime.Options{}, turns, results)
			}
		}) / float64(calls)
	}
	rates.SlotsPerSecond = float64(tasks*vectors*lanes*stepsInTurn) * turns / seconds(turns, 1)
	rates.ForkSeconds = seconds(0, forksInSample)
	return err
}

type copyTest struct {
	bytes   int64 // read and written
	threads int
}

// copySeconds goes by a copy of about as many bytes, which fits the same caches.
func copySeconds(moved int64, threads int) float64 {
	const (
		leastShare  = 8 << 10 // bytes for each thread
		mostBytes   = 256 << 20
		sampleShare = 16 << 20 // bytes that each thread moves in a trial, at least
	)
	test := copyTest{min(int64(1)<<bits.Len64(uint64(moved))/2, mostBytes), threads}
	test.bytes = max(test.bytes, leastShare*int64(threads))
	measuredRates.Lock()
	defer measuredRates.Unlock()
	if measuredRates.copies[test] == 0 {
		share := int(test.bytes) / threads / 2
		memory, repeats := bytes.Repeat([]byte{1}, 2*share*threads), max(sampleShare/(2*share), 1)
		measuredRates.copies[test] = leastSeconds(func() {
			var all sync.WaitGroup
			for i := range threads {
				all.Go(func() {
					for range repeats {
						copy(memory[2*i*share:][:share], memory[(2*i+1)*share:])
					}
				})
			}
			all.Wait()
		}) / float64(repeats*len(memory))
	}
	return measuredRates.copies[test] * float64(moved)
}
