package compiler

import (
	"slices"
	"strconv"
	"time"
)

func onlyIf[T any](keep bool, value T) (kept T) {
	if keep {
		return value
	}
	return kept
}

func isTrue(flag *bool) bool { return flag != nil && *flag }

// distinct sorts the words, and drops repeated and empty ones.
func distinct(words []string) []string {
	words = slices.DeleteFunc(words, func(word string) bool { return word == "" })
	slices.Sort(words)
	return slices.Compact(words)
}

func unix(t time.Time) string { return strconv.FormatInt(t.Unix(), 10) }

// seconds rounds up.
func seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }
