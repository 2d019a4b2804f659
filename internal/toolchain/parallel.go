package toolchain

import (
	"context"
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// InParallel builds each item, as many at once as there are cores, and stops at the first error.
func InParallel[In, Out any](
	ctx context.Context, items []In, build func(context.Context, In) (Out, error),
) ([]Out, error) {
	results := make([]Out, len(items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(UsableCores())
	for i, item := range items {
		group.Go(func() (err error) {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			followAffinity()
			defer func() {
				if cause := recover(); cause != nil {
					err = fmt.Errorf("internal error in halgo's toolchain: %v", cause)
				}
			}()
			if err = ctx.Err(); err == nil {
				results[i], err = build(ctx, item)
			}
			return err
		})
	}
	return results, group.Wait()
}
