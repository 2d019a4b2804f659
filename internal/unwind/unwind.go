// Package unwind lets a deep recursion give up with an error. Each function that a package exports
// catches what is raised below it, so that callers see an ordinary result.
package unwind

// raised tells an error on its way to Catch from a panic that is a bug.
type raised struct{ error }

// If unwinds to the nearest Catch, unless err is nil.
func If(err error) {
	if err != nil {
		panic(raised{err})
	}
}

// Catch, when deferred, stores what If raised. Any other panic goes on.
func Catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case raised:
		*err = cause.error
	default:
		panic(cause)
	}
}

// Try runs work, and gives what it raised.
func Try(work func()) (err error) {
	defer Catch(&err)
	work()
	return nil
}
