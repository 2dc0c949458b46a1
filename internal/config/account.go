package config

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"strings"
)

const mountedToken = "/var/run/secrets/kubernetes.io/serviceaccount/token" //nolint:gosec // A path, not a credential.

// Account is a service account. An empty Namespace stands for any.
type Account struct {
	Namespace string
	Name      string
}

// Decode reads name, or namespace/name.
func (a *Account) Decode(text string) error {
	*a = Account{Name: text}
	if namespace, name, ok := strings.Cut(text, "/"); ok {
		*a = Account{Namespace: namespace, Name: name}
	}
	if a.Name == "" || strings.ContainsAny(a.Name, "/: ") {
		return fmt.Errorf("%q is not a service account; write name or namespace/name", text)
	}
	return nil
}

// Is reports whether a is the account with that name in that namespace.
func (a Account) Is(namespace, name string) bool {
	return a.Name != "" && a.Name == name && (a.Namespace == "" || a.Namespace == namespace)
}

// accountOfToken names the owner of a token file, or nobody. The signature
// needs no check: the kubelet put the file there.
func accountOfToken(path string) Account {
	token, err := os.ReadFile(path)
	parts := strings.Split(string(token), ".")
	if err != nil || len(parts) != 3 {
		return Account{}
	}
	var claims struct {
		Subject string `json:"sub"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return Account{}
	}
	account, ok := strings.CutPrefix(claims.Subject, "system:serviceaccount:")
	if !ok {
		return Account{}
	}
	namespace, name, _ := strings.Cut(account, ":")
	return Account{Namespace: namespace, Name: name}
}
