package toolchain

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// HostCPUFlags lists this processor's features, by the kernel's names.
var HostCPUFlags = sync.OnceValue(func() []string {
	file, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return nil
	}
	defer file.Close()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		name, flags, _ := strings.Cut(lines.Text(), ":")
		if name = strings.TrimSpace(name); name == "flags" || name == "Features" {
			return strings.Fields(flags)
		}
	}
	return nil
})

// InParallel builds each item, as many at once as there are cores, and stops at the first error.
func InParallel[In, Out any](ctx context.Context, items []In, build func(context.Context, In) (Out, error)) ([]Out, error) {
	results := make([]Out, len(items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.NumCPU())
	for i, item := range items {
		group.Go(func() (err error) {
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
