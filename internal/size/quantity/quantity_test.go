package quantity

import (
	"math"
	"strconv"
	"strings"
	"testing"
)

func TestCPUIsMillicoresUnlessItHasADecimalPoint(t *testing.T) {
	for text, want := range map[string]int64{
		"": 0, "0": 0, "500": 500, " 500\r\n": 500, "0500": 500, "+500": 500, "500m": 500, "500 m": 500, "2m": 2, "17": 17,
		"0.5": 500, ".5": 500, "2.0": 2000, "2.": 2000, "0.07": 70, "0.0001": 1, "1.5m": 2, "5e-1": 500,
		"9223372036854775807": math.MaxInt64,
	} {
		if got, warning, err := ParseCPU(text); got != want || warning != "" || err != nil {
			t.Errorf("ParseCPU(%q) = %d, %q, %v; want %d", text, got, warning, err, want)
		}
	}
}

func TestABareCPUUnderTenIsCoresExceptInAFloor(t *testing.T) {
	for text, want := range map[string]struct {
		cpu, floor int64
		doubtful   bool
	}{
		"1": {1000, 1, false}, " +4 ": {4000, 4, false}, "9": {9000, 9, false}, "10": {10, 10, true}, "16": {16, 16, true},
	} {
		if got, warning, err := ParseCPU(text); got != want.cpu || (warning != "") != want.doubtful || err != nil {
			t.Errorf("ParseCPU(%q) = %d, %q, %v", text, got, warning, err)
		}
		got, warning, err := ParseCPUFloor(text)
		if got != want.floor || err != nil || !strings.HasSuffix(warning, "write "+strconv.FormatInt(want.floor*1000, 10)) {
			t.Errorf("ParseCPUFloor(%q) = %d, %q, %v", text, got, warning, err)
		}
	}
}

func TestASpeltCPUIsANumberThatReadsBack(t *testing.T) {
	for want := range int64(2000) {
		text := CPU.Spell(want)
		_, notANumber := strconv.ParseFloat(text, 64)
		if got, warning, err := ParseCPU(text); got != want || warning != "" || err != nil || notANumber != nil {
			t.Errorf("%dm is spelt %q, which reads as %d, %q, %v", want, text, got, warning, err)
		}
	}
}

func TestEverySizeSuffixIsBinary(t *testing.T) {
	for want, texts := range map[int64][]string{
		0:          {"", "0", "0Gi", "-0"},
		100 * MiB:  {"104857600", "104857600B", "100Mi", "100MiB", "100MB", "100M", "100m", "100mIb", "102400k", "\t100 MiB ", "100\u00a0MiB"},
		1536 * MiB: {"1.5Gi", "1.5 GB"},
		GiB:        {"1 GiB", "1g"},
		1000000000: {"1e9", "1E+09"},
		2 * TiB:    {"2Ti"},
		7 * EiB:    {"7E"},
		GiB/10 + 1: {"0.1Gi"},
		10:         {"010"},
	} {
		for _, text := range texts {
			if got, err := ParseBytes(text); got != want || err != nil {
				t.Errorf("ParseBytes(%q) = %d, %v; want %d", text, got, err, want)
			}
		}
	}
}

func TestExtendedResourcesAreCountsAndHugePagesAreSizes(t *testing.T) {
	for _, c := range []struct {
		name, text string
		want       int64
	}{{"nvidia.com/gpu", "2", 2}, {"nvidia.com/gpu", "1.0", 1}, {"hugepages-2Mi", "100Mi", 100 * MiB}} {
		if got, err := ParseExtended(c.name, c.text); got != c.want || err != nil {
			t.Errorf("ParseExtended(%q, %q) = %d, %v; want %d", c.name, c.text, got, err, c.want)
		}
	}
}

