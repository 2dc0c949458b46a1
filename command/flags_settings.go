package command

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/alecthomas/kingpin/v2"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// settingFlags collects the flags that override DRONE_* variables.
type settingFlags struct {
	cmd       *kingpin.CmdClause
	overrides []func(*config.Config) error
}

type setter func(c *config.Config, text string) error

func addSettingFlags(cmd *kingpin.CmdClause) *settingFlags {
	f := &settingFlags{cmd: cmd}
	f.addBuildFlags()
	f.addSizeFlags()
	f.addClusterFlags()
	f.addTmateFlags()
	return f
}

func (f *settingFlags) addBuildFlags() {
	type c = config.Config
	f.repeated("secrets", "NAME=VALUE", "A secret.", pair(func(c *c) *config.Map { return &c.Runner.Secrets }))
	f.repeated("environ", "NAME=VALUE", "A variable for every step.", pair(func(c *c) *config.Map { return &c.Runner.Environ }))
	f.repeated("labels", "KEY=VALUE", "A label for the pod.", pair(func(c *c) *config.Map { return &c.Pod.Labels }))
	f.repeated("volumes", "HOST=PATH", "A directory of the node to mount in every step.", pair(func(c *c) *config.Map { return &c.Runner.Volumes }))
	f.repeated("privileged", "IMAGE", "A plugin that is privileged by default.", func(c *c, image string) error {
		c.Runner.PrivilegedImages = append(c.Runner.PrivilegedImages, image)
		return nil
	})
	f.single("policy", "FILE", "The policy file.", word(func(c *c) *string { return &c.PolicyFile }))
	f.toggle("netrc-clone-only", "Give the clone credentials to the clone step alone.", func(c *c) *bool { return &c.Runner.NetrcCloneOnly })
}

func (f *settingFlags) addSizeFlags() {
	type r = config.Resources
	f.sizes("request", "The least that the pod reserves", func(r *r) amountFields { return amountFields{&r.RequestCPU, &r.RequestMemory, &r.RequestStorage} })
	f.sizes("min-request", "The least that a step requests", func(r *r) amountFields { return amountFields{&r.MinCPU, &r.MinMemory, &r.MinStorage} })
	f.sizes("max-request", "The most that a step requests", func(r *r) amountFields { return amountFields{&r.MaxCPU, &r.MaxMemory, &r.MaxStorage} })
	f.sizes("limit", "The highest limit of a step", func(r *r) amountFields { return amountFields{&r.LimitCPU, &r.LimitMemory, &r.LimitStorage} })
	f.single("reserve", "auto", "Reserve the steps' sum or their peak: sum, peak or auto.", func(c *config.Config, text string) (err error) {
		c.Resources.Reserve, err = sizing.ParseReserve(text)
		return err
	})
	f.single("learn", "apply", "What becomes of a pipeline's history: off, show or apply.", func(c *config.Config, text string) (err error) {
		c.Resources.Learn, err = sizing.ParseLearn(text)
		return err
	})
}

func (f *settingFlags) addClusterFlags() {
	type c = config.Config
	f.single("kubeconfig", "FILE", "The kubeconfig file.", word(func(c *c) *string { return &c.Kubernetes.Config }))
	f.single("namespace", "NAME", "The namespace, unless the pipeline or a policy names one.", word(func(c *c) *string { return &c.Namespace.Default }))
	f.single("engine-container-start-timeout", "480", "Seconds to wait for an image, or for a node that matches.", func(c *c, text string) error {
		return c.Engine.StartTimeout.Decode(text)
	})
	f.single("kube-client-qps", "N", "", func(c *c, text string) error {
		qps, err := strconv.ParseFloat(text, 32)
		c.Kubernetes.QPS = float32(qps)
		return notANumber(text, err)
	})
	f.single("kube-client-burst", "N", "", func(c *c, text string) (err error) {
		c.Kubernetes.Burst, err = strconv.Atoi(text)
		return notANumber(text, err)
	})
	f.toggle("debug", "Log in detail.", func(c *c) *bool { return &c.Debug })
	f.toggle("trace", "Log in full detail.", func(c *c) *bool { return &c.Trace })
}

