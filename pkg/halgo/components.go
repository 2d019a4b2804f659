package halgo

import "halgo/internal/def"

// ConnectedComponents gives a Func of one dimension that names the component of each node of a graph, by its least
// node. The nodes are 0 to count-1, and count may mention only parameters. There is an edge between a and b at each
// point of the RDom that they mention. An edge with an end that is no node is ignored.
//
// The result is the same under any schedule, and all the edges may be taken in parallel.
func ConnectedComponents(count, a, b any) Func {
	nodes, err := convertAll([]any{count, a, b}, nodeOf)
	if err != nil {
		return failedFunc(err)
	}
	definitions.Lock()
	defer definitions.Unlock()
	return funcOr(def.Components(nodes[0], nodes[1], nodes[2]))
}
