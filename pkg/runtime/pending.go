package runtime

import (
	"slices"
	"sync"
)

// maxPendingStreams bounds the marks of one pendingWork. Past it, a new stream waits for the oldest.
const maxPendingStreams = 32

// pendingWork is the queued work that uses some memory, as a mark for each stream. A handle cannot
// stand for its stream's work: the stream may be gone, or be another thread's per-thread one.
type pendingWork struct {
	mutex sync.Mutex
	marks []pendingMark // oldest first
}

type pendingMark struct {
	Mark
	queue  Queue
	writes bool
}

// onRawMemory holds the calls on borrowed device memory that names no stream. Ordering those calls
// is left to the caller, but reading such a Buffer from the host waits for them.
var onRawMemory pendingWork

// use is a call's access to the memory behind a pendingWork.
type use struct {
	work  *pendingWork
	write bool
}

// note has the call's work added to a pendingWork when the call ends.
func (d *deviceState) note(work *pendingWork, write bool) {
	if u := (use{work, write}); !slices.Contains(d.uses, u) {
		d.uses = append(d.uses, u)
	}
}

// await makes the session's stream wait for the writes and, before a write, for the reads too.
func (p *pendingWork) await(session Session, write bool) error {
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

// add marks what the session has queued. The new mark comes after those that it replaces.
func (p *pendingWork) add(session Session, write bool) error {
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

func (p *pendingWork) forget() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.release(0, len(p.marks))
}

func (p *pendingWork) release(from, to int) {
	for _, m := range p.marks[from:to] {
		m.Release()
	}
	p.marks = slices.Delete(p.marks, from, to)
}
