package cpu

import (
	"slices"

	"halgo/internal/arith"
	"halgo/internal/codegen"
	"halgo/internal/ir"
)

// The processor's own prefetcher stops at each page, and a loop with much arithmetic cannot run far enough ahead
// to make up for that.

const (
	prefetchBytes    = 3 << 10 // how far ahead
	mostStreams      = 6       // a stencil with more has read most of them before
	fewestStreamStep = 32      // bytes a turn, or each cache line would be asked for too often
)

// stream is an access that walks along an argument, one vector a turn.
type stream struct {
	buffer *ir.Buffer
	offset *ir.Expr // in the first lane
}

// prefetch asks for what later turns of a loop will need. Only tasks do, since serial work is seldom larger
// than the caches.
func (f *function) prefetch(loop *ir.For) {
	if f.Caller == nil {
		return
	}
	for _, s := range f.streams(loop) {
		f.Line("__builtin_prefetch((void *)((u64)&%s + %d));", f.Element(s.buffer, []*ir.Expr{s.offset}), prefetchBytes)
	}
}

// streams lists one access for each row of an argument that a long loop of vectors walks along.
func (f *function) streams(loop *ir.For) []stream {
	vectors, stores := f.onlyVectorStores(loop.Body)
	if stores == nil || iterations(loop) < prefetchBytes/fewestStreamStep || isEdge(stores, vectors.Var) {
		return nil
	}
	lane, lanes := vectors.Var, vectors.Max.Value.Int()+1
	steadyAt, _ := unshifted(loop, lane)
	here, nextLane, nextTurn := steadyAt(loop.Var, lane), steadyAt(loop.Var, arith.Plus(lane, 1)),
		steadyAt(arith.Plus(loop.Var, 1), lane)
	var found []stream
	note := func(buffer *ir.Buffer, offset *ir.Expr) {
		if buffer.Memory != ir.External || !codegen.IsPure(offset) || lanes*int64(buffer.Type.Bytes()) < fewestStreamStep ||
			!arith.Sub(nextLane(offset), here(offset)).Is(1) || !arith.Sub(nextTurn(offset), here(offset)).Is(lanes) {
			return
		}
		first := arith.Substitute(offset, lane, ir.Int(0))
		if !slices.ContainsFunc(found, func(s stream) bool {
			return s.buffer == buffer && arith.Sub(s.offset, first).Op == ir.OpConst
		}) {
			found = append(found, stream{buffer, first})
		}
	}
	for _, s := range stores {
		note(s.Buffer, s.Index[0])
		for _, load := range ir.Loads(s.Value) {
			note(load.Buffer(), load.Args[0])
		}
	}
	if len(found) > mostStreams {
		return nil
	}
	return found
}
