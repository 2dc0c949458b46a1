package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const header = "workflow,task,order,peak_memory_bytes,seconds,request_memory_bytes\n"

// trace has five runs of 1000MiB, and then one of 1000MiB for 1.5 s and one of 2000MiB for 3 s. All were given 4000MiB.
func trace() string {
	text := header
	for i, run := range []string{"1048576000,9", "1048576000,9", "1048576000,9", "1048576000,9", "1048576000,9", "1048576000,1.5", "2097152000,3"} {
		text += fmt.Sprintf("ci,test,%d,%s,4194304000\n", i+1, run)
	}
	return text
}

// The learner asks for 1180MiB and then 1164MiB: (1180 × 1.5 + 1164 × 3) ÷ (1000 × 1.5 + 2000 × 3) is 0.70.
// VPA's bucket ends at 1077MB, and with its margin at 1181MiB.
const scores = `tasks: 1, scored runs: 2

rule           over    ratio  over in runs 2 to 5
as configured  0.00%   2.40   0.00%
VPA            50.00%  0.71   0.00%
this runner    50.00%  0.70   0.00%

over=50.00% ratio=0.70
`

func replayed(t *testing.T, text string) (output string, code int) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "trace.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	code = replay([]string{path}, &out, &out)
	return out.String(), code
}

func TestPlainCSVGivesTheSameScoresHoweverItWasSaved(t *testing.T) {
	replaced := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(trace()) }
	reversed := slices.Collect(strings.Lines(trace()))
	slices.Reverse(reversed[1:])
	for name, text := range map[string]string{
		"clean":                trace(),
		"Excel's UTF-8":        "\ufeff" + replaced("\n", "\r\n"),
		"exponents and quotes": replaced("1048576000", `"1048576000"`, "2097152000", "2.097152E+09"),
		"empty lines":          "\n" + replaced("\nci,test,3", "\n\nci,test,3"),
		"typed":                replaced(",", " , ", "seconds", "Seconds"),
		"sorted another way":   strings.Join(reversed, ""),
	} {
		if output, code := replayed(t, text); output != scores || code != 0 {
			t.Errorf("%s: exit code %d, and\n%s", name, code, output)
		}
	}
}

func TestTasksAreKeptApartAndMissingFiguresHaveTheirDefaults(t *testing.T) {
	// The small task is given 100MiB, and each run counts for a second: (100 + 1180) ÷ (18 + 1000).
	output, _ := replayed(t, "workflow,task,peak_memory_bytes\n"+strings.Repeat("a,test,18874368\nb,test,1048576000\n", 6))
	for _, want := range []string{"tasks: 2, scored runs: 2", "as configured (0 of the runs)  -", "over=0.00% ratio=1.26\n"} {
		if !strings.Contains(output, want) {
			t.Errorf("no %q in\n%s", want, output)
		}
	}
}

func TestVPAForgetsHalfOfARunInADay(t *testing.T) {
	const heavy, light, day = 8e9, 1e9, 86400
	for days, wantHeavy := range map[float64]bool{3: true, 4: false} { // the heavy run then weighs 1/9 and 1/17
		rule := newVPA()
		rule.observe(run{peak: heavy, start: day})
		rule.observe(run{peak: light, start: (1 + days) * day})
		if request := rule.request(0); request > heavy != wantHeavy || request < light*vpaMargin {
			t.Errorf("after %v days it requests %v", days, request)
		}
	}
}

func TestABadTraceIsRefusedWithThePlaceAndTheCure(t *testing.T) {
	for text, want := range map[string]string{
		"":                                            "header with the columns task and peak_memory_bytes",
		"task,memory\na,1\n":                          "header with the columns task and peak_memory_bytes",
		"task,peak_memory_bytes,Task\n":               `two columns named "task"`,
		header + "ci,test,1,5,1,1\n":                  "no task has more than 5 runs",
		header + "\nci,test,1,2GiB,1,\n":              `line 3: peak_memory_bytes is "2GiB": write a number`,
		header + "ci,test,1,-5,1,1\n":                 `line 2: peak_memory_bytes is "-5"`,
		header + "ci,test,1,1e400,1,1\n":              `line 2: peak_memory_bytes is "1e400"`,
		header + "ci,test,1,,1,1\n":                   "line 2: peak_memory_bytes is empty or 0",
		header + "ci,,1,5,1,1\n":                      "line 2: task is empty",
		header + "ci,test,1,1,048,576,1,1\n":          "line 2: wrong number of fields: write one cell for each column",
		header + "ci,\"test,1,5,1,1\n":                "line 2",
		"task;peak_memory_bytes;seconds\na;5;1,234":   "with commas between the cells",
		"task\tpeak_memory_bytes\na\t5\n":             "with commas between the cells",
		strings.ReplaceAll(trace(), "\n", "\r"):       "save it with LF or CRLF",
		"Our builds\n" + trace():                      "and no title",
		header + "ci,test,1,5,\"1,234\",1\n":          `line 2: seconds is "1,234"`,
		header + "ci,test,1,5,NaN,1\n":                `line 2: seconds is "NaN"`,
		"task,peak_memory_bytes,start_unix\na,5,2e12": "not milliseconds",
	} {
		if output, code := replayed(t, text); code != 1 || !strings.Contains(output, "trace.csv: ") || !strings.Contains(output, want) {
			t.Errorf("%q: exit code %d, and %q lacks %q", text, code, output, want)
		}
	}
}
