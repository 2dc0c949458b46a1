package yamldoc

import (
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// synonyms are the words of other tools, and of other places in the same file.
var synonyms = map[string]string{
	"trigger": "when", "when": "trigger", "env": "environment", "script": "commands", "run": "commands",
	"args": "command", "needs": "depends_on", "mem": "memory", "ram": "memory", "mountpath": "path",
	"volumemounts": "volumes", "emptydir": "temp", "hostpath": "host", "imagepullpolicy": "pull",
	"storage": "ephemeral-storage", "disk": "ephemeral-storage", "tag": "ref", "tags": "ref", "environment": "target",
	"arch": "platform", "limits": "resources", "gpus": "resources", "pr": "pull_request", "mergerequest": "pull_request",
	"failed": "failure", "failing": "failure", "fails": "failure", "error": "failure", "errored": "failure", "always": "failure",
}

// Suggest returns the cure for an unknown key: the nearest known one, else a list
// of them if it is short.
func Suggest(key string, known []string) string {
	const maxListed = 10
	if near := Nearest(key, known); near != "" {
		if name := nameFirst(key, func(r rune) bool { return r > unicode.MaxASCII }); name != "" {
			return "it has the character " + name + ": did you mean " + Quote(near) + "?"
		}
		return "did you mean " + Quote(near) + "?"
	}
	if len(known) <= maxListed {
		return "the keys here are " + strings.Join(known, ", ")
	}
	return "remove it"
}

// Nearest returns the known word that the key is most likely meant for, or "".
func Nearest(key string, known []string) string {
	const maxKeyLength, minPrefix = 64, 4
	key = fold(key)
	if len(key) > maxKeyLength {
		return ""
	}
	if i := slices.IndexFunc(known, func(word string) bool { return fold(word) == key }); i >= 0 {
		return known[i]
	}
	if synonym, ok := synonyms[key]; ok && slices.Contains(known, synonym) {
		return synonym
	}
	best, minDistance := "", min(3, (len(key)+2)/3)+1
	for _, candidate := range known {
		if distance := levenshtein.ComputeDistance(key, fold(candidate)); distance < minDistance {
			best, minDistance = candidate, distance
		}
	}
	for _, candidate := range known {
		folded := fold(candidate)
		if best == "" && min(len(key), len(folded)) >= minPrefix && (strings.HasPrefix(folded, key) || strings.HasPrefix(key, folded)) {
			best = candidate
		}
	}
	return best
}

// IsTypo reports whether a key is at most two slips from the right one. Unlike Nearest, it takes no beginning of it.
func IsTypo(key, right string) bool {
	return len(key) <= 2*len(right) && levenshtein.ComputeDistance(fold(key), fold(right)) <= 2
}

var separators = strings.NewReplacer("_", "", "-", "")

func fold(key string) string { return separators.Replace(strings.ToLower(key)) }
