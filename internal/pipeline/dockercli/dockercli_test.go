package dockercli

import (
	"fmt"
	"testing"
)

func TestACallIsReadByItsOwnOptions(t *testing.T) {
	for command, want := range map[string]string{
		"docker run -d app": "detaches",
		"sudo docker container run --name web -p 80:80 -itd app": "detaches",
		"docker run \\\n --restart always \\\n --detach app":     "detaches restarts",
		`docker run -d -e A=b "--restart=unless-stopped" app`:    "detaches restarts",
		"docker-compose -f ci.yml up -d --build":                 "detaches",
		"docker run -d --restart on-failure -p $(port):80 app":   "detaches",
		"docker run --rm tool -d site --restart always":          "",
		"docker run --name":              "",
		"docker compose up":              "",
		"docker -H ssh://web run -d app": "",
		"ssh web docker run -d app":      "",
		"docker image prune -f":          "alone",
		"docker rm -f web":               "",
		"docker":                         "",
		"docker buildx build -t a --tag 'b:1' --tag=c . -t": "[a b:1 c]",
		"docker run -t app": "",
	} {
		calls, got := Read([]string{command}), ""
		if len(calls) != 1 {
			t.Fatalf("%q has the calls %q", command, calls)
		}
		for _, fact := range []struct {
			holds bool
			words string
		}{
			{calls[0].Detaches(), "detaches"},
			{calls[0].Restarts(), " restarts"},
			{calls[0].LeavesContainersAlone(), "alone"},
			{len(calls[0].Tags()) > 0, fmt.Sprint(calls[0].Tags())},
		} {
			if fact.holds {
				got += fact.words
			}
		}
		if got != want {
			t.Errorf("%q is read as %q, want %q", command, got, want)
		}
	}
	if calls := Read([]string{"docker run -d 'app"}); calls != nil {
		t.Errorf("a broken script has the calls %q", calls)
	}
}
