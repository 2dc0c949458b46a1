package command

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

const workedExample = `steps:
- {name: none, image: alpine}
- {name: low, image: alpine, resources: {requests: {cpu: 50, memory: 100MiB}}}
- {name: mid, image: alpine, resources: {requests: {cpu: 300, memory: 250MiB}}}
- {name: high, image: alpine, resources: {requests: {cpu: 1500, memory: 3GiB}}}
`

func TestTheWorkedExampleReachesThePod(t *testing.T) {
	inProject(t, workedExample)
	const minimum, total = "--min-request-cpu=100 --min-request-memory=200 ", "--request-cpu=1000m --request-memory=2GiB"
	for flags, want := range map[string]string{
		"":              "1m/4Mi 1m/4Mi 50m/100Mi 300m/250Mi 1500m/3Gi",
		minimum:         "100m/200Mi 100m/200Mi 100m/200Mi 300m/250Mi 1500m/3Gi",
		total:           "1m/4Mi 1m/4Mi 50m/100Mi 300m/250Mi 1500m/3Gi",
		minimum + total: "100m/200Mi 100m/200Mi 100m/200Mi 300m/250Mi 1500m/3Gi",

		"--request-cpu=3.0 --request-memory=4096": "575m/337Mi 575m/337Mi 50m/100Mi 300m/250Mi 1500m/3Gi",
	} {
		pod, _ := compiled(t, strings.Fields(flags)...)
		var got []string
		for _, c := range pod.Spec.Containers {
			got = append(got, c.Resources.Requests.Cpu().String()+"/"+c.Resources.Requests.Memory().String())
		}
		same(t, "containers", containerNames(pod), []string{"clone", "none", "low", "mid", "high"})
		same(t, flags, strings.Join(got, " "), want)
	}
}

func TestYAMLAndJSONHoldTheSameObjectsInTheOrderOfTheirMaking(t *testing.T) {
	inProject(t, testStep)
	type object = map[string]any
	list := decodeJSON[struct {
		APIVersion, Kind string
		Items            []object
	}](t, invoke(t, 0, "compile", "--namespace=drone-", "-o", "json").out)
	var documents []object
	kinds := []any{list.APIVersion, list.Kind}
	for text := range strings.SplitSeq(invoke(t, 0, "compile", "--namespace=drone-").out, "\n---\n") {
		var document object
		same(t, "error", yaml.Unmarshal([]byte(text), &document), nil)
		documents, kinds = append(documents, document), append(kinds, document["kind"])
	}
	same(t, "kinds", kinds, []any{"v1", "List", "Namespace", "Pod", "Secret", "Secret"})
	same(t, "objects", documents, list.Items)
}

func TestYAMLNamesTheImagesBehindThePlaceholder(t *testing.T) {
	inProject(t, "steps: [{name: Notify, image: plugins/slack}]")
	hasWords(t, invoke(t, 0, "compile").out, "\n#   notify: \"docker.io/plugins/slack:latest\"\napiVersion: v1\n")
}

func TestNoStepToRunGivesAnEmptyList(t *testing.T) {
	inProject(t, "clone: {disable: true}\nsteps: [{name: release, image: x, when: {event: tag}}]")
	got := invoke(t, 0, "compile", "--output=json")
	same(t, "list", strings.Join(strings.Fields(got.out), ""), `{"apiVersion":"v1","kind":"List","items":[]}`)
	hasWords(t, got.err, "no step would run", "--build-event")
	same(t, "YAML", invoke(t, 0, "compile").out, "")

	pod, _ := compiled(t, "--build-event=tag")
	same(t, "for a tag", containerNames(pod), []string{"release"})
}

func TestCompileShowsVariablesAndHidesSecrets(t *testing.T) {
	inProject(t, `image_pull_secrets: [pull]
steps: [{name: a, image: x, environment: {A: {from_secret: token}, B: {from_secret: absent}}}]`)
	t.Setenv("HTTPS_PROXY", "http://user:hunter2@proxy.invalid")
	for _, cloneOnly := range []string{"--netrc-clone-only", "--no-netrc-clone-only"} {
		got := invoke(t, 0, "compile", cloneOnly, "--environ=OPEN=plain", "--secrets=token=hunter2",
			`--secrets=pull={"auths":{"example.com":{"username":"user","password":"hunter2"}}}`,
			"--netrc-machine=example.com", "--netrc-username=hunter2", "--netrc-password=x-oauth-basic")
		hasWords(t, got.out, "OPEN: plain", "token: '******'", "DRONE_NETRC_USERNAME: '******'", `.dockerconfigjson: '{"auths":{},`)
		hasWords(t, got.err, `secret "absent" does not exist`)
		if strings.Contains(got.out+got.err, "hunter2") {
			t.Errorf("a secret is shown:\n%s%s", got.out, got.err)
		}
	}
}

func TestAFileAsPeopleSaveItGivesTheSameObjects(t *testing.T) {
	const body = "steps:\n- name: test\n  image: alpine\n  commands:\n  - |\n    echo one\n    echo two\n"
	inProject(t, body)
	clean, want := pipelineHeader+body, invoke(t, 0, "compile").out
	for form, text := range map[string]string{
		"CRLF and a byte-order mark": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"trailing blanks":            strings.ReplaceAll(clean, "\n", " \t\n"),
		"a comment before ---":       "# Builds.\n\n---\n" + clean,
		"a long line":                "# " + strings.Repeat("x", 70<<10) + "\n" + clean,
		"an anchor":                  "x-base: &base {image: alpine}\n" + strings.Replace(clean, "  image: alpine", "  <<: *base", 1),
	} {
		saveFile(t, "saved.yml", text)
		same(t, form, invoke(t, 0, "compile", "saved.yml").out, want)
	}
}
