package dashboard

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
)

const (
	reportPath = "/report"
	stepPath   = "/report/step"
	// firstRows is how many rows a list has until the reader asks for more.
	firstRows = 15
)

// address names a page of the report, in the words of its URL's query. Names go there and not in the path, where they could hold a slash or be "..".
type address struct {
	by, rank, since, top, output string
	owner, repo                  string
	// step is nil unless this is a step's page.
	step *stepName
}

type stepName struct{ pipeline, platform, name string }

func addressOf(u *url.URL) address {
	q := u.Query()
	at := address{by: q.Get("by"), rank: q.Get("rank"), since: q.Get("since"), top: q.Get("top"), output: q.Get("output"), owner: q.Get("owner"), repo: q.Get("repo")}
	if u.Path == stepPath {
		at.step = &stepName{q.Get("pipeline"), q.Get("platform"), q.Get("step")}
	}
	return at
}

func (a address) String() string {
	u, q := url.URL{Path: reportPath}, url.Values{}
	set := func(key, value string) {
		if value != "" {
			q.Set(key, value)
		}
	}
	set("by", a.by)
	set("rank", a.rank)
	set("since", a.since)
	set("top", a.top)
	set("output", a.output)
	set("owner", a.owner)
	set("repo", a.repo)
	if a.step != nil {
		u.Path = stepPath
		set("pipeline", a.step.pipeline)
		set("platform", a.step.platform)
		set("step", a.step.name)
	}
	u.RawQuery = q.Encode()
	return u.String()
}

func (a address) query() (q report.Query, err error) {
	q = report.Query{By: report.By(a.by), Rank: report.Rank(a.rank), Owner: a.owner, Repo: a.repo}
	if a.output == "" {
		q.Top = firstRows
	}
	if a.top != "" {
		q.Top, err = strconv.Atoi(a.top)
		if err != nil || q.Top < 0 {
			return q, fmt.Errorf("%.64q is not a number of rows: write one such as 50, or 0 for all", a.top)
		}
	}
	if a.output != "" && a.output != "csv" && a.output != "json" {
		return q, fmt.Errorf("%.64q is not an output: write csv or json", a.output)
	}
	q.Since, err = report.ParseSince(cmp.Or(a.since, report.DefaultSince))
	if err != nil {
		return q, err
	}
	return q, q.Check()
}

func (a address) ranked(text string, by report.By) link {
	now := report.Query{By: report.By(a.by), Rank: report.Rank(a.rank), Owner: a.owner, Repo: a.repo}.Ranking()
	return link{Text: text, URL: address{by: string(by), rank: a.rank, since: a.since, owner: a.owner}.String(), Current: by == now}
}

// orders lead to the same owner or repository, at each order's own first level.
func (a address) orders() []link {
	order := func(text, rank string, current bool) link {
		return link{Text: text, URL: address{rank: rank, since: a.since, owner: a.owner, repo: a.repo}.String(), Current: current}
	}
	byTime := a.rank == string(report.MostTime)
	return []link{order("Waste", "", !byTime), order("Time", string(report.MostTime), byTime)}
}

func (a address) periods() (links []link) {
	for _, days := range []int{1, 7, 30} {
		other := a
		other.since = strconv.Itoa(days) + "d"
		links = append(links, link{Text: report.Counted(days, "day"), URL: other.String(), Current: other.since == cmp.Or(a.since, report.DefaultSince)})
	}
	return links
}

// trail leads back up from this page.
func (a address) trail() (links []link) {
	if a.owner != "" || a.repo != "" {
		links = append(links, link{Text: "All owners", URL: address{rank: a.rank, since: a.since}.String()})
	}
	owner := report.OwnerOf(a.repo)
	if a.repo != "" {
		links = append(links, link{Text: owner, URL: address{rank: a.rank, since: a.since, owner: owner}.String()})
	}
	if a.step != nil {
		links = append(links, link{Text: a.repo, URL: address{rank: a.rank, since: a.since, repo: a.repo}.String()})
	}
	return links
}
