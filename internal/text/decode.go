package text

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns a file's bytes as UTF-8 with no byte-order mark. Bytes that begin with no mark stay as they are.
func Decode(data []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // malformed UTF-16 becomes U+FFFD, not an error
	return decoded
}
