package dronetest_test

import (
	"net/http"
	"testing"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

func TestEachReadOfTheDetailsRenewsTheCloneToken(t *testing.T) {
	t.Parallel()
	onBothServers(t, dronetest.Options{RenewedToken: true}, func(t *testing.T, r runner) {
		r.Push(pipeline)
		stage := r.take()
		var first, second struct{ Netrc drone.Netrc }

		want(t, "a read", r.details(stage, &first), 200)
		want(t, "a clone", r.fetch(first.Netrc), 200)
		want(t, "another read", r.details(stage, &second), 200)

		want(t, "the tokens", r.CloneTokens(), []string{first.Netrc.Login, second.Netrc.Login})
		want(t, "the password", second.Netrc.Password, "x-oauth-basic")
		want(t, "a clone with each", []int{r.fetch(first.Netrc), r.fetch(second.Netrc)}, []int{401, 200})
	})
}

// fetch makes a clone's first request.
func (r runner) fetch(netrc drone.Netrc) (status int) {
	request, _ := http.NewRequest("GET", r.CloneURL+"/info/refs?service=git-upload-pack", nil)
	request.SetBasicAuth(netrc.Login, netrc.Password)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return cut
	}
	defer response.Body.Close()
	return response.StatusCode
}
