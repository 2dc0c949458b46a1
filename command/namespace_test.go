package command

import (
	"strings"
	"testing"
)

func saveKubeconfig(t *testing.T, name, namespace string) {
	t.Helper()
	saveFile(t, name, "{current-context: work, contexts: [{name: work, context: {namespace: "+namespace+"}}]}")
}

func TestTheKubeconfigGivesTheNamespaceThatNothingElseNames(t *testing.T) {
	inProject(t, testStep)
	saveKubeconfig(t, "kube.yml", "mine")
	saveKubeconfig(t, "other.yml", "other")
	saveFile(t, "policy.yml", "name: default\nmetadata: {namespace: policy}\n")
	namespace := func(flags string) string {
		pod, _ := compiled(t, strings.Fields(flags)...)
		return pod.Namespace
	}
	same(t, "with no kubeconfig", namespace(""), "default")
	t.Setenv("KUBECONFIG", "kube.yml")
	for flags, want := range map[string]string{
		"": "mine", "--kubeconfig=other.yml": "other", "--kubeconfig=absent.yml": "default", "--namespace=default": "default", "--policy=policy.yml": "policy",
	} {
		same(t, "with "+flags, namespace(flags), want)
	}
	t.Setenv("DRONE_NAMESPACE_DEFAULT", "default")
	same(t, "with the variable", namespace(""), "default")
}

func TestPruneLooksWhereExecRunsUnlessItStandsInForADaemon(t *testing.T) {
	inProject(t, "")
	saveKubeconfig(t, "kube.yml", "mine")
	namespace := func(oldRunner bool) string {
		f := &pruneFlags{kubeconfig: "kube.yml"}
		f.OldRunner = oldRunner
		cfg, err := f.load()
		if err != nil {
			t.Fatal(err)
		}
		return cfg.Namespace.Default
	}
	same(t, "with no server", namespace(false), "mine")
	same(t, "for the old runner", namespace(true), "default")
	t.Setenv("DRONE_RPC_HOST", "drone.test")
	t.Setenv("DRONE_RPC_SECRET", "secret")
	same(t, "with a server", namespace(false), "default")
}
