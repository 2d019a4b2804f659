package interp

import "halgo/internal/ir"

// link runs one iteration of an update of a forest, at a node. A join has the other end of its edge too.
func (f *function) link(index int, linking ir.Linking, node, other int64) {
	root := f.rootOf(index, node)
	if linking == ir.Flattens {
		f.setParent(index, node, root)
	} else if otherRoot := f.rootOf(index, other); root != otherRoot {
		f.setParent(index, max(root, otherRoot), min(root, otherRoot))
	}
}

// rootOf also points the nodes on the way at the root, so that long chains are walked once.
func (f *function) rootOf(index int, node int64) int64 {
	var path []int64
	for {
		distance := f.read(index, []ir.Value{ir.IntValue(ir.Int32, node)})[0].Int()
		if distance == 0 {
			break
		}
		path, node = append(path, node), node-distance
	}
	for _, descendant := range path {
		f.setParent(index, descendant, node)
	}
	return node
}

func (f *function) setParent(index int, node, parent int64) {
	at := pointOf([]ir.Value{ir.IntValue(ir.Int32, node)})
	f.stages[index].stored[at] = []ir.Value{ir.IntValue(ir.Int32, node-parent)}
}
