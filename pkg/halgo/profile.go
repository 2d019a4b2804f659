package halgo

import (
	"context"
	goruntime "runtime"

	"halgo/pkg/runtime"
)

// Profile is the measurements of a call, and a description of the program that it ran.
type Profile struct {
	runtime.Profile
	Program Explanation
}

// Profile measures each stage of a call, whose arguments it leaves as they are.
func (c *Callable) Profile(options runtime.Options, args ...any) (Profile, error) {
	defer goruntime.KeepAlive(args)
	request, err := c.request(options, args)
	if err != nil {
		return Profile{}, err
	}
	return c.ProfileFor(request)
}

// ProfileFor is Profile, for those who fill in the arguments themselves.
func (c *Callable) ProfileFor(request *runtime.Request) (profile Profile, err error) {
	err = c.executable.Rehearse(request, func(r *runtime.Rehearsal) error {
		_, variant, err := r.Variant(c.executable)
		if err == nil {
			profile.Profile, err = r.Profile(c.executable)
		}
		if err == nil {
			profile.Program = c.compiler.Explain(context.Background(), variant)
		}
		return err
	})
	return profile, err
}
