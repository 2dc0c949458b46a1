package kubelog

import (
	"cmp"
	"encoding/binary"
	"slices"
)

const (
	// remembered bounds the history. A line that is no newer than one that was forgotten counts as seen.
	remembered = 16_384
	packLength = 128
)

// history has the stamps of the last lines, each with the last nth that was seen.
// Each running step has one, so all but the latest are packed, in about 4 bytes for 16.
type history struct {
	// latest is in the order of the stamps.
	latest []position
	packs  []pack
	// The stamps of the newest line, and of the newest that was forgotten. They are 0 while there is none.
	newest, forgotten int64
}

// pack has positions in order, as varints: the step from the stamp before, and nth.
type pack struct {
	first, last int64
	data        []byte
}

func (h *history) empty() bool { return h.newest == 0 }

func (h *history) find(stamp int64) (index int, found bool) {
	return slices.BinarySearchFunc(h.latest, stamp, func(line position, stamp int64) int { return cmp.Compare(line.stamp, stamp) })
}

func (h *history) has(line position) bool {
	if line.stamp > h.newest {
		return false
	}
	if index, found := h.find(line.stamp); found {
		return line.nth <= h.latest[index].nth
	}
	return line.stamp <= h.forgotten || slices.ContainsFunc(h.packs, func(p pack) bool { return p.has(line) })
}

func (h *history) add(line position) {
	h.newest = max(h.newest, line.stamp)
	index, found := h.find(line.stamp)
	if found {
		h.latest[index].nth = max(h.latest[index].nth, line.nth)
		return
	}
	h.latest = slices.Insert(h.latest, index, line)
	if len(h.latest) < 2*packLength {
		return
	}
	h.packs = append(h.packs, newPack(h.latest[:packLength]))
	h.latest = slices.Delete(h.latest, 0, packLength)
	if len(h.packs)*packLength > remembered {
		h.forgetOldest()
	}
}

// forgetOldest goes by the stamps, since a node's clock may be set back.
func (h *history) forgetOldest() {
	oldest := 0
	for i, p := range h.packs {
		if p.last < h.packs[oldest].last {
			oldest = i
		}
	}
	h.forgotten = max(h.forgotten, h.packs[oldest].last)
	h.packs = slices.Delete(h.packs, oldest, oldest+1)
}

func newPack(lines []position) pack {
	p := pack{first: lines[0].stamp, last: lines[0].stamp}
	data := make([]byte, 0, packLength*8)
	for _, line := range lines {
		data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(line.stamp-p.last)), uint64(line.nth))
		p.last = line.stamp
	}
	p.data = slices.Clone(data)
	return p
}

func (p pack) has(line position) bool {
	if line.stamp < p.first || line.stamp > p.last {
		return false
	}
	for stamp, rest := p.first, p.data; ; {
		step, stepSize := binary.Uvarint(rest)
		nth, nthSize := binary.Uvarint(rest[stepSize:])
		stamp += int64(step)
		if stamp >= line.stamp {
			return stamp == line.stamp && uint64(line.nth) <= nth
		}
		rest = rest[stepSize+nthSize:]
	}
}
