// Carries the language's objects into a forked child.

package pybind

import (
	"encoding/json"

	"halgo/internal/native"
	"halgo/pkg/halgo"
)

// idsPerGeneration keeps a child's IDs clear of any that its parent gave out after the save.
const idsPerGeneration = 1 << 40

// savedObjects is the language's part of the handle table. Compiled code and device memory are left out.
type savedObjects struct {
	IDs   []int64
	Holds []int
	Data  []byte
}

// BeginFork keeps Go's threads out of the dynamic loader, which the child needs, until EndFork. The
// collector may unload a kernel at any time.
//
//halgo:keepgil
func BeginFork() error {
	native.PauseLoading()
	return nil
}

// EndFork undoes BeginFork, in the parent.
//
//halgo:keepgil
func EndFork() error {
	native.ResumeLoading()
	return nil
}

// SaveObjects serializes every object of the language that Python holds, for a forked child.
//
//halgo:keepgil
func SaveObjects() (text string, err error) {
	defer recoverTo(&err)
	var saved savedObjects
	var objects []any
	handles.RLock()
	for id, e := range handles.entries {
		if letter, _ := handleKind(e.object); letter != 0 {
			saved.IDs, saved.Holds = append(saved.IDs, id), append(saved.Holds, e.holds)
			objects = append(objects, e.object)
		}
	}
	handles.RUnlock()
	if saved.Data, err = halgo.Marshal(objects...); err != nil {
		return "", err
	}
	data, err := json.Marshal(saved)
	return string(data), err
}

// RestoreObjects gives a fresh copy of the library the objects of SaveObjects, under their old IDs.
//
//halgo:keepgil
func RestoreObjects(text string, generation int) (err error) {
	defer recoverTo(&err)
	handles.Lock()
	defer handles.Unlock()
	handles.last = max(handles.last, int64(generation)*idsPerGeneration)
	var saved savedObjects
	if err := json.Unmarshal([]byte(text), &saved); err != nil {
		return err
	}
	objects, err := halgo.Unmarshal(saved.Data)
	for i, object := range objects {
		_, hasIdentity := handleKind(object)
		store(saved.IDs[i], entry{object: object, holds: saved.Holds[i], shared: hasIdentity})
	}
	return err
}
