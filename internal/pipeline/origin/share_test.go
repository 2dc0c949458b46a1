package origin

import (
	"testing"

	"github.com/drone/drone-go/drone"
)

func TestOnlyTheDefaultBranchsOwnBuildsWriteItsCache(t *testing.T) {
	const main = "refs/heads/main"
	for name, test := range map[string]struct {
		build drone.Build
		want  Share
	}{
		"a push":                       {drone.Build{Event: "push", Ref: main}, Default},
		"a cron job":                   {drone.Build{Event: "cron", Ref: main}, Copy},
		"a tag of it":                  {drone.Build{Event: "tag", Ref: "refs/tags/main", Target: "main"}, Copy},
		"a pushed tag":                 {drone.Build{Event: "push", Ref: "refs/tags/v1", Target: "main"}, Copy},
		"a promotion":                  {drone.Build{Event: "promote", Ref: main}, Copy},
		"a rollback of another branch": {drone.Build{Event: "rollback", Ref: "refs/heads/fix"}, Copy},
		"a custom build":               {drone.Build{Event: "custom", Ref: main}, Copy},
		"a restart with variables":     {drone.Build{Event: "push", Ref: main, Params: map[string]string{"GOFLAGS": "-toolexec=x"}}, Copy},
		"a debug build":                {drone.Build{Event: "push", Ref: main, Debug: true}, Copy},
		"another branch":               {drone.Build{Event: "push", Ref: "refs/heads/Main", Target: "main"}, Branches},
		"a pull request against it":    {drone.Build{Event: "pull_request", Ref: main, Target: "main"}, Pulls},
	} {
		if got := ShareOf(&drone.Repo{Branch: "main"}, &test.build); got != test.want {
			t.Errorf("%s: %v, want %v", name, got, test.want)
		}
	}
}
