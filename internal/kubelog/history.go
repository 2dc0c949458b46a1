package kubelog

import (
	"cmp"
	"slices"
)

// remembered bounds the history. A line that is older than all of it counts as seen.
const remembered = 16_384

// history has the stamps of the last lines, in order, each with the last nth that was seen.
type history struct {
	lines     []position
	forgotten bool
}

func (h *history) empty() bool { return len(h.lines) == 0 }

func (h *history) newest() int64 { return h.lines[len(h.lines)-1].stamp }

func (h *history) find(stamp int64) (index int, found bool) {
	if h.empty() || stamp > h.newest() {
		return len(h.lines), false
	}
	return slices.BinarySearchFunc(h.lines, stamp, func(line position, stamp int64) int { return cmp.Compare(line.stamp, stamp) })
}

func (h *history) has(line position) bool {
	index, found := h.find(line.stamp)
	if found {
		return line.nth <= h.lines[index].nth
	}
	return index == 0 && h.forgotten
}

func (h *history) add(line position) {
	index, found := h.find(line.stamp)
	if found {
		h.lines[index].nth = max(h.lines[index].nth, line.nth)
		return
	}
	h.lines = slices.Insert(h.lines, index, line)
	if len(h.lines) >= 2*remembered {
		h.lines, h.forgotten = slices.Delete(h.lines, 0, remembered), true
	}
}