func TestABadValueIsQuotedWithItsFaultAndAnExample(t *testing.T) {
	cpu := func(text string) (int64, error) { n, _, err := ParseCPU(text); return n, err }
	gpu := func(text string) (int64, error) { return ParseExtended("nvidia.com/gpu", text) }
	pages := func(text string) (int64, error) { return ParseExtended("hugepages-2Mi", text) }
	for _, c := range []struct {
		parse       func(string) (int64, error)
		text, fault string
	}{
		{cpu, "-1", "is negative"}, {cpu, "two", "cannot be read"}, {cpu, "1Gi", "cannot be read"}, {cpu, "0,5", "cannot be read"},
		{cpu, "9223372036854775808", "is too large"}, {cpu, "9223372036854776.0", "is too large"}, {cpu, "NaN", "cannot be read"},
		{ParseBytes, "-1Gi", "is negative"}, {ParseBytes, "8Ei", "is too large"}, {ParseBytes, "1e99", "is too large"},
		{ParseBytes, "1e999999999", "cannot be read"}, {ParseBytes, "1.5", "has a fraction but no unit"}, {ParseBytes, "1ib", "cannot be read"},
		{ParseBytes, "1\x1b[2J", "cannot be read"}, {ParseBytes, "${SIZE}", "cannot be read"},
		{gpu, "0.5", "is not a whole number"}, {gpu, "500m", "is not a whole number"}, {gpu, "-1", "is negative"}, {gpu, "1e30", "is too large"},
		{pages, "3Mi", "is not a whole number of pages"},
	} {
		want := strconv.Quote(c.text) + " " + c.fault + ": write "
		if _, err := c.parse(c.text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v; want %s...", err, want)
		}
	}
}

func TestAHugeValueGetsAShortError(t *testing.T) {
	if _, err := ParseBytes(strings.Repeat("9", 1<<20)); err == nil || len(err.Error()) > 200 {
		t.Errorf("got %.300v", err)
	}
}

func TestSizesAreWrittenInTheLargestUnitThatIsExact(t *testing.T) {
	for n, want := range map[int64]string{
		0: "0B", 1023: "1023B", 4 * KiB: "4KiB", 250 * MiB: "250MiB", 1536 * MiB: "1536MiB", 3 * GiB: "3GiB",
		1536 * KiB: "1.5MiB", 1000000000: "953.67MiB", GiB + GiB/10: "1.1GiB", 10*MiB + 1: "10MiB", math.MaxInt64: "8192PiB",
	} {
		if got := FormatBytes(n); got != want {
			t.Errorf("FormatBytes(%d) = %q; want %q", n, got, want)
		}
	}
}

func TestOrFillsOnlyWhatIsNotSet(t *testing.T) {
	if got := (Amounts{CPU: 1, Storage: 3}).Or(Amounts{CPU: 9, Memory: 2}); got != (Amounts{1, 2, 3}) {
		t.Errorf("got %v", got)
	}
}

func FuzzWhatIsReadCanBeWrittenAndReadAgain(f *testing.F) {
	for _, seed := range []string{"", "500", "16", "500m", "0.5", "1 GiB", "1.5gi", "1e9", "1E", "1e-99", "-0", "-1", "7.99Ei", "9223372036854775808", "0x10", "1_000", "1/2", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if milli, _, err := ParseCPU(text); err == nil {
			if again, warning, err := ParseCPU(FormatCPU(milli)); milli < 0 || again != milli || warning != "" || err != nil {
				t.Errorf("CPU %q: %d, then %d, %q, %v", text, milli, again, warning, err)
			}
		}
		size, err := ParseBytes(text)
		if err != nil && strings.ContainsAny(err.Error(), "\n\x1b") {
			t.Errorf("the error is not one plain line: %q", err)
		}
		if err == nil && size < 7*EiB {
			again, err := ParseBytes(FormatBytes(size))
			if size < 0 || err != nil || size%MiB == 0 && again != size || math.Abs(float64(again-size)) > float64(size)/100 {
				t.Errorf("size %q: %d, then %d, %v", text, size, again, err)
			}
		}
	})
}
