package codegen

import "halgo/internal/ir"

// The updates of a forest of disjoint sets, which any number of threads may make at once.
//
// A link only ever grows, and leads to a lesser node of the same set. So every walk ends, and stays among the nodes
// that were joined. Each walk halves its path, which keeps the work for an edge logarithmic on average.

// A root is its own parent, so one branch serves it and its children.
const findRoot = `i64 find_root(i32 *links, i64 node) {
  for (;;) {
    u32 up = *(volatile u32 *)&links[node];
    const u32 further = *(volatile u32 *)&links[node - up], both = up + further;
    if (!further) return node - up;
    swap_u32((u32 *)&links[node], &up, both);
    node -= both;
  }
}`

const joinTrees = `void join_trees(i32 *links, i64 a, i64 b) {
  for (;;) {
    a = find_root(links, a);
    b = find_root(links, b);
    if (a == b) return;
    u32 none = 0;
    if (swap_u32((u32 *)&links[a > b ? a : b], &none, (u32)(a > b ? a - b : b - a))) return;
  }
}`

// No other thread can undo this store: find_root swaps only a link that it has seen to be shorter.
const pointAtRoot = `void point_at_root(i32 *links, i64 node) {
  if (*(volatile i32 *)&links[node - *(volatile i32 *)&links[node]])
    *(volatile i32 *)&links[node] = (i32)(node - find_root(links, node));
}`

// LinkStore prints a store that has a Linking.
func (f *Function) LinkStore(s *ir.Store, atomics Atomics) {
	defer f.Changed(s.Buffer)
	f.needSwap(ir.UInt32, atomics)
	f.NeedFunction(findRoot)
	links, node := f.Lookup(s.Buffer), f.Scalar(f.Offset(s.Buffer, s.Index))
	if s.Linking == ir.Flattens {
		f.NeedFunction(pointAtRoot)
		f.Line("point_at_root(%s, %s);", links, node)
		return
	}
	if s.Value.Buffer() != s.Buffer {
		panic(Refuse("a join does not name its other node"))
	}
	f.NeedFunction(joinTrees)
	f.Line("join_trees(%s, %s, %s);", links, node, f.Scalar(f.Offset(s.Buffer, s.Value.Args)))
}
