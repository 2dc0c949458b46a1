package kubetest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/streaming/pkg/httpstream"
)

const metricsGroup = "metrics.k8s.io"

var (
	route = regexp.MustCompile(`^/(?:api|apis/[^/]+)/v1(?:beta1)?(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(/[^/]+)?$`)
	verbs = map[string]string{http.MethodGet: "get", http.MethodPost: "create", http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete"}
)

// RoundTrip answers in JSON.
func (l *Link) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body) // it is in memory
		_ = r.Body.Close()
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	code := http.StatusOK
	answer, err := l.serve(r, body)
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status := refusal.Status()
		status.APIVersion, status.Kind = "v1", "Status"
		code, answer = int(status.Code), encoded(status)
	} else if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: answer, Request: r}, nil
}

func encoded[T any](value T) io.ReadCloser {
	data, _ := json.Marshal(value) // API types always encode
	return io.NopCloser(bytes.NewReader(data))
}

func (l *Link) serve(r *http.Request, body []byte) (io.ReadCloser, error) {
	parts, query := route.FindStringSubmatch(r.URL.Path), r.URL.Query()
	if parts == nil {
		return nil, apierrors.NewBadRequest("no route for " + r.URL.Path)
	}
	at := address{parts[2], parts[1], parts[3]}
	request := Request{verbs[r.Method], at.resource + parts[4], at.namespace}
	if strings.HasPrefix(r.URL.Path, "/apis/"+metricsGroup+"/") {
		request.Resource += "." + metricsGroup
	}
	switch {
	case request.Resource == "pods/attach" && request.Verb == "get":
		if l.StallsAttach.Load() {
			<-r.Context().Done()
		}
		return nil, &httpstream.UpgradeFailureError{Cause: Forbidden(request)} // as the WebSocket transport gives it
	case query.Has("watch"):
		request.Verb = "watch"
	case request.Verb == "get" && at.name == "":
		request.Verb = "list"
	}
	if err := l.check(request); err != nil {
		return nil, err
	}
	selector, err := labels.Parse(query.Get("labelSelector"))
	if name, named := strings.CutPrefix(query.Get("fieldSelector"), "metadata.name="); named {
		at.name = name
	}
	switch {
	case err != nil:
		return nil, apierrors.NewBadRequest(err.Error())
	case strings.HasSuffix(request.Resource, metricsGroup):
		list, err := l.cluster.metrics(at.namespace, selector)
		return encoded(list), err
	case request.Verb == "watch":
		return l.watch(r.Context(), at, selector, query), nil
	case request.Resource == "pods/log":
		return l.log(r.Context(), at, query)
	case request.Verb == "patch" && (request.Resource != "pods/resize" || r.Header.Get("Content-Type") != string(types.StrategicMergePatchType)),
		request.Verb == "delete" && at.name == "":
		return nil, apierrors.NewMethodNotSupported(at.group(), request.Verb)
	}
	c := call{verb: request.Verb, at: at, selector: selector, query: query, body: body}
	if err := c.decode(); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if review, ok := c.sent.(*authorizationv1.SelfSubjectAccessReview); ok {
		review.Status.Allowed = !apierrors.IsForbidden(l.check(requestOf(review.Spec.ResourceAttributes)))
		return encoded(review), nil
	}
	return l.cluster.do(c)
}

func requestOf(asked *authorizationv1.ResourceAttributes) Request {
	resource := path.Join(asked.Resource, asked.Subresource)
	if asked.Group == metricsGroup {
		resource += "." + metricsGroup
	}
	return Request{asked.Verb, resource, asked.Namespace}
}

// call is a request that reads or changes the store.
type call struct {
	verb     string
	at       address
	selector labels.Selector
	query    url.Values
	body     []byte
	// The body of a creation or an update is sent, and that of a deletion its options.
	sent    object
	options metav1.DeleteOptions
}

func (c *call) decode() error {
	decoder := scheme.Codecs.UniversalDeserializer()
	if c.verb == "delete" && len(c.body) > 0 {
		return runtime.DecodeInto(decoder, c.body, &c.options)
	} else if c.verb != "create" && c.verb != "update" {
		return nil
	}
	decoded, kind, err := decoder.Decode(c.body, nil, nil)
	if err == nil {
		decoded.GetObjectKind().SetGroupVersionKind(*kind)
		c.sent = decoded.(object)
		c.sent.SetNamespace(c.at.namespace)
	}
	return err
}

func (c *Cluster) do(r call) (answer io.ReadCloser, err error) {
	c.changeOf(r.at.resource, func() {
		found := c.objects[r.at]
		switch {
		case r.verb == "list":
			answer = encoded(c.page(r.at, r.selector, r.query))
			return
		case r.verb == "create":
			found, err = c.create(r.at, r.sent, r.query.Has("dryRun"))
		case r.verb == "patch":
			found, err = c.resize(r.at, r.body)
		case found == nil:
			err = apierrors.NewNotFound(r.at.group(), r.at.name)
		case r.verb == "update":
			found, err = c.update(r.at, r.sent)
		case r.verb == "delete":
			err = c.delete(r.at, r.options)
		}
		answer = encoded(found)
	})
	return answer, err
}

func (l *Link) watch(ctx context.Context, at address, selector labels.Selector, query url.Values) io.ReadCloser {
	seen, _ := strconv.Atoi(query.Get("resourceVersion")) // with none, it begins at the first change
	return l.stream(ctx, func(out io.Writer) bool {
		for ; seen < len(l.cluster.history); seen++ {
			if next, visible := l.cluster.history[seen].seenBy(at, selector); visible {
				_ = json.NewEncoder(out).Encode(next) // into memory
			}
		}
		return true
	})
}

// stream calls next under the cluster's lock after each change, for as long as it says that more may come.
func (l *Link) stream(ctx context.Context, next func(io.Writer) (more bool)) io.ReadCloser {
	ctx, cut := context.WithCancel(ctx)
	l.mu.Lock()
	l.cuts = append(l.cuts, cut)
	l.mu.Unlock()
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(io.ErrUnexpectedEOF) })
	go func() {
		defer cut()
		for ctx.Err() == nil {
			var news bytes.Buffer
			l.cluster.mu.Lock()
			more, changed := next(&news), l.cluster.changed
			l.cluster.mu.Unlock()
			if _, err := news.WriteTo(writer); err != nil || !more {
				_ = writer.Close()
				return
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}()
	return reader
}
