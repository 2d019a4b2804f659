package runtime

import "fmt"

// handlerError marks an error on its way from a handler to the caller, who gets it unwrapped.
type handlerError struct{ error }

func (e handlerError) Unwrap() error { return e.error }

func unwrapHandlerError(err error) error {
	if own, ok := err.(handlerError); ok {
		return own.error
	}
	return err
}

// guard calls a handler, and turns its panic into an error.
func guard(name string, handler func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the %s handler panicked: %v", name, cause)
		}
	}()
	switch err := handler().(type) {
	case nil, handlerError:
		return err
	default:
		return handlerError{err}
	}
}

// guardAddress is guard for a handler that returns an address.
func guardAddress(name string, handler func() (uintptr, error)) (address uintptr, err error) {
	err = guard(name, func() (err error) {
		address, err = handler()
		return err
	})
	return address, err
}
