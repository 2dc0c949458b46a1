package history

import (
	"net/url"
	"strconv"
)

// BuildURL gives the page of a build, from that of its repository. It is empty unless that is a web address, as anyone who can write a history can write any.
func BuildURL(link string, build int64) string {
	page, err := url.Parse(link)
	if err != nil || build < 1 || page.Host == "" || page.Scheme != "http" && page.Scheme != "https" {
		return ""
	}
	return link + "/" + strconv.FormatInt(build, 10)
}

// BuildURL gives the page of one of the pipeline's builds on the Drone server, or "" if that is not known.
func (p *Pipeline) BuildURL(build int64) string { return BuildURL(p.Link, build) }
