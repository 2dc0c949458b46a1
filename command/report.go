package command

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"golang.org/x/term"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
)

const (
	// tableRows fit on a screen.
	tableRows = 10
	// pipeWidth is that of a table that goes to no terminal.
	pipeWidth = 100
)

type reportFlags struct {
	by, rank, since, owner, repo, output string
	top                                  uint32
	topSet                               bool
	cpuPrice, memoryPrice                string
	namespace, kubeconfig                string
}

func registerReport(app *kingpin.Application, s streams) {
	cmd := app.Command("report", "Rank owners, repositories, pipelines or steps by their waste or their time, and show what to resize and why builds fail.")
	f := &reportFlags{}
	cmd.Flag("by", "owner, repo, pipeline or step. The default is owner, pipeline for time, or the level below --owner or --repo.").PlaceHolder("owner").EnumVar(&f.by, "owner", "repo", "pipeline", "step")
	cmd.Flag("rank", "waste or time.").Default("waste").EnumVar(&f.rank, "waste", "time")
	cmd.Flag("since", "The period, such as 36h or 30d. It is rounded up to whole days of UTC.").Default(report.DefaultSince).StringVar(&f.since)
	cmd.Flag("owner", "Only this owner's repositories.").PlaceHolder("OWNER").StringVar(&f.owner)
	cmd.Flag("repo", "Only this repository.").PlaceHolder("OWNER/NAME").StringVar(&f.repo)
	cmd.Flag("top", "How many rows to show, or 0 for all. The default is 10 in a table, and otherwise all.").PlaceHolder("N").IsSetByUser(&f.topSet).Uint32Var(&f.top)
	cmd.Flag("output", "table, json or csv.").Short('o').Default("table").EnumVar(&f.output, "table", "json", "csv")
	cmd.Flag("price-cpu", "The price of a core-hour, such as 0.04.").PlaceHolder("PRICE").StringVar(&f.cpuPrice)
	cmd.Flag("price-memory", "The price of a GiB-hour, such as 0.005.").PlaceHolder("PRICE").StringVar(&f.memoryPrice)
	cmd.Flag("namespace", "Where the history is kept, instead of DRONE_STATE_NAMESPACE.").PlaceHolder("NAME").StringVar(&f.namespace)
	cmd.Flag("kubeconfig", "The kubeconfig file.").PlaceHolder("FILE").StringVar(&f.kubeconfig)
	cmd.Action(func(*kingpin.ParseContext) error { return runReport(s, f) })
}

func runReport(s streams, f *reportFlags) error {
	cfg, err := loadAsKubectl(withKubeconfig(f.kubeconfig))
	if err != nil {
		return err
	}
	cfg.Namespace.State = cmp.Or(f.namespace, cfg.Namespace.State)
	query, err := f.query(cfg)
	if err != nil {
		return err
	}
	client, log, err := s.client(cfg)
	if err != nil {
		return err
	}
	ctx, _, release := onSignals()
	defer release()
	r, err := report.Build(ctx, store.New(client, cfg.StateNamespace(), clock.RealClock{}, log), query)
	if err != nil {
		return err
	}
	return s.writeReport(r, f.output, cfg)
}

func (f *reportFlags) query(cfg *config.Config) (q report.Query, err error) {
	q = report.Query{By: report.By(f.by), Rank: report.Rank(f.rank), Now: time.Now(), Owner: f.owner, Repo: f.repo, Top: int(f.top), Prices: report.PricesOf(cfg)}
	if !f.topSet && f.output == "table" {
		q.Top = tableRows
	}
	q.Since, err = report.ParseSince(f.since)
	if err != nil {
		return q, inFlag("since", err)
	}
	return q, cmp.Or(inFlag("price-cpu", readPrice(f.cpuPrice, &q.Prices.CPU)), inFlag("price-memory", readPrice(f.memoryPrice, &q.Prices.Memory)))
}

func readPrice(text string, price *float64) error {
	if text == "" {
		return nil
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if isPrice := err == nil && n >= 0 && n <= 1e9; !isPrice {
		return fmt.Errorf("%.64q is not a price: write a number such as 0.04, with no currency", text)
	}
	*price = n
	return nil
}

// writeReport keeps standard output fit for a program to read, also where there is nothing to report.
func (s streams) writeReport(r *report.Report, output string, cfg *config.Config) (err error) {
	if len(r.Rows) == 0 {
		s.report("note", r.WhyEmpty(cfg).String())
	}
	for _, gap := range r.Gaps(cfg) {
		s.report("note", gap.String())
	}
	switch {
	case output == "json":
		return r.WriteJSON(s.out)
	case output == "csv":
		s.report("note", r.Notes...)
		return r.WriteCSV(s.out)
	case len(r.Rows) > 0:
		_, err = io.WriteString(s.out, r.Table(widthOf(s.out)))
	}
	return err
}

func widthOf(out io.Writer) int {
	if file, ok := out.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			return width
		}
	}
	return pipeWidth
}
