package main

import (
	"fmt"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

const registryPassword = "opens-the-registry"

// imagePipeline takes the registry's address and the image's name.
const imagePipeline = `kind: pipeline
type: kubernetes
name: default
steps:
- name: publish
  image: plugins/docker
  settings:
    registry: %[1]s
    repo: %[1]s/%[2]s
    build_args: [REGISTRY=%[1]s]
    build_args_from_env: [GOPROXY]
    insecure: true
    username: builder
    password: {from_secret: password}
`

// twoStages takes the options of the line that compiles.
const twoStages = `ARG REGISTRY
FROM $REGISTRY/library/golang AS build
ARG GOPROXY
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN %s go build -o /server ./server

FROM $REGISTRY/library/alpine
COPY --from=build /server /server
RUN /server -version
ENTRYPOINT ["/server"]
`

// server takes its revision.
const server = `package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"

	"example.test/ledger"
)

func main() {
	version := flag.Bool("version", false, "print the revision")
	if flag.Parse(); *version {
		fmt.Println("revision %d")
		return
	}
	db, err := ledger.Open(os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, db.Ping()) })
	log.Fatal(http.ListenAndServe(":8080", nil))
}
`

// image builds and pushes a Go server twice, from the same files under each runner, with caches turned on and nothing
// else. The second commit changes the server. One Dockerfile mounts Go's own cache, as docs/images.md says, and one does not.
func (b *bench) image(r runner) {
	env := []string{b.h.ServeModules()}
	if !r.isOld {
		r.role = harness.CacheRole()
		env = append(env, "DRONE_CACHE_STORAGE_CLASS="+b.storage().Class)
	}
	pipeline := fmt.Sprintf(imagePipeline, b.h.ServeRegistry("builder", registryPassword), b.h.Namespace)
	b.barePod("plugins/docker") // so that neither runner waits for the pull
	for _, c := range []struct {
		mount   string
		figures []figure
	}{
		{"--mount=type=cache,target=/root/.cache/go-build", []figure{
			{label: "a two-stage Go image's first build", unit: "s"},
			{label: "the image's second build, after a change", unit: "s", target: 10},
		}},
		{"", []figure{
			{label: "the first build of that image with no cache mount", unit: "s"},
			{label: "the second build with no cache mount", unit: "s"},
		}},
	} {
		daemon := b.h.DaemonAs(r.role, env...)
		for revision, f := range c.figures {
			build := b.h.Push(pipeline, append(b.h.ProjectFiles(), dronetest.Secret("password", registryPassword),
				dronetest.File("Dockerfile", fmt.Sprintf(twoStages, c.mount)), dronetest.File("server/main.go", fmt.Sprintf(server, revision)))...)
			b.timeBuild(f, r, build)
			b.h.Contains(build.Log("publish"), fmt.Sprint("revision ", revision), "digest: sha256:")
			b.settle()
		}
		daemon.Stop()
		b.deleteClaims()
	}
}
