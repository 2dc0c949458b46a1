package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
)

const checkAddress = "Check DRONE_RPC_HOST and DRONE_RPC_PROTO."

func checkServer(ctx context.Context, r *report, settings *config.Config) {
	const subject = "Drone server"
	if err := settings.RequireServer(); err != nil {
		r.add(fault, subject, err.Error())
		return
	}
	address := settings.RPC.Proto + "://" + settings.RPC.Host
	if problem, cure := ping(ctx, address, settings.RPC); problem != "" {
		r.add(fault, subject, withoutPassword(address)+" "+problem+".", cure)
	} else {
		r.add(ok, subject, withoutPassword(address)+" accepts the secret")
	}
}

// ping is a plain request, as runner-go's client hides the status and follows redirects.
func ping(ctx context.Context, address string, rpc config.RPC) (problem, cure string) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address+"/rpc/v2/ping", nil)
	if err != nil {
		return describeNoAnswer(err)
	}
	request.Header.Set("X-Drone-Token", rpc.Secret)
	client := http.Client{
		Timeout:       checkTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:             http.ProxyFromEnvironment,
			TLSClientConfig:   &tls.Config{InsecureSkipVerify: rpc.SkipVerify},
			DisableKeepAlives: true,
		},
	}
	response, err := client.Do(request)
	if err != nil {
		return describeNoAnswer(err)
	}
	defer response.Body.Close()
	return describeAnswer(response)
}

func describeNoAnswer(err error) (problem, cure string) {
	if wrapped, is := errors.AsType[*url.Error](err); is {
		err = wrapped.Err
	}
	if _, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return fmt.Sprintf("has a certificate that the runner does not trust (%v)", err),
			"Use the name that it is made out to, and put its authority's PEM file in /etc/ssl/certs/."
	}
	return fmt.Sprintf("does not answer (%v)", err), checkAddress
}

func describeAnswer(response *http.Response) (problem, cure string) {
	isPage := strings.HasPrefix(response.Header.Get("Content-Type"), "text/html")
	switch code := response.StatusCode; {
	case code == http.StatusUnauthorized:
		return "refuses the secret", "Give DRONE_RPC_SECRET the value that it has on the Drone server."
	case code == http.StatusForbidden:
		return "forbids runners", "Set DRONE_RPC_SECRET on the Drone server too, and let any proxy before it pass /rpc/."
	case code/100 == 3:
		return fmt.Sprintf("redirects to %q", withoutPassword(response.Header.Get("Location"))), checkAddress
	case code/100 == 5:
		return fmt.Sprintf("answers with status %d", code), "See the log of the Drone server, and of any proxy before it."
	case code/100 != 2:
		return fmt.Sprintf("answers with status %d, so it is no Drone server that takes runners", code), checkAddress
	case isPage:
		return "answers with a web page, so it is no Drone server that takes runners", checkAddress
	}
	return "", ""
}

func withoutPassword(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return "its address"
	}
	return parsed.Redacted()
}
