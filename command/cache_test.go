package command

import "testing"

func TestCompileAndExplainSayWhatBecomesOfACache(t *testing.T) {
	inProject(t, "volumes: [{name: c, cache: {size: 2Gi}}]\nsteps: [{name: test, image: alpine, volumes: [{name: c, path: /c}]}]")
	hasWords(t, invoke(t, 0, "compile").err, "an empty volume, as DRONE_CACHE_STORAGE_CLASS is not set")
	t.Setenv("DRONE_CACHE_STORAGE_CLASS", "fast")
	hasWords(t, invoke(t, 0, "explain").err, "an empty volume", "--repo-slug")
	hasWords(t, invoke(t, 0, "explain", "--repo-slug=a/b").err, "a claim of 2GiB, of the storage class fast")
	hasWords(t, invoke(t, 0, "compile", "--repo-slug=a/b").out, "claimName: drone-cache-", "name: open-cache")
	same(t, "warnings", invoke(t, 0, "lint").err, "")
}
