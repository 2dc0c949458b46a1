package compiler_test

import "testing"

func TestAPlacementThatKubernetesWouldRefuseIsNamedWithItsLine(t *testing.T) {
	for body, words := range map[string]string{
		"metadata: {namespace: feature/login}":                `metadata.namespace: "feature/login" is not a name`,
		"service_account_name: Builder":                       `service_account_name: "Builder" is not a name`,
		"node_name: node 1":                                   `node_name: "node 1" is not a name`,
		"node_selector: {pool: large builds}":                 `"large builds" of "pool"`,
		"host_aliases: [{ip: cache, hostnames: [a]}]":         `host_aliases: "cache" is not an IP address`,
		"dns_config: {nameservers: ['10.0.0.1:53']}":          `dns_config.nameservers: "10.0.0.1:53" is not an IP address`,
		"tolerations: [{key: a, toleration_seconds: 5}]":      `needs "effect: NoExecute"`,
		"tolerations: [{key: a, operator: Exists, value: b}]": "both a value and the operator Exists",
		"tolerations: [{effect: NoSchedule}]":                 "has no key",
		"metadata: {labels: {a: b c}}":                        `metadata.labels: the value "b c"`,
	} {
		in := input(t, body+"\n"+oneStep)
		in.Repo.Trusted = true
		refused(t, in, ".drone.yml:3: ", words)
	}
}

func TestOnlyTheValueThatReachesThePodIsJudged(t *testing.T) {
	in := input(t, "metadata: {namespace: feature/login}\n"+oneStep)
	setPolicy(t, in, "metadata: {namespace: builds}")
	equal(t, "namespace", compile(t, in).Pod.Namespace, "builds")
}
