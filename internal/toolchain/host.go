package toolchain

import (
	"bufio"
	"os"
	"strings"
	"sync"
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
