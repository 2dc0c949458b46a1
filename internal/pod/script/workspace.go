package script

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// MaxLateCount is how long a launcher goes on counting the workspace after a closing line that says so.
const MaxLateCount = 30 * time.Second

// LateCount reads the result of such a count from the container's termination message. It gives -1 if there is none.
func LateCount(message string) int64 {
	_, f := parseLine(string(kindUsed) + " " + message)
	return f.size("workspace_kib", quantity.KiB, maxWorkspace)
}
