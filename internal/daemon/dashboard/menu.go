package dashboard

import (
	"bytes"
	"net/http"
)

var (
	logsItem   = []byte(`<li><a href="/logs"`)
	reportItem = []byte(`<li><a href="` + reportPath + `">Report</a></li>`)
)

// withReportInMenu adds a link to runner-go's pages, whose templates cannot be changed.
// They write all that lies between two of their actions in one call, and a pipeline's text never has a bare "<".
type withReportInMenu struct{ http.ResponseWriter }

func (w withReportInMenu) Write(text []byte) (int, error) {
	before, after, found := bytes.Cut(text, logsItem)
	if !found {
		return w.ResponseWriter.Write(text)
	}
	_, err := w.ResponseWriter.Write(bytes.Join([][]byte{before, reportItem, logsItem, after}, nil))
	return len(text), err
}
