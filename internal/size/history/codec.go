package history

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"time"
	"unicode/utf8"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

var (
	errChecksum = errors.New("its checksum is wrong")
	errShape    = errors.New("it is cut short, or has a figure beyond its bounds")
)

// codec either writes or reads varints, so that one function for each type states
// its layout and its bounds for both. Writing brings a figure within its bounds,
// and reading refuses one that is not. A report reads tens of millions of them,
// which is why this is not JSON.
type codec struct {
	data            []byte
	reading, failed bool
}

func encode(layout func(*codec)) []byte {
	var c codec
	layout(&c)
	return binary.BigEndian.AppendUint32(c.data, crc32.ChecksumIEEE(c.data))
}

func decode(data []byte, layout func(*codec)) error {
	end := len(data) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return errChecksum
	}
	c := codec{data: data[:end], reading: true}
	layout(&c)
	if c.failed || len(c.data) > 0 {
		return errShape
	}
	return nil
}

// pass writes n and gives it back, or gives what it reads.
func (c *codec) pass(n, limit int64) int64 {
	if !c.reading {
		n = min(max(n, 0), limit)
		c.data = binary.AppendUvarint(c.data, uint64(n))
		return n
	}
	if len(c.data) > 0 && int64(c.data[0]) <= min(limit, math.MaxInt8) { // most figures take one byte
		n, c.data = int64(c.data[0]), c.data[1:]
		return n
	}
	read, length := binary.Uvarint(c.data)
	if length <= 0 || read > uint64(limit) {
		c.data, c.failed = nil, true
		return 0
	}
	c.data = c.data[length:]
	return int64(read)
}

// set changes nothing while writing, as others may be reading the value.
func set[T any](c *codec, field *T, value T) {
	if c.reading {
		*field = value
	}
}

func number[T ~int | ~int64](c *codec, n *T, limit T) { set(c, n, T(c.pass(int64(*n), int64(limit)))) }

// length is that of something of which each element takes at least a byte, which bounds what a reader allocates.
func (c *codec) length(n, limit int) int {
	if c.reading {
		limit = min(limit, len(c.data)-1)
	}
	return int(c.pass(int64(n), int64(max(limit, 0))))
}

func list[T any](c *codec, items *[]T, limit int, each func(*codec, *T)) {
	count := c.length(len(*items), limit)
	if c.reading && count > 0 {
		*items = make([]T, count)
	}
	for i := range count {
		each(c, &(*items)[i])
	}
}

func (c *codec) text(s *string) {
	length := c.length(len(*s), maxNameLength)
	if !c.reading {
		c.data = append(c.data, (*s)[:length]...)
		return
	}
	length = min(length, len(c.data))
	*s, c.data = string(c.data[:length]), c.data[length:]
	c.failed = c.failed || !utf8.ValidString(*s)
}

// flags packs booleans into one number, the first as its lowest bit.
func (c *codec) flags(flags ...*bool) {
	var bits int64
	for i, flag := range flags {
		if *flag {
			bits |= 1 << i
		}
	}
	bits = c.pass(bits, 1<<len(flags)-1)
	for i, flag := range flags {
		set(c, flag, bits&(1<<i) != 0)
	}
}

// size counts in KiB.
func (c *codec) size(n *int64) {
	set(c, n, c.pass((min(*n, need.MaxBytes)+quantity.KiB-1)/quantity.KiB, need.MaxBytes/quantity.KiB)*quantity.KiB)
}

// measured counts in a unit and adds 1, so that 0 is a figure that was not measured.
func (c *codec) measured(n *int64, unit, limit int64) {
	var stored int64
	if *n >= 0 {
		stored = min(*n, limit)/unit + 1
	}
	set(c, n, max((c.pass(stored, limit/unit+1)-1)*unit, -1))
}

// lastDay is in the year 2243.
const lastDay day = 100_000

func (c *codec) moment(t *time.Time) {
	set(c, t, time.Unix(c.pass(t.Unix(), lastDay.start().Unix()), 0).UTC())
}

func (c *codec) duration(d *time.Duration, limit time.Duration) {
	set(c, d, time.Duration(c.pass(d.Milliseconds(), limit.Milliseconds()))*time.Millisecond)
}

// total stores the bits of a float32, which for positive numbers are in the numbers' order.
func (c *codec) total(x *float64, limit float32) {
	bits := c.pass(int64(math.Float32bits(float32(within(*x, float64(limit))))), int64(math.Float32bits(limit)))
	set(c, x, float64(math.Float32frombits(uint32(bits))))
}
