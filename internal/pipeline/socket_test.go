package pipeline

import (
	"strings"
	"testing"
)

func TestTheWaysToTheHostsDockerThatNoPodCanHaveAreRefused(t *testing.T) {
	for body, cure := range map[string]string{
		`volumes: [{name: cli, host: {path: /usr/bin/docker}}]`:                                         "docker:cli",
		`volumes: [{name: pipe, host: {path: '//./pipe/docker_engine'}}]` + "\nplatform: {os: windows}": "Docker runner",
	} {
		file, err := Read(".drone.yml", []byte("kind: pipeline\n"+body+"\nsteps: [{name: a, image: alpine}]"), nil, Docker)
		if err == nil {
			_, err = file.Lookup("default")
		}
		if err == nil || !strings.Contains(err.Error(), ".drone.yml:2") || !strings.Contains(err.Error(), cure) {
			t.Errorf("%s gives %v, want its line and %q", body, err, cure)
		}
	}
}
