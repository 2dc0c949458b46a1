// Command drone-runner-kube runs Drone pipelines as Kubernetes pods.
package main

import (
	"os"

	"github.com/dronerunnerkube/drone-runner-kube/command"
)

func main() {
	os.Exit(command.Main())
}
