package kubelog

import (
	"cmp"
	"encoding/binary"
	"slices"
)

const (
	// maxSeen bounds the lines that are remembered. A line that is no newer than one that was forgotten counts as seen.
	maxSeen    = 16_384
	packLength = 128
)

// seenLines has the stamps of the last lines, each with the last nth that was seen.
// Each running step has one, so all but the latest are packed, which takes about 4 bytes for a line instead of 16.
type seenLines struct {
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

func (s *seenLines) empty() bool { return s.newest == 0 }

func (s *seenLines) find(stamp int64) (index int, found bool) {
	return slices.BinarySearchFunc(s.latest, stamp, func(line position, stamp int64) int { return cmp.Compare(line.stamp, stamp) })
}

func (s *seenLines) has(line position) bool {
	if line.stamp > s.newest {
		return false
	}
	if index, found := s.find(line.stamp); found {
		return line.nth <= s.latest[index].nth
	}
	return line.stamp <= s.forgotten || slices.ContainsFunc(s.packs, func(p pack) bool { return p.has(line) })
}

func (s *seenLines) add(line position) {
	s.newest = max(s.newest, line.stamp)
	index, found := s.find(line.stamp)
	if found {
		s.latest[index].nth = max(s.latest[index].nth, line.nth)
		return
	}
	s.latest = slices.Insert(s.latest, index, line)
	if len(s.latest) < 2*packLength {
		return
	}
	s.packs = append(s.packs, newPack(s.latest[:packLength]))
	s.latest = slices.Delete(s.latest, 0, packLength)
	if len(s.packs)*packLength > maxSeen {
		s.forgetOldest()
	}
}

// forgetOldest goes by the stamps, since a node's clock may be set back.
func (s *seenLines) forgetOldest() {
	oldest := 0
	for i, p := range s.packs {
		if p.last < s.packs[oldest].last {
			oldest = i
		}
	}
	s.forgotten = max(s.forgotten, s.packs[oldest].last)
	s.packs = slices.Delete(s.packs, oldest, oldest+1)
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
