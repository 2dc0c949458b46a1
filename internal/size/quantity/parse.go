package quantity

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

const (
	bytesExample = "write a size such as 512MiB or 1.5GiB"
	countExample = "write a whole number, such as 1"

	// This and the two digits of an exponent keep the exact arithmetic small.
	maxTextLength = 64
)

var (
	errUnreadable = errors.New("cannot be read")
	errNegative   = errors.New("is negative")
	errTooLarge   = errors.New("is too large")
	errFraction   = errors.New("is not a whole number")
	errNoUnit     = errors.New("has a fraction but no unit")

	spelling = regexp.MustCompile(`^([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?)[\s\p{Zs}]*([a-zA-Z]*)$`)
	byteUnit = regexp.MustCompile(`^(?:([kmgtpe])i?)?b?$`)
)

// ParseBytes reads a size. A bare number is bytes, and every suffix is binary in
// any letter case: 100m, 100MB and 100Mi are the same.
func ParseBytes(text string) (int64, error) {
	n, err := read(text)
	if err != nil {
		return 0, refuse(text, err, bytesExample)
	}
	unit, known := unitSize(n.unit)
	if !known {
		return 0, refuse(text, errUnreadable, bytesExample)
	}
	if unit == 1 && !n.value.IsInt() {
		return 0, refuse(text, errNoUnit, bytesExample)
	}
	n.scale(unit)
	size, err := n.roundUp()
	if err != nil {
		return 0, refuse(text, err, bytesExample)
	}
	return size, nil
}

func unitSize(suffix string) (size int64, known bool) {
	match := byteUnit.FindStringSubmatch(strings.ToLower(suffix))
	switch {
	case match == nil:
		return 0, false
	case match[1] == "":
		return 1, true
	}
	return KiB << (10 * strings.Index("kmgtpe", match[1])), true
}

// ParseExtended reads an amount of an extended resource: bytes for hugepages,
// which must fill whole pages, and a whole number for all others.
func ParseExtended(name, text string) (int64, error) {
	if IsHugePages(name) {
		return parseHugePages(name, text)
	}
	n, err := read(text)
	switch {
	case err != nil:
		return 0, refuse(text, err, countExample)
	case n.unit != "" || !n.value.IsInt():
		return 0, refuse(text, errFraction, countExample)
	}
	count, err := n.roundUp()
	if err != nil {
		return 0, refuse(text, err, countExample)
	}
	return count, nil
}

const hugePagesPrefix = "hugepages-"

// IsHugePages reports whether an extended resource is counted in bytes.
func IsHugePages(name string) bool { return strings.HasPrefix(name, hugePagesPrefix) }

func parseHugePages(name, text string) (int64, error) {
	page, err := ParseBytes(strings.TrimPrefix(name, hugePagesPrefix))
	if err != nil || page == 0 {
		return 0, refuse(name, errors.New("names no page size"), "write hugepages-2Mi or hugepages-1Gi")
	}
	size, err := ParseBytes(text)
	if err != nil {
		return 0, err
	}
	if size%page != 0 {
		return 0, refuse(text, errors.New("is not a whole number of pages"), "write a multiple of "+FormatBytes(page))
	}
	return size, nil
}

// number is a text taken apart. Its value is exact, so that 0.07 cores are 70
// millicores and no size overflows unseen.
type number struct {
	value        *big.Rat
	digits, unit string
}

func read(text string) (number, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return number{value: new(big.Rat)}, nil
	}
	if len(text) > maxTextLength {
		return number{}, errors.New("is too long")
	}
	match := spelling.FindStringSubmatch(text)
	if match == nil {
		return number{}, errUnreadable
	}
	value, ok := new(big.Rat).SetString(match[1])
	if !ok {
		return number{}, errUnreadable
	}
	if value.Sign() < 0 {
		return number{}, errNegative
	}
	return number{value: value, digits: match[1], unit: match[2]}, nil
}

func (n number) scale(factor int64) { n.value.Mul(n.value, big.NewRat(factor, 1)) }

// roundUp never turns a tiny amount into zero, which would mean not set.
func (n number) roundUp() (int64, error) {
	whole := new(big.Int).Quo(n.value.Num(), n.value.Denom())
	if !n.value.IsInt() {
		whole.Add(whole, big.NewInt(1))
	}
	if !whole.IsInt64() {
		return 0, errTooLarge
	}
	return whole.Int64(), nil
}

func refuse(text string, cause error, example string) error {
	if len(text) > maxTextLength {
		text = strings.ToValidUTF8(text[:maxTextLength], "") + "..."
	}
	return fmt.Errorf("%q %w: %s", text, cause, example)
}
