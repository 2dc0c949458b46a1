package pipeline

import (
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// asDocker keeps the lines of a Kubernetes pipeline.
func asDocker(text string) string {
	return strings.Replace(text, "type: kubernetes", "type: docker", 1)
}

func loadDocker(t *testing.T, text string) (*Pipeline, error) {
	t.Helper()
	f, err := Read("f.yml", []byte(asDocker(text)), nil, Docker)
	if err != nil {
		t.Fatal(err)
	}
	return f.Lookup("")
}

func mustLoadDocker(t *testing.T, text string) *Pipeline {
	t.Helper()
	p, err := loadDocker(t, text)
	if err == nil {
		err = p.Lint()
	}
	if err != nil {
		t.Fatal(err)
	}
	return p
}

const kvmVolume = "volumes: [{name: kvm, host: {path: /dev/kvm}}]\n"

func TestADockerStepsKeysKeepTheirMeaning(t *testing.T) {
	address := netip.MustParseAddr("192.0.2.1")
	for keys, change := range map[string]func(*Step){
		"user: root":                         func(s *Step) { s.User = new(int64(0)) },
		"user: 1000:0100":                    func(s *Step) { s.User, s.Group = new(int64(1000)), new(int64(100)) },
		"user: 5:root":                       func(s *Step) { s.User, s.Group = new(int64(5)), new(int64(0)) },
		"mem_limit: 1g":                      func(s *Step) { s.Resources.Limits.Memory = 1 << 30 },
		"mem_limit: 1g;memswap_limit: 1024m": func(s *Step) { s.Resources.Limits.Memory = 1 << 30 },
		"mem_limit: 0;memswap_limit: -1":     func(*Step) {},
		"shm_size: 1000000000":               func(s *Step) { s.SharedMemory = 1e9 },
		"network_mode: bridge":               func(*Step) {},
		"pull: Always":                       func(s *Step) { s.Pull = corev1.PullAlways },
		"failure: ignore":                    func(s *Step) { s.Failure = FailureIgnore },
		"entrypoint: [a b];command: [c d]":   func(s *Step) { s.Entrypoint, s.Command = []string{"a b"}, []string{"c d"} },
		"entrypoint: [''];command: [a, b]":   func(s *Step) { s.Entrypoint = []string{"a", "b"} },
		"dns: [192.0.2.1];dns_search: [.]":   func(s *Step) { s.Resolver = Resolver{Servers: []netip.Addr{address}, Searches: []string{"."}} },
		"extra_hosts: ['a_b:192.0.2.1']":     func(s *Step) { s.Resolver.Hosts = []Host{{"a_b", address}} },
		"volumes: [{name: kvm, path: '/a:z,ro'}]": func(s *Step) {
			s.Volumes = []Mount{{Name: "kvm", Path: "/a", ReadOnly: true}}
		},
		"privileged: true;devices: [{name: kvm, path: /dev/a}]": func(s *Step) {
			s.Privileged, s.Volumes = true, []Mount{{Name: "kvm", Path: "/dev/a"}}
		},
	} {
		t.Run(keys, func(t *testing.T) {
			want := &Step{Name: "test", Image: "alpine"}
			change(want)
			p := mustLoadDocker(t, withStep(strings.Split(keys, ";")...)+kvmVolume)
			wantEqual(t, want, p.Steps[0])
			wantEqual(t, nil, p.AllWarnings())
		})
	}
}

func TestWhatHasNoEffectUnderDockerHasNoneHereAndIsNoted(t *testing.T) {
	for keys, without := range map[string]string{
		"entrypoint: [/bin/sh];commands: [a]":               "commands: [a]",
		"pull: if-not-present":                              "",
		"pull: true":                                        "",
		"group: 1":                                          "",
		"failure: Ignore":                                   "",
		"devices: [{name: other, path: /dev/a}]":            "",
		"memswap_limit: 2g;mem_limit: 1g":                   "mem_limit: 1g",
		"mem_limit: 1g;resources: {limits: {memory: 2GiB}}": "mem_limit: 2g",
		"retries: 2;entrypoint: [a]":                        "entrypoint: [a]",
	} {
		p := mustLoadDocker(t, withStep(strings.Split(keys, ";")...))
		wantOne(t, p.AllWarnings(), `f.yml:6: step "test": `+keys[:strings.Index(keys, ":")])
		wantEqual(t, mustLoadDocker(t, withStep(strings.Split(without, ";")...)).Steps, p.Steps)
	}
	wantOne(t, mustLoadDocker(t, header+"resources: {limits: {memory: 1g}}").AllWarnings(), "f.yml:3: resources.limits: has no effect")
	for _, temp := range []string{"{size_limit: 1g}", "{medium: Memory}"} {
		p := mustLoadDocker(t, header+"volumes: [{name: a, temp: "+temp+"}]")
		wantOne(t, p.AllWarnings(), `f.yml:3: volume "a": temp.`, "has no effect")
		wantEqual(t, &TempVolume{}, p.Volumes[0].Temp)
	}
}

func TestWhatOnePodCannotDoIsRefusedWithItsLineAndACure(t *testing.T) {
	const later = header + "\n\n\n"
	for text, cure := range map[string]string{
		withStep("network_mode: host"):                                   "reach services on localhost",
		withStep("network_mode: none"):                                   "NetworkPolicy",
		withStep("network_mode: backend"):                                `no Docker network "backend"`,
		withStep("user: node"):                                           "such as 1000:1000",
		withStep("user: 1000:docker"):                                    `"docker" cannot be used`,
		withStep("user: 4294967295"):                                     "such as 1000:1000",
		withStep("volumes: [{name: kvm, path: '/a:ro,rshared'}]"):        `the option "rshared"`,
		withStep("volumes: [{name: kvm, path: '/a:/b'}]"):                "write only the path in the step",
		withStep("entrypoint: ['']"):                                     "add command or commands",
		withStep("memswap_limit: 1g"):                                    `"mem_limit: 1GiB"`,
		withStep("memswap_limit: 1g", "mem_limit: 2g"):                   "remove it",
		withStep("mem_limit: much"):                                      "MiB",
		withStep("dns: [dns.test]"):                                      "not an IP address",
		withStep(`dns_search: ["a\nnameserver b"]`):                      "not a domain",
		withStep("extra_hosts: [a]"):                                     "a name and its address",
		withStep("extra_hosts: ['a:host-gateway']"):                      "write the address",
		withStep("dns: [192.0.2.1]") + "platform: {os: windows}":         "dns_config",
		withStep("devices: [{name: kvm, path: /dev/a}]") + kvmVolume:     "privileged: true",
		later + "volumes: [{name: a, host: {path: maven}}]":              "cache: {}",
		later + "workspace: {base: /var, path: www}":                     `"path: /var/www"`,
		later + "workspace: {base: /etc/ssl, path: ../../etc/ssl/certs}": `without ".."`,
		later + `workspace: {base: /go, path: ..\go}`:                    `without ".."`,
		later + "workspace: {path: '.?/.?/etc'}":                         `without ".."`,
		later + "workspace: {path: '.. a'}":                              `without ".."`,
		later + "workspace: {base: /go, path: ../app}":                   `without ".."`,
	} {
		_, err := loadDocker(t, text)
		wantOne(t, err, "f.yml:6: ", cure)
	}
}

func TestAVolumeThatDockerWouldFillWithTheImagesProgramsIsNoted(t *testing.T) {
	warnings := func(dir, source string) []Problem {
		return mustLoadDocker(t, withStep("volumes: [{name: a, path: "+dir+"}]")+"volumes: [{name: a, "+source+"}]").Warnings
	}
	wantOne(t, warnings("/usr/local/cargo/", "temp: {}"), "f.yml:6: ", "hides the image's files in /usr/local/cargo")
	wantEqual(t, nil, warnings("/usr/local/cargo/registry", "temp: {}"))
	wantEqual(t, nil, warnings("/usr/local/cargo", "host: {path: /cargo}"))
}

func TestOnlyANameThatCannotResolveIsNotedInADockerPipeline(t *testing.T) {
	wantEqual(t, nil, mustLoadDocker(t, header+"services: [{name: my_db, image: a}, {name: my cache, image: a}]").Warnings)
	wantOne(t, mustLoadDocker(t, header+"services: [{name: my_db, image: a}]\nplatform: {os: windows}").Warnings, "f.yml:3: ", `name it "my-db"`)
}

func TestTheServerRefusesADockerPipelinesUnknownPlatform(t *testing.T) {
	const text = header + "platform: {os: linux, arch: x86_64}\n"
	wantOne(t, ServerRefusals("f.yml", []byte(asDocker(text))), "f.yml:3: platform.arch: ", "one of amd64")
	wantEqual(t, nil, ServerRefusals("f.yml", []byte(text)))
}

func TestAnUnknownTypeOfPipelineIsNoSetting(t *testing.T) {
	for _, text := range []string{"kubernetes,exec", ","} {
		if err := new(Types).Decode(text); err == nil || !strings.Contains(err.Error(), "write kubernetes, docker or both") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
