package usage

import "github.com/dronerunnerkube/drone-runner-kube/internal/sizing"

// Line is the one line that ends a step's log, without a newline.
func Line(Step) string { return "" }

// Advice is several lines without a last newline, or "" if there is none.
func Advice(Step) string { return "" }

// Suggest is the report of exec --suggest. It ends with a newline.
func Suggest([]Step, sizing.Result) string { return "" }
