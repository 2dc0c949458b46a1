package script

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Exec gives the command that runs a program with exactly these arguments, the first of which is its name.
func Exec(arguments []string, windows bool) string {
	words := []string{"exec"}
	if windows {
		words = []string{"&"}
	}
	for _, argument := range arguments {
		switch {
		case windows:
			argument = powershellQuote(argument)
		case !plainWord.MatchString(argument):
			argument = shellQuote(argument)
		}
		words = append(words, argument)
	}
	return strings.Join(words, " ")
}
