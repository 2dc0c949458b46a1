package main

import (
	"os/exec"
	"regexp"
	"strconv"
)

var compileResult = regexp.MustCompile(`(?m)^BenchmarkCompile/(\d+)\S*\s+\d+\s+(\S+) ns/op`)

// compile runs the compiler's own benchmark, which needs the runner's source.
func (b *bench) compile(r runner) {
	if r.source == "" {
		b.t.Logf("compile leaves out %s: it needs the source, so set %s to a commit", r.binary, otherVariable)
		return
	}
	output, err := exec.Command("go", "test", "-C", r.source, "./compiler", "-run=^$", "-bench=^BenchmarkCompile$", "-benchtime=300ms").CombinedOutput()
	matches := compileResult.FindAllStringSubmatch(string(output), -1)
	if err != nil || matches == nil {
		b.t.Fatalf("BenchmarkCompile gave no result (%v):\n%s", err, output)
	}
	for _, match := range matches {
		nanoseconds, err := strconv.ParseFloat(match[2], 64)
		b.must(err)
		b.results.add(figure{label: "compiling " + match[1] + " steps", unit: "ms"}, r.column, nanoseconds/1e6)
	}
}
