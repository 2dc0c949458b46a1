package store

import (
	"fmt"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func TestANewPipelineIsToldWhatBranchesNeedInItsImages(t *testing.T) {
	inWorld(t, func(w *world) {
		reader, writer := w.replica().run(), w.replica()
		build := func(repo, pipeline string, kind history.Kind, mebibytes int64) history.Key {
			stage := w.stageOf(history.KeyOf(repo, pipeline, "", ""), kind)
			stage.Steps[0].Memory = mebibytes * quantity.MiB
			writer.add(stage)
			return stage.Key
		}
		expect := func(r *replica, want ...string) {
			w.Helper()
			var got []string
			for image, guess := range r.Evidence(w.Context(), hello, []string{"golang", "node"}).Images {
				got = append(got, fmt.Sprint(image, " ", guess.Request.Memory/quantity.MiB, " ", guess.Source))
			}
			same(w, "the guesses", got, want)
		}
		build("a/a", "", history.PullRequest, 900)
		build(hello.Repo, "review", history.Fork, 900)
		expect(reader)
		build("a/a", "", history.Branch, 100)
		build("b/b", "", history.Branch, 200)
		for i := range 5 {
			build("mallory/huge", fmt.Sprint(i), history.Branch, 90_000)
		}
		expect(reader, "golang 217 image_elsewhere")
		docs := build(hello.Repo, "docs", history.Branch, 50)
		expect(reader, "golang 55 image_in_repository")
		w.must(writer.Forget(w.Context(), Name(docs)))
		same(w, "requests", reader.asked(), nil)
		expect(reader, "golang 217 image_elsewhere")

		command := w.replica()
		w.must(command.Load(w.Context()))
		expect(command, "golang 217 image_elsewhere")
		_, err := command.Each(w.Context(), func(p *history.Pipeline) { w.must(writer.Forget(w.Context(), Name(p.Key))) })
		w.must(err)
		reader.asked()
		same(w, "images in an empty cache", len(reader.cache.images), 0)
	})
}