func (f *settingFlags) addTmateFlags() {
	type c = config.Config
	f.toggle("tmate-enabled", "", func(c *c) *bool { return &c.Tmate.Enabled })
	f.single("tmate-image", "", "", word(func(c *c) *string { return &c.Tmate.Image }))
	f.single("tmate-server-host", "", "", word(func(c *c) *string { return &c.Tmate.Host }))
	f.single("tmate-server-port", "", "", word(func(c *c) *string { return &c.Tmate.Port }))
	f.single("tmate-server-rsa-fingerprint", "", "", word(func(c *c) *string { return &c.Tmate.RSA }))
	f.single("tmate-server-ed25519-fingerprint", "", "", word(func(c *c) *string { return &c.Tmate.ED25519 }))
}

type amountFields struct {
	cpu             interface{ Decode(text string) error }
	memory, storage *config.Bytes
}

func (f *settingFlags) sizes(prefix, help string, fields func(*config.Resources) amountFields) {
	f.single(prefix+"-cpu", "CPU", help+", such as 500 (millicores) or 0.5.", func(c *config.Config, text string) error {
		return fields(&c.Resources).cpu.Decode(text)
	})
	f.single(prefix+"-memory", "SIZE", help+", such as 512 (MiB) or 2GiB.", func(c *config.Config, text string) error {
		return fields(&c.Resources).memory.Decode(inMiB(text))
	})
	f.single(prefix+"-ephemeral-storage", "SIZE", help+", such as 2GiB.", func(c *config.Config, text string) error {
		return fields(&c.Resources).storage.Decode(inMiB(text))
	})
}

// inMiB gives a bare number the unit that it has always had in these flags.
func inMiB(text string) string {
	text = strings.TrimSpace(text)
	if text != "" && strings.Trim(text, "0123456789.") == "" {
		return text + "MiB"
	}
	return text
}

// flag leaves a flag with no help out of the help.
func (f *settingFlags) flag(name, placeholder, help string) *kingpin.FlagClause {
	flag := f.cmd.Flag(name, help).PlaceHolder(placeholder)
	if help == "" {
		flag.Hidden()
	}
	return flag
}

func (f *settingFlags) single(name, placeholder, help string, set setter) {
	text := f.flag(name, placeholder, help).String()
	f.overrides = append(f.overrides, func(c *config.Config) error {
		if *text == "" {
			return nil
		}
		return inFlag(name, set(c, *text))
	})
}

func (f *settingFlags) repeated(name, placeholder, help string, set setter) {
	texts := f.flag(name, placeholder, help+" Repeatable.").Strings()
	f.overrides = append(f.overrides, func(c *config.Config) error {
		for _, text := range *texts {
			if err := set(c, text); err != nil {
				return inFlag(name, err)
			}
		}
		return nil
	})
}

func (f *settingFlags) toggle(name, help string, field func(*config.Config) *bool) {
	var given bool
	value := f.flag(name, "", help).IsSetByUser(&given).Bool()
	f.overrides = append(f.overrides, func(c *config.Config) error {
		if given {
			*field(c) = *value
		}
		return nil
	})
}

func word(field func(*config.Config) *string) setter {
	return func(c *config.Config, text string) error {
		*field(c) = text
		return nil
	}
}

// pair reads KEY=VALUE or KEY:VALUE. Its error quotes nothing, as the text may be a secret.
func pair(field func(*config.Config) *config.Map) setter {
	return func(c *config.Config, text string) error {
		at := strings.IndexAny(text, "=:")
		if at < 1 {
			return errors.New("write KEY=VALUE")
		}
		if *field(c) == nil {
			*field(c) = config.Map{}
		}
		(*field(c))[text[:at]] = text[at+1:]
		return nil
	}
}

func notANumber(text string, err error) error {
	if err != nil {
		return fmt.Errorf("%q is not a number, such as 10", text)
	}
	return nil
}

func inFlag(name string, err error) error {
	if err != nil {
		return fmt.Errorf("--%s: %w", name, err)
	}
	return nil
}
