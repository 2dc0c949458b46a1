package record

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"slices"
)

// Secrets is all that was looked up for a pod. It is stored as a gob, which keeps a value's bytes as
// they are, so the names of these types' fields are part of the format.
type Secrets struct {
	List []Secret
	// Partial means that the largest were left out, for want of room.
	Partial bool
	// LostToken is the fingerprint of a clone token that the pod has and no runner knows, as in a pod of format 2 or 3.
	LostToken string
}

// Secret is one value that was looked up.
type Secret struct {
	Kind SecretKind
	// Name is the host of a login, and otherwise the name of the secret or variable.
	Name        string
	User, Value Padded
	// Missing says why a NamedSecret has no Value.
	Missing string
}

// SecretKind says what a Secret is for.
type SecretKind string

// The kinds of secrets.
const (
	CloneLogin     SecretKind = "clone"
	RegistryLogin  SecretKind = "registry"
	NamedSecret    SecretKind = "secret"
	Variable       SecretKind = "variable"
	MaskedVariable SecretKind = "masked variable"
)

// Padded is a text that is stored in whole blocks. Each is padded by itself and none is compressed,
// so whoever chooses one value learns no more of another than the number of its blocks.
type Padded string

const (
	block = 128
	// endMark stands between a text and the zeros that fill its last block.
	endMark = 0x80
)

func (p Padded) size() int { return (len(p)/block + 1) * block }

// GobEncode pads the text.
func (p Padded) GobEncode() ([]byte, error) {
	blocks := make([]byte, p.size())
	blocks[copy(blocks, p)] = endMark
	return blocks, nil
}

// GobDecode takes the padding off.
func (p *Padded) GobDecode(blocks []byte) error {
	end := bytes.LastIndexByte(blocks, endMark)
	if end < 0 {
		return errors.New("a value has no padding")
	}
	*p = Padded(blocks[:end])
	return nil
}

// size is at least what the secret adds to a gob.
func (s Secret) size() int {
	const framing = 24
	size := framing + len(s.Kind) + len(s.Name) + len(s.Missing) + s.Value.size()
	if s.User != "" {
		size += s.User.size()
	}
	return size
}

// encode leaves out the largest secrets until the rest fit. The clone's login stays, as it is the likeliest to change.
func (s Secrets) encode(capacity int) []byte {
	const typesAndFlags = 512
	excess := typesAndFlags - capacity
	for _, secret := range s.List {
		excess += secret.size()
	}
	omitted := map[Secret]bool{}
	for _, secret := range slices.SortedStableFunc(slices.Values(s.List), func(a, b Secret) int { return cmp.Compare(b.size(), a.size()) }) {
		if excess > 0 && secret.Kind != CloneLogin {
			omitted[secret], s.Partial = true, true
			excess -= secret.size()
		}
	}
	s.List = slices.DeleteFunc(slices.Clone(s.List), func(secret Secret) bool { return omitted[secret] })
	var text bytes.Buffer
	_ = gob.NewEncoder(&text).Encode(s) // plain data, written to memory
	return text.Bytes()
}

func decodeSecrets(text []byte) *Secrets {
	secrets := &Secrets{}
	if gob.NewDecoder(bytes.NewReader(text)).Decode(secrets) != nil {
		return nil
	}
	return secrets
}
