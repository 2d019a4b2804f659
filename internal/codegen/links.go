package codegen

import "halgo/internal/ir"

// The updates of a forest of disjoint sets, which any number of threads may make at once.
//
// A link leads to a lesser node of the same set, and only a swap turns a root into a child. So every walk ends, and
// stays among the nodes that were joined. Each walk halves its path, which keeps the work for an edge logarithmic on
// average. A stale link is as good as a fresh one, since a swap finds out when a root no longer is one.

// A root is its own parent, so one branch serves it and its children. A plain store may undo another thread's longer
// link, which only matters to one that must stay pointing at its root.
const findRoot = `i64 find_root(i32 *links, i64 node, int keeps_longer) {
  for (;;) {
    u32 up = read_link(&links[node]);
    const u32 further = read_link(&links[node - up]), both = up + further;
    if (!further) return node - up;
    if (keeps_longer) swap_u32((u32 *)&links[node], &up, both);
    else *(volatile u32 *)&links[node] = both;
    node -= both;
  }
}`

const joinTrees = `void join_trees(i32 *links, i64 a, i64 b) {
  for (;;) {
    a = find_root(links, a, 0);
    b = find_root(links, b, 0);
    if (a == b) return;
    const i64 greater = a > b ? a : b, lesser = a > b ? b : a;
    u32 up = 0;
    if (swap_u32((u32 *)&links[greater], &up, (u32)(greater - lesser))) return;
    a = greater - up;
    b = lesser;
  }
}`

// The walk starts at the parent, which mostly points at its root by then, so that nothing need be swapped.
const pointAtRoot = `void point_at_root(i32 *links, i64 node) {
  const i64 parent = node - read_link(&links[node]);
  if (read_link(&links[parent])) *(volatile i32 *)&links[node] = (i32)(node - find_root(links, parent, 1));
}`

// LinkStore prints a store that has a Linking.
func (f *Function) LinkStore(s *ir.Store, atomics Atomics) {
	defer f.Changed(s.Buffer)
	f.needSwap(ir.UInt32, atomics)
	f.NeedFunction("i32 read_link(i32 *p) { return %s; }", atomics.StaleLoad())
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
