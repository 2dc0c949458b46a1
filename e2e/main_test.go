//go:build e2e

package e2e

import (
	"os"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
