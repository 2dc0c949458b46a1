package config

import (
	"bytes"
	"fmt"
	"maps"
	"os"

	"github.com/joho/godotenv"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/policy"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// ReadText reads a file as editors save them: with or without a byte-order
// mark, in UTF-8 or UTF-16, with either kind of line end.
func ReadText(path string) ([]byte, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return bytes.ReplaceAll(text.Decode(raw), []byte("\r\n"), []byte("\n")), nil
}

// LoadEnvFile puts a file's variables into the process's environment, but for
// those that are set already.
func LoadEnvFile(path string) error {
	variables, err := readVariables(path)
	if err != nil {
		return err
	}
	for name, value := range variables {
		if os.Getenv(name) != "" {
			continue
		}
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("%s: set %q: %w", path, name, err)
		}
	}
	return nil
}

func readVariables(path string) (map[string]string, error) {
	data, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	variables, ok := parseVariables(data)
	if !ok {
		// The parser's own error quotes the rest of the file, secrets and all.
		return nil, fmt.Errorf("%s:%d: write NAME=value, and close every quote", path, firstBadLine(data))
	}
	return variables, nil
}

func parseVariables(data []byte) (map[string]string, bool) {
	variables, err := godotenv.UnmarshalBytes(data)
	_, nameless := variables[""]
	return variables, err == nil && !nameless
}

// firstBadLine finds the line from which no run of lines can be parsed. A
// quoted value may span several.
func firstBadLine(data []byte) int {
	bad, number := 1, 0
	var entry []byte
	for line := range bytes.Lines(data) {
		number++
		entry = append(entry, line...)
		if _, ok := parseVariables(entry); ok {
			bad, entry = number+1, nil
		}
	}
	return bad
}

func (c *Config) readEnvFile() error {
	if c.Runner.EnvFile == "" {
		return nil
	}
	variables, err := readVariables(c.Runner.EnvFile)
	if err != nil {
		return fmt.Errorf("DRONE_RUNNER_ENV_FILE: %w", err)
	}
	if c.Runner.Environ == nil {
		c.Runner.Environ = Map{}
	}
	maps.Copy(c.Runner.Environ, variables)
	return nil
}

func (c *Config) readRulesFile() error {
	if c.Namespace.RulesFile == "" {
		return nil
	}
	data, err := ReadText(c.Namespace.RulesFile)
	if err != nil {
		return fmt.Errorf("DRONE_NAMESPACE_RULES_FILE: %w", err)
	}
	if err := c.Namespace.readRules(data); err != nil {
		return fmt.Errorf("DRONE_NAMESPACE_RULES_FILE: %s: %w", c.Namespace.RulesFile, err)
	}
	return nil
}

func (c *Config) readPolicyFile() error {
	if c.PolicyFile == "" {
		return nil
	}
	data, err := ReadText(c.PolicyFile)
	if err == nil {
		c.Policies, err = policy.Parse(c.PolicyFile, data)
	}
	if err != nil {
		return fmt.Errorf("the policy file (DRONE_POLICY_FILE or --policy): %w", err)
	}
	return nil
}
