package charts

import (
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
)

const nothingOptional = "leases: false, history: false, attach: false, events: false, limitRanges: false, resourceQuotas: false"

// grants follows the release's bindings, and lists what the runner's account
// may do, as "namespace resource verbs". The whole cluster is "*".
func grants(t *testing.T, r release) []string {
	t.Helper()
	account := []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "drone", Name: r.pod(t).Spec.ServiceAccountName}}
	var all []string
	for _, key := range slices.Concat(r.keys("RoleBinding "), r.keys("ClusterRoleBinding ")) {
		binding := object[rbacv1.RoleBinding](t, r, key)
		equal(t, key, binding.Subjects, account)
		where := binding.Namespace
		role := object[rbacv1.Role](t, r, binding.RoleRef.Kind+" "+where+"/"+binding.RoleRef.Name)
		if where == "" {
			where = "*"
		}
		for _, rule := range role.Rules {
			resource := schema.GroupResource{Group: strings.Join(rule.APIGroups, ","), Resource: strings.Join(rule.Resources, ",")}
			all = append(all, where+" "+resource.String()+" "+strings.Join(rule.Verbs, ","))
		}
	}
	return all
}

func needed(where string) []string {
	return []string{where + " pods get,list,watch,create,update,delete", where + " pods/log get", where + " secrets create,delete"}
}

func TestEachBuildNamespaceGetsOnlyWhatIsNeeded(t *testing.T) {
	r := render(t, required+"rbac: {buildNamespaces: [a, b, a], "+nothingOptional+"}")
	equal(t, "grants", grants(t, r), slices.Concat(needed("a"), needed("b")))
	equal(t, "builds go to", r.settings(t)["DRONE_NAMESPACE_DEFAULT"], "a")
}

func TestEachSwitchAddsOnePermission(t *testing.T) {
	for value, want := range map[string]string{
		"leases":         "default leases.coordination.k8s.io get,list,watch,create,update,delete",
		"attach":         "default pods/attach get,create",
		"events":         "default events list,watch",
		"limitRanges":    "default limitranges list",
		"resourceQuotas": "default resourcequotas list",
		"history":        "default configmaps get,list,watch,create,update,delete",
		"resize":         "default pods/resize patch",
		"metrics":        "default pods.metrics.k8s.io list",
		"nodes":          "* nodes list,watch",
	} {
		r := render(t, required+"rbac: {"+nothingOptional+"}", "--set=rbac."+value+"=true")
		equal(t, value, grants(t, r), append(needed("default"), want))
	}
}

func TestPerStageNamespacesAreGrantedAndPrunedClusterWide(t *testing.T) {
	r := render(t, required+"rbac: {perStageNamespaces: true, "+nothingOptional+"}")
	equal(t, "grants", grants(t, r), append(needed("*"), "* namespaces list,create,delete"))
	settings := r.settings(t)
	equal(t, "namespaces", settings["DRONE_NAMESPACE_DEFAULT"]+" "+settings["DRONE_PRUNE_NAMESPACES"], "drone- *")
}

func TestLeasesAreGrantedOnlyWhereTheRunnerKeepsThem(t *testing.T) {
	for values, want := range map[string]string{
		"rbac: {buildNamespaces: [a, b]}":                                       "a",
		"rbac: {buildNamespaces: [a, b], leases: null}":                         "a",
		"rbac: {buildNamespaces: [a, b]}\nenv: {DRONE_NAMESPACE_DEFAULT: b}":    "b",
		"rbac: {buildNamespaces: [a]}\nenv: {DRONE_NAMESPACE_DEFAULT: by-hand}": "drone",
		"rbac: {perStageNamespaces: true}":                                      "drone",
		"rbac: {perStageNamespaces: true}\nenv: {DRONE_STATE_NAMESPACE: mine}":  "mine",
		"env: {DRONE_STATE_NAMESPACE: mine}":                                    "mine",
	} {
		r := render(t, required+values)
		leases := slices.DeleteFunc(grants(t, r), func(grant string) bool { return !strings.Contains(grant, " leases.") })
		equal(t, values, leases, []string{want + " leases.coordination.k8s.io get,list,watch,create,update,delete"})
		settings := r.settings(t)
		runner := config.Config{Namespace: config.Namespace{Default: settings["DRONE_NAMESPACE_DEFAULT"], State: settings["DRONE_STATE_NAMESPACE"]}}
		equal(t, values+": the runner's namespace for them", runner.StateNamespace(), want)
	}
}

func TestConfigMapsAreGrantedBesideTheDroneServerOnlyOnRequest(t *testing.T) {
	const byHand = "\nenv: {DRONE_NAMESPACE_DEFAULT: by-hand}"
	for values, want := range map[string]string{
		"rbac: {buildNamespaces: [a, b]}":                "a",
		"rbac: {buildNamespaces: [a, b], history: null}": "a",
		"rbac: {buildNamespaces: [a], leases: false}":    "a",
		"rbac: {perStageNamespaces: true}":               "drone",
		"env: {DRONE_STATE_NAMESPACE: mine}":             "mine",
		"env: {DRONE_STATE_NAMESPACE: drone}":            "",
		"rbac: {buildNamespaces: [a]}" + byHand:          "",
		"rbac: {leases: false}" + byHand:                 "",
		"rbac: {history: true}" + byHand:                 "drone",
	} {
		var got string
		for _, grant := range grants(t, render(t, required+values)) {
			if where, _, found := strings.Cut(grant, " configmaps "); found {
				got += where
			}
		}
		equal(t, values, got, want)
		equal(t, values+": the notes warn", strings.Contains(notes(t, required+values), "no history is kept"), want == "")
	}
}

func TestWhatAnAdministratorCannotGrantIsOffAndTheNotesSaySo(t *testing.T) {
	byDefault := strings.Join(grants(t, render(t, required)), "\n")
	equal(t, "granted by default", strings.Contains(byDefault, "resize") || strings.Contains(byDefault, "metrics"), false)
	for _, value := range []string{"resize", "metrics"} {
		hint := "rbac." + value + "=true"
		equal(t, hint+" is proposed", strings.Contains(notes(t, required), hint), true)
		equal(t, hint+" is proposed once set", strings.Contains(notes(t, required+"rbac: {"+value+": true}"), hint), false)
	}
}

func TestAnOperatorCanBringTheAccountAndRoles(t *testing.T) {
	r := render(t, required+"rbac: {create: false, nodes: true}\nserviceAccount: {create: false, name: mine}")
	equal(t, "objects", r.keys(""), []string{"ConfigMap drone/" + name, "Deployment drone/" + name, "Service drone/" + name})
	equal(t, "account", r.pod(t).Spec.ServiceAccountName+" "+r.settings(t)["DRONE_RUNNER_SERVICE_ACCOUNT"], "mine drone/mine")
}

func TestClaimsAreGrantedWhereTheCacheIsOn(t *testing.T) {
	const on = "env: {DRONE_CACHE_STORAGE_CLASS: fast}\n"
	for values, want := range map[string]bool{
		"": false, on: true, on + "rbac: {cache: null}": true, on + "rbac: {cache: false}": false, "rbac: {cache: true}": true,
	} {
		equal(t, values, slices.Contains(grants(t, render(t, required+values)), "default persistentvolumeclaims get,list,create,update,delete"), want)
	}
}
