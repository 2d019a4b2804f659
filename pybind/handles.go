// Package pybind is the flat facade that gopy binds into Python's extension library.
//
// Exported functions take and return only scalars, strings, bytes and integer IDs, and the package exports nothing
// else. Each ends its results with an error, which Python raises as HalideError, and defers recoverTo. A call releases
// the GIL unless the function's comment carries the halgo:keepgil directive, which suits short calls that never wait.
package pybind

import (
	"fmt"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
)

// handles maps IDs to the objects that Python holds. IDs are never reused, and 0 is never one.
var handles = struct {
	sync.RWMutex
	objects map[int64]any
	last    int64
}{objects: map[int64]any{}}

// newHandle keeps object alive until Python releases the returned ID.
func newHandle(object any) int64 {
	handles.Lock()
	defer handles.Unlock()
	handles.last++
	handles.objects[handles.last] = object
	return handles.last
}

// lookup returns the object behind id, which must be a T.
func lookup[T any](id int64) (T, error) {
	handles.RLock()
	object, live := handles.objects[id]
	handles.RUnlock()
	typed, ok := object.(T)
	switch {
	case !live:
		return typed, fmt.Errorf("object %d does not exist in this process: it was released, or did not survive a fork", id)
	case !ok:
		return typed, fmt.Errorf("object %d is a %T where a %T is needed", id, object, typed)
	}
	return typed, nil
}

// recoverTo turns a panic into an error, since one that reached C would abort the process.
func recoverTo(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("internal error in halgo (please report it): %v\n%s", cause, debug.Stack())
	}
}

// Release forgets an ID. An unknown one is ignored.
//
//halgo:keepgil
func Release(id int64) error {
	handles.Lock()
	defer handles.Unlock()
	delete(handles.objects, id)
	return nil
}

// ReleaseAll forgets each ID of a space-separated list.
//
//halgo:keepgil
func ReleaseAll(ids string) error {
	handles.Lock()
	defer handles.Unlock()
	for field := range strings.FieldsSeq(ids) {
		id, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return err
		}
		delete(handles.objects, id)
	}
	return nil
}

// LiveHandles counts the IDs that have not been released.
//
//halgo:keepgil
func LiveHandles() (int, error) {
	handles.RLock()
	defer handles.RUnlock()
	return len(handles.objects), nil
}
