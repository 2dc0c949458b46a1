// Package shell lets a person into a step that has failed and stays open. It
// acts with that person's own credentials, and the runner takes no part in it.
package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"strings"
	"syscall"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// ErrClosed ends a shell that the person has not left.
var ErrClosed = errors.New("the step has closed while you were in it: its time was up, its build was cancelled, or it ran out of memory")

// Enter opens a shell in the step, and returns when it has ended. Leaving it finishes the step.
func Enter(ctx context.Context, client *kube.Client, step plan.Shell, terminal *Terminal) error {
	// Until the step is known to be open, Ctrl-C has to reach this program.
	if err := ask(ctx, client, step, script.CheckShell()); err != nil {
		return err
	}
	// Go's own answer to this signal would leave the terminal raw.
	ctx, stopListening := signal.NotifyContext(ctx, syscall.SIGQUIT)
	defer stopListening()
	err := terminal.lend(ctx, func(streams remotecommand.StreamOptions) error {
		return client.Exec(ctx, step.Namespace, step.Pod, step.Container, script.EnterShell(), streams)
	})
	switch _, exited := errors.AsType[exec.CodeExitError](err); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case exited:
		return ErrClosed
	}
	return fmt.Errorf("the connection to the shell was lost: %s. While the step is open, enter it again with: %s", kube.WithoutURL(err), step.Command())
}

// Close finishes an open step without entering it.
func Close(ctx context.Context, client *kube.Client, step plan.Shell) error {
	return ask(ctx, client, step, script.CloseShell())
}

// NoPermission explains a refusal of pods/exec. The namespace is "" if each stage has its own.
func NoPermission(namespace string) error {
	where := "in the namespace " + namespace
	if namespace == "" {
		where = "in all namespaces"
	}
	return fmt.Errorf("a shell needs the permission to get and create pods/exec %s: ask the cluster's administrator for it", where)
}

func ask(ctx context.Context, client *kube.Client, step plan.Shell, command []string) error {
	limited, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	err := client.Exec(limited, step.Namespace, step.Pod, step.Container, command, remotecommand.StreamOptions{Stdout: io.Discard})
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case limited.Err() != nil: // the placeholder's /bin/sh only waits
		return fmt.Errorf("step %s of pod %s has not answered within %s: its turn has not come yet, or the cluster at %s is out of reach", step.Container, step.Pod, kube.RequestTimeout, client.Config.Host)
	}
	return explain(err, step, client.Config.Host)
}

func explain(err error, step plan.Shell, cluster string) error {
	const again = "Restart the build with Drone's Debug button, and use the command in the log of the step that fails"
	exit, exited := errors.AsType[exec.CodeExitError](err)
	_, refused := errors.AsType[*apierrors.StatusError](err)
	words := strings.TrimPrefix(kube.WithoutURL(err), "unable to upgrade connection: ")
	switch {
	case exited && exit.Code == script.ExitNotOpen:
		return fmt.Errorf("step %s of pod %s is not open: it opens once it has failed, and its log then says so", step.Container, step.Pod)
	case exited:
		return fmt.Errorf("step %s of pod %s cannot stay open: that needs a step with commands, in a debug build. %s", step.Container, step.Pod, again)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w. Kubernetes says: %s", NoPermission(step.Namespace), words)
	case apierrors.IsNotFound(err):
		return fmt.Errorf("the cluster at %s has no pod %s in the namespace %s: its stage has ended, or it runs on another cluster than your kubeconfig's", cluster, step.Pod, step.Namespace)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the cluster at %s does not accept the credentials of your kubeconfig: log in to it again", cluster)
	case refused, strings.HasPrefix(words, "Internal error occurred"): // over a WebSocket, the node's refusal comes as text
		return fmt.Errorf("cannot enter step %s of pod %s, which may have closed. Kubernetes says: %s", step.Container, step.Pod, words)
	}
	return fmt.Errorf("cannot reach the cluster at %s: %s. Check that your kubeconfig names the one that runs the builds", cluster, words)
}
