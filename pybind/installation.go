// The checks behind `python -m halgo`.

package pybind

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"halgo/internal/plan"
	"halgo/internal/toolchain"
	"halgo/pkg/cuda"
	"halgo/pkg/runtime"
)

// CheckCompiler builds and loads a function with the C compiler, whose command line it gives.
func CheckCompiler() (command string, err error) {
	defer recoverTo(&err)
	compiler, err := runtime.CurrentSettings().CCompiler()
	if err != nil {
		return "", err
	}
	_, err = compiler.Build(context.Background(), plan.Source{Text: "int probe(void) { return 0; }"}, toolchain.Cache{})
	return strings.Join(compiler.Command, " "), err
}

// CheckDriver gives the newest CUDA that the driver supports.
func CheckDriver() (description string, err error) {
	defer recoverTo(&err)
	version, err := cuda.DriverVersion()
	return fmt.Sprintf("CUDA %d.%d", version/1000, version%1000/10), err
}

// CheckNVRTC describes the NVRTC of each GPU or, where there is none, the one that a recent GPU would use.
func CheckNVRTC() (description string, err error) {
	defer recoverTo(&err)
	devices, _ := cuda.Devices() // CheckDriver reports the error
	if len(devices) == 0 {
		devices = make([]cuda.DeviceInfo, 1)
		devices[0].Architecture = 90
	}
	var found []string
	for _, device := range devices {
		info, err := cuda.NVRTC(device.Architecture)
		if err != nil {
			return "", err
		}
		found = append(found, fmt.Sprintf("%d.%d, %s", info.Major, info.Minor, info.Path))
	}
	slices.Sort(found)
	return strings.Join(slices.Compact(found), "; "), nil
}

// CheckCache describes the disk cache.
func CheckCache() (description string, err error) {
	defer recoverTo(&err)
	cache := runtime.CurrentSettings().Cache()
	count, bytes, err := cache.Usage()
	if err != nil {
		return "", fmt.Errorf("%w; every process will compile anew until HALGO_CACHE_DIR names a writable folder of your own",
			err)
	}
	return fmt.Sprintf("%s, %d entries, %.1f of %d MiB", cache.Dir, count, float64(bytes)/(1<<20), cache.MaxBytes>>20), nil
}

// ClearCache empties the disk cache.
func ClearCache() (err error) {
	defer recoverTo(&err)
	return runtime.CurrentSettings().Cache().Clear()
}
