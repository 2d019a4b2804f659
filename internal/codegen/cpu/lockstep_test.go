package cpu_test

import (
	"testing"

	"halgo/internal/arith"
	"halgo/internal/codegen/cpu"
	"halgo/internal/codegen/kerneltest"
	"halgo/internal/ir"
)

func TestCallsInLockstepSeeEarlierStores(t *testing.T) {
	kerneltest.OnEveryMachine(t, 1, func(s *kerneltest.Suite) {
		if s.CUDA {
			return
		}
		const copies = 6
		c, lanes := s.NewCase("lockstep"), cpu.VectorBytes(s.Features)/ir.Float32.Bytes()
		buffers := kerneltest.Sequence(3, func(int) *ir.Buffer { return c.WholeNumbers(ir.Float32, copies*lanes, 3) })
		// The first two copies read an input, and later ones what the copy before has stored.
		c.ULPs, c.Kernel.Body = 16, ir.Block(kerneltest.Sequence(copies, func(i int) ir.Stmt {
			return c.Loop(ir.Vectorized, lanes, func(lane *ir.Expr) ir.Stmt {
				from := buffers[0]
				if i >= 2 {
					from = buffers[1+(i-1)%2]
				}
				value := c.Load(from, arith.Plus(lane, int64(max(i-1, 0)*lanes)))
				return c.Store(buffers[1+i%2], arith.Plus(lane, int64(i*lanes)), ir.Math("exp", ir.Negate(value)))
			})
		}))
	})
}
