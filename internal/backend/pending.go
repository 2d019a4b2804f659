package backend

import (
	"slices"
	"sync"
)

// maxPendingStreams bounds the marks of one PendingWork. Past it, a new stream waits for the oldest.
const maxPendingStreams = 32

// PendingWork is the queued work that uses some memory, as a mark for each stream. A handle cannot
// stand for its stream's work: the stream may be gone, or be another thread's per-thread one.
type PendingWork struct {
	mutex sync.Mutex
	marks []pendingMark // oldest first
}

type pendingMark struct {
	Mark
	queue  Queue
	writes bool
}

// Await makes the session's stream wait for the writes and, before a write, for the reads too.
func (p *PendingWork) Await(session Session, write bool) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, m := range p.marks {
		if write || m.writes {
			if err := session.Await(m.Mark); err != nil {
				return err
			}
		}
	}
	return nil
}

// Add marks what the session has queued. The new mark comes after those that it replaces.
func (p *PendingWork) Add(session Session, write bool) error {
	if capturing, err := session.Capturing(); capturing || err != nil {
		return err // whoever replays the graph orders that
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	next := pendingMark{queue: session.Queue(), writes: write}
	replaced := slices.IndexFunc(p.marks, func(m pendingMark) bool { return m.queue == next.queue })
	if replaced < 0 && len(p.marks) == maxPendingStreams {
		replaced = 0
	}
	if replaced >= 0 {
		if err := session.Await(p.marks[replaced].Mark); err != nil {
			return err
		}
		next.writes = next.writes || p.marks[replaced].writes
	}
	var err error
	if next.Mark, err = session.Mark(); err != nil {
		return err
	}
	if write { // which has waited for them all
		p.release(0, len(p.marks))
	} else if replaced >= 0 {
		p.release(replaced, replaced+1)
	}
	p.marks = append(p.marks, next)
	return nil
}

// Forget releases every mark.
func (p *PendingWork) Forget() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.release(0, len(p.marks))
}

func (p *PendingWork) release(from, to int) {
	for _, m := range p.marks[from:to] {
		m.Release()
	}
	p.marks = slices.Delete(p.marks, from, to)
}
