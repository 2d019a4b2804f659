package lower

import (
	"context"
	"fmt"
	"slices"

	"halgo/internal/arith"
	"halgo/internal/def"
	"halgo/internal/unwind"
)

// UnboundedError says that no box holds all the places where a Func or a buffer may be accessed.
type UnboundedError struct {
	subject string
	dim     int
}

func (e *UnboundedError) Error() string {
	return fmt.Sprintf("%s may be accessed in an unbounded way in dimension %d, since an index depends on data "+
		"that could be anything. Limit that index with clamp().", e.subject, e.dim)
}

// Unbounded lists the Funcs of an unscheduled graph that cannot be stored, since bounds inference finds no box
// for them. They are given by their places in the graph's Funcs.
func Unbounded(ctx context.Context, graph *def.Graph, config Config) (places []int, err error) {
	if graph, err = graph.Clone(); err != nil {
		return nil, err
	}
	for _, f := range graph.Funcs {
		f.ComputeAt = def.LoopLevel{Kind: def.Root}
	}
	defer unwind.Catch(&err)
	root := &site{lowering: newLowering(ctx, graph, config)}
	isUnbounded := func(i arith.Interval) bool { return !i.Bounded() }
	for place, f := range slices.Backward(root.functions) {
		switch needed := root.regionsOf(f, asScheduled); {
		case needed == nil:
		case slices.ContainsFunc(needed.stages[0], isUnbounded):
			places = append(places, place)
		default:
			root.nameRegion(f)
		}
	}
	return places, nil
}
