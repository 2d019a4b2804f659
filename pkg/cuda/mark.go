package cuda

import (
	"errors"
	"sync"

	"halgo/internal/backend"
	"halgo/internal/native"
	"halgo/pkg/runtime"
)

// eventPool has the events that halgo made in one context. They keep no time, and are used again
// and again until the context is released.
type eventPool struct {
	mutex      sync.Mutex
	all, spare []*Mark
	destroyed  bool
}

// takeMark needs the context to be current.
func (c caller) takeMark(context *contextState) (mark *Mark, err error) {
	p := &context.events
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if last := len(p.spare) - 1; last >= 0 {
		mark, p.spare = p.spare[last], p.spare[:last]
		return mark, nil
	}
	event, err := c.query(cuEventCreate, native.Out, eventDisableTiming)
	if err != nil {
		return nil, err
	}
	mark = &Mark{event, context}
	p.all = append(p.all, mark)
	return mark, nil
}

func (p *eventPool) destroy(c caller) (err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, mark := range p.all {
		err = errors.Join(err, c.call(cuEventDestroy, mark.event))
	}
	p.all, p.spare, p.destroyed = nil, nil, true
	return err
}

// Mark is a point in a stream's work.
type Mark struct {
	event   uintptr
	context *contextState
}

// record marks the end of what is queued on a stream of the current context.
func (c caller) record(context *contextState, stream uintptr) (*Mark, error) {
	mark, err := c.takeMark(context)
	if err != nil {
		return nil, err
	}
	if err := c.call(cuEventRecord, mark.event, stream); err != nil {
		mark.Release()
		return nil, err
	}
	return mark, nil
}

// Release is the last use of the Mark.
func (m *Mark) Release() {
	events := &m.context.events
	events.mutex.Lock()
	defer events.mutex.Unlock()
	if !events.destroyed {
		events.spare = append(events.spare, m)
	}
}

func (s *session) Mark() (backend.Mark, error) {
	if capturing, err := s.Capturing(); capturing || err != nil {
		return nil, err
	}
	mark, err := s.record(s.context, s.stream)
	if err != nil {
		return nil, err
	}
	return mark, nil
}

func (s *session) Await(awaited backend.Mark) error {
	mark := awaited.(*Mark)
	capturing, err := s.Capturing()
	if err != nil {
		return err
	}
	return mark.unlessDone(s.caller, func() (err error) {
		if capturing { // a graph cannot depend on work outside it, so that has to end first
			_, err = s.callRelaxed(cuEventSynchronize, mark.event)
			return err
		}
		return s.call(cuStreamWaitEvent, s.stream, mark.event, 0)
	})
}

// unlessDone runs work on the Mark's event, unless its context has been released or destroyed,
// which ends all its work.
func (m *Mark) unlessDone(c caller, work func() error) error {
	defer m.context.sessions.Add(-1)
	if m.context.sessions.Add(1) < 0 || m.context.retired.Load() {
		return nil
	}
	if exists, err := c.exists(m.context.handle, m.context.id); !exists {
		return err
	}
	return work()
}

// NewMark marks the end of what is queued on the stream that options choose. It is nil for a
// stream that is being captured, whose work does not run yet.
func NewMark(options runtime.Options) (mark *Mark, err error) {
	err = withSession(options, func(s *session) error {
		made, err := s.Mark()
		mark, _ = made.(*Mark)
		return err
	})
	return mark, err
}

// Finish reports whether the marked work is done, after waiting for it if asked to. Once it has
// said so, the Mark is released.
func (m *Mark) Finish(wait bool) (done bool, err error) {
	c, ask := caller{driver: loadedDriver.Load()}, cuEventQuery
	if wait {
		ask = cuEventSynchronize
	}
	err = m.unlessDone(c, func() error {
		return c.revisit(m.context.handle, func() error { return c.call(ask, m.event) })
	})
	if failure, ok := errors.AsType[*Error](err); ok && failure.Code == errorNotReady {
		return false, nil
	} else if err == nil {
		m.Release()
	}
	return err == nil, err
}
