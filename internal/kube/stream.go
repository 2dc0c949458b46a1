package kube

import (
	"context"
	"errors"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
)

// Attach copies input to a container's standard input.
func (c *Client) Attach(ctx context.Context, namespace, pod, container string, input io.Reader) error {
	options := &corev1.PodAttachOptions{Container: container, Stdin: true}
	return c.stream(ctx, namespace, pod, "attach", options, remotecommand.StreamOptions{Stdin: input})
}

// Exec runs a command in a container. An exit code other than 0 is an exec.CodeExitError.
func (c *Client) Exec(ctx context.Context, namespace, pod, container string, command []string, streams remotecommand.StreamOptions) error {
	options := &corev1.PodExecOptions{
		Container: container, Command: command,
		Stdin: streams.Stdin != nil, Stdout: streams.Stdout != nil, Stderr: streams.Stderr != nil, TTY: streams.Tty,
	}
	return c.stream(ctx, namespace, pod, "exec", options, streams)
}

// stream tries a WebSocket and then SPDY. A refusal is an error that apierrors knows.
func (c *Client) stream(ctx context.Context, namespace, pod, subresource string, options runtime.Object, streams remotecommand.StreamOptions) error {
	address := c.Core.RESTClient().Post().Namespace(namespace).Resource("pods").Name(pod).
		SubResource(subresource).VersionedParams(options, scheme.ParameterCodec).URL()
	last, watched := &lastAnswer{}, rest.CopyConfig(c.Config)
	watched.Wrap(func(next http.RoundTripper) http.RoundTripper { last.next = next; return last })
	webSocket, errWebSocket := remotecommand.NewWebSocketExecutor(c.Config, http.MethodGet, address.String())
	spdy, errSPDY := remotecommand.NewSPDYExecutor(watched, http.MethodPost, address)
	either, errEither := remotecommand.NewFallbackExecutor(webSocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
	if err := errors.Join(errWebSocket, errSPDY, errEither); err != nil {
		return err
	}
	err := either.StreamWithContext(ctx, streams)
	if err == nil || last.status < http.StatusBadRequest {
		return err
	}
	refusal := apierrors.NewGenericServerResponse(last.status, http.MethodPost, schema.GroupResource{}, "", "", 0, false)
	refusal.ErrStatus.Message = err.Error()
	return refusal
}

// lastAnswer keeps the status of a refused upgrade, of which SPDY's error has only the text.
type lastAnswer struct {
	next   http.RoundTripper
	status int
}

func (a *lastAnswer) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := a.next.RoundTrip(request)
	if err == nil {
		a.status = response.StatusCode
	}
	return response, err
}
