package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/drone/runner-go/environ"
	"github.com/kelseyhightower/envconfig"
)

// Load reads the environment, applies the overrides, which are a command's
// flags, and then reads the files that the settings name.
func Load(overrides ...func(*Config) error) (*Config, error) {
	if err := tidyEnvironment(); err != nil {
		return nil, err
	}
	c := Default()
	if err := envconfig.Process("", c); err != nil {
		return nil, rewordError(err)
	}
	if err := c.readEnvFile(); err != nil {
		return nil, err
	}
	for _, override := range overrides {
		if err := override(c); err != nil {
			return nil, err
		}
	}
	c.derive()
	for _, finish := range []func() error{c.readRulesFile, c.readPolicyFile, c.Pod.parseControls} {
		if err := finish(); err != nil {
			return nil, err
		}
	}
	wordsErr := c.Resources.parseWords()
	if err := errors.Join(wordsErr, c.validate()); err != nil {
		return nil, err
	}
	return c, nil
}

// tidyEnvironment unsets blank variables and trims the others, since envconfig
// reads only the process's environment and takes both as they are. Charts leave
// variables blank, and a Secret made with echo ends in a newline. It also unsets
// the DRONE_SERVER_PORT that Kubernetes sets for a Service named drone-server.
func tidyEnvironment() error {
	var errs []error
	for _, name := range Variables() {
		value, set := os.LookupEnv(name)
		trimmed := strings.TrimSpace(value)
		switch {
		case set && trimmed == "", strings.HasSuffix(name, "_PORT") && serviceLink.MatchString(name+"="+value):
			errs = append(errs, os.Unsetenv(name))
		case trimmed != value && !keepsWhitespace(name):
			errs = append(errs, os.Setenv(name, trimmed))
		}
	}
	return errors.Join(errs...)
}

// keepsWhitespace is true of signing keys, which the other side holds byte for
// byte, and of the variables that hold indented YAML.
func keepsWhitespace(name string) bool {
	switch name {
	case "DRONE_REGISTRY_SECRET", "DRONE_REGISTRY_PLUGIN_SECRET", "DRONE_POD_AFFINITY", "DRONE_POD_TOPOLOGY_SPREAD", "DRONE_POD_WORKSPACE_VOLUME":
		return true
	}
	return strings.HasSuffix(name, "_PLUGIN_TOKEN") || strings.HasSuffix(name, "_SECURITY_CONTEXT")
}

// rewordError rewords envconfig's error, which quotes the value even of a secret,
// and puts the names of our structs before the variable's.
func rewordError(err error) error {
	parse, ok := errors.AsType[*envconfig.ParseError](err)
	if !ok {
		return err
	}
	name := parse.KeyName[max(0, strings.Index(parse.KeyName, "DRONE_")):]
	if _, ok := errors.AsType[*strconv.NumError](parse.Err); !ok {
		return fmt.Errorf("%s: %w", name, parse.Err)
	}
	switch parse.TypeName {
	case "bool", "*bool":
		return fmt.Errorf("%s: %q is neither true nor false", name, parse.Value)
	case "int":
		return fmt.Errorf("%s: %q is not a whole number, such as 10", name, parse.Value)
	default:
		return fmt.Errorf("%s: %q is not a number, such as 10", name, parse.Value)
	}
}

// derive fills in what follows from other settings and from the process.
func (c *Config) derive() {
	c.Proxy = environ.Proxy()
	c.UI.Disable = c.UI.Disable || c.UI.Password == ""
	if c.Runner.Name == "" {
		host, _ := os.Hostname()
		c.Runner.Name = cmp.Or(host, "drone-runner-kube")
	}
	if c.Runner.ServiceAccount.Name == "" {
		c.Runner.ServiceAccount = accountOfToken(mountedToken)
	}
	if _, err := strconv.Atoi(c.Server.Port); err == nil {
		c.Server.Port = ":" + c.Server.Port
	}
	if proto, host, ok := strings.Cut(c.RPC.Host, "://"); ok {
		c.RPC.Proto, c.RPC.Host = proto, host
	}
	c.RPC.Host = strings.TrimRight(c.RPC.Host, "/")
	for _, word := range []*string{&c.LogFormat, &c.RPC.Proto, &c.Engine.Start, &c.Pod.Security} {
		*word = strings.ToLower(*word)
	}
	// The older names win, as they did in the runner that these set-ups come from.
	x := &c.Extensions
	x.RegistryEndpoint = cmp.Or(x.OldRegistryEndpoint, x.RegistryEndpoint)
	x.RegistryToken = cmp.Or(x.OldRegistryPluginSecret, x.OldRegistrySecret, x.RegistryToken)
}

// RequireServer fails unless the settings say how to reach the Drone server.
func (c Config) RequireServer() error {
	var missing []error
	if c.RPC.Host == "" {
		missing = append(missing, errors.New("DRONE_RPC_HOST is not set: give it the Drone server's host, such as drone.example.com"))
	}
	if c.RPC.Secret == "" {
		missing = append(missing, errors.New("DRONE_RPC_SECRET is not set: give it the value that it has on the Drone server"))
	}
	return errors.Join(missing...)
}
