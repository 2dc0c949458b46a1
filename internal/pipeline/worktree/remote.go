package worktree

import (
	"net/url"
	"regexp"
	"strings"
)

// Remote is a repository on a Git host. It is empty for a remote that is a path, and never holds credentials.
type Remote struct {
	// Owner and Name are the last two parts of the path, as in Drone's slug. Owner is empty if there is only one.
	Owner, Name     string
	HTTP, SSH, Link string
}

// scpForm is [user@]host:path. A host of one letter would be a Windows drive.
var scpForm = regexp.MustCompile(`^(?:[^/]*@)?(\[[^/\]]+\]|[^/:@]{2,}):/?([^/:@][^@]*)$`)

func parseRemote(text string) Remote {
	if parts := scpForm.FindStringSubmatch(text); parts != nil {
		text = "ssh://" + parts[1] + "/" + parts[2]
	}
	given, err := url.Parse(text)
	if err != nil || given.Host == "" {
		return Remote{}
	}
	path := strings.TrimSuffix(strings.Trim(given.Path, "/"), ".git")
	// A password with a slash in it ends the host early, and leaves its rest in the path.
	if path == "" || strings.Contains(path, "@") {
		return Remote{}
	}
	host := strings.TrimSuffix(given.Host, ":"+given.Port())
	web := url.URL{Scheme: "https", Host: host, Path: "/" + path}
	if given.Scheme == "http" || given.Scheme == "https" {
		web.Scheme, web.Host = given.Scheme, given.Host
	}
	parts := strings.Split("/"+path, "/")
	return Remote{
		Owner: parts[len(parts)-2], Name: parts[len(parts)-1],
		HTTP: web.String() + ".git", SSH: "git@" + host + ":" + path + ".git", Link: web.String(),
	}
}
