package failure

import "fmt"

// The failures of exec --local. Each ends the stage, so that no step sees a part of the tree.

// NoAttach explains a working tree that has no way into its pod. The namespace is "" if each stage has its own.
func NoAttach(namespace string) *Failure {
	where := "in the namespace " + namespace
	if namespace == "" {
		where = "in all namespaces"
	}
	return New(Refused, "--local needs the permission to get and create pods/attach "+where+": ask the cluster's administrator for it.", "")
}

// TreeCut explains a stream that ended before the working tree was in the workspace.
func TreeCut(err error) *Failure {
	return New(Cluster, sentence("the working tree did not reach the workspace whole: %v", err), "Run the command again.")
}

// TreeNotUnpacked explains a clone step that failed while it took a working tree in.
func TreeNotUnpacked(image string, code int) *Failure {
	return New(Cluster, fmt.Sprintf("the working tree did not reach the workspace whole: unpacking it failed with exit code %d.", code),
		fmt.Sprintf("If the upload broke off, run the command again. Otherwise the step's log has the cause; its image %s needs sh, tar, gzip, find and git.", image))
}
