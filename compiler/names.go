package compiler

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"k8s.io/apimachinery/pkg/util/validation"
)

const maxNameLength = validation.DNS1123LabelMaxLength

var (
	notInName  = regexp.MustCompile(`[^a-z0-9]+`)
	notInLabel = regexp.MustCompile(`[^a-z0-9_]+`)
)

// nameContainers names each container after its step, so that kubectl logs -c takes that name.
func nameContainers(d *draft) error {
	wanted := make([]string, len(d.steps))
	for i, s := range d.steps {
		wanted[i] = s.Name
	}
	for i, name := range objectNames(wanted, "step", onlyIf(d.usesTmate(), []string{tmateContainer})) {
		d.steps[i].Container, d.steps[i].container.Name = name, name
	}
	return nil
}

// objectNames gives each wanted name a valid and distinct one that is not
// reserved. Those that are valid as they stand keep their spelling.
func objectNames(wanted []string, fallback string, reserved []string) []string {
	taken := make(map[string]bool, len(wanted))
	for _, name := range reserved {
		taken[name] = true
	}
	names, stems := make([]string, len(wanted)), make([]string, len(wanted))
	for i, name := range wanted {
		stems[i] = cmp.Or(shorten(notInName.ReplaceAllString(plainLetters(name), "-"), maxNameLength), fallback)
		// A valid name differs from its stem only if it has a run of dashes.
		isValid := name == stems[i] || strings.Contains(name, "--") && len(validation.IsDNS1123Label(name)) == 0
		if isValid && !taken[name] {
			names[i], taken[name] = name, true
		}
	}
	last := map[string]int{}
	for i, stem := range stems {
		for name := stem; names[i] == ""; {
			if !taken[name] {
				names[i], taken[name] = name, true
				break
			}
			last[stem]++
			suffix := "-" + strconv.Itoa(last[stem]+1)
			name = shorten(stem, maxNameLength-len(suffix)) + suffix
		}
	}
	return names
}

// plainLetters returns lower-case letters without their accents.
func plainLetters(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFD.String(name))
}

// labelValue spells a name as existing network policies and cost reports
// expect it. Where that loses more than punctuation, a digest keeps it distinct.
func labelValue(name string) string {
	value := strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(name), "-"), "-_")
	isASCII := utf8.RuneCountInString(name) == len(name)
	if name == "" || (value != "" && isASCII && len(value) <= maxNameLength) {
		return value
	}
	sum := digest(name)
	return strings.TrimPrefix(shorten(value, maxNameLength-len(sum)-1)+"-"+sum, "-")
}

// secretKey is the key under which the pod's Secret holds a pipeline's secret.
// No secret can get the key of another.
func secretKey(name string) string {
	if len(validation.IsConfigMapKey(name)) == 0 && !strings.HasPrefix(name, "_") {
		return name
	}
	return "_" + shorten(notInName.ReplaceAllString(strings.ToLower(name), "-"), maxNameLength) + "." + digest(name)
}

func digest(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:8])
}

// shorten cuts ASCII text to a length, with no punctuation at either end.
func shorten(text string, length int) string {
	text = strings.Trim(text, "-_")
	return strings.TrimRight(text[:min(length, len(text))], "-_")
}
