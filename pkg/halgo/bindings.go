package halgo

// These let halgo's own bindings take handles to its internal packages and back. Other programs have no use for them.

// Unwrap gives the internal object behind an Expr, Func, Param or ImageParam.
func Unwrap(handle any) (any, error) { return liveObject(handle) }

// Wrap is the inverse of Unwrap.
func Wrap(object any) any { return handleOf(object) }

// WithDefinitions runs work, which must use no handle, while no other goroutine reads or changes a definition.
func WithDefinitions(work func()) {
	definitions.Lock()
	defer definitions.Unlock()
	work()
}
