package record

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"

	"github.com/drone/drone-go/drone"
)

// Details is what the Drone server said of a stage, but for its row and its secrets.
type Details struct {
	Repo   drone.Repo    `json:"repo"`
	Build  drone.Build   `json:"build"`
	System *drone.System `json:"system"`
	File   []byte        `json:"-"`
}

// encode compresses the file by itself. An extension may have put private text in it,
// which the length would give away to the author of a commit's message.
func (d Details) encode() []byte {
	d.Repo.Secret, d.Repo.Signer, d.Repo.Build = "", "", drone.Build{}
	var text bytes.Buffer
	facts, _ := json.Marshal(d) // plain data cannot fail
	compress(&text, append(facts, '\n'))
	compress(&text, d.File)
	return text.Bytes()
}

func decodeDetails(compressed []byte) *Details {
	members, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil
	}
	text, err := io.ReadAll(members)
	facts, file, _ := bytes.Cut(text, []byte("\n"))
	details := &Details{File: file}
	if err != nil || json.Unmarshal(facts, details) != nil {
		return nil
	}
	return details
}
