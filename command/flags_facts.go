package command

import (
	"cmp"
	"strings"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
)

// factFlags stand in for what the Drone server would say about a build. The
// help shows those that most often matter; the manual has them all.
type factFlags struct {
	repo   drone.Repo
	build  drone.Build
	stage  drone.Stage
	system drone.System
	netrc  drone.Netrc
}

func addFactFlags(cmd *kingpin.CmdClause) *factFlags {
	f := &factFlags{}
	repo, build, stage := &f.repo, &f.build, &f.stage
	cmd.Flag("stage-name", "The pipeline to use (default: the one named default, or the only one).").PlaceHolder("NAME").StringVar(&stage.Name)
	cmd.Flag("repo-slug", "The repository.").PlaceHolder("OWNER/NAME").StringVar(&repo.Slug)
	cmd.Flag("repo-http", "The URL to clone from.").PlaceHolder("URL").StringVar(&repo.HTTPURL)
	cmd.Flag("repo-trusted", "Treat the repository as trusted.").BoolVar(&repo.Trusted)
	cmd.Flag("repo-timeout", "The build's timeout in minutes.").Default("60").Int64Var(&repo.Timeout)
	cmd.Flag("build-event", "The event, such as pull_request or tag.").Default(drone.EventPush).StringVar(&build.Event)
	cmd.Flag("commit-fork", "The fork that a pull request comes from (default: the repository itself).").PlaceHolder("OWNER/NAME").StringVar(&build.Fork)
	cmd.Flag("commit-target", "The branch.").PlaceHolder("BRANCH").StringVar(&build.Target)
	cmd.Flag("commit-ref", "The Git ref. The manual lists more --repo-*, --build-*, --commit-*, --author-*, --stage-*, --netrc-* and --system-* flags.").
		PlaceHolder("REF").StringVar(&build.Ref)

	for name, text := range f.texts() {
		cmd.Flag(name, "").Hidden().StringVar(text)
	}
	for name, number := range map[string]*int64{"repo-id": &repo.ID, "build-id": &build.ID, "build-number": &build.Number, "stage-id": &stage.ID} {
		cmd.Flag(name, "").Hidden().Default("1").Int64Var(number)
	}
	for name, moment := range f.times() {
		cmd.Flag(name, "").Hidden().Int64Var(moment)
	}
	for name, flag := range map[string]*bool{"repo-private": &repo.Private, "repo-protected": &repo.Protected, "build-debug": &build.Debug} {
		cmd.Flag(name, "").Hidden().BoolVar(flag)
	}
	cmd.Flag("build-parent", "").Hidden().Int64Var(&build.Parent)
	cmd.Flag("stage-number", "").Hidden().Default("1").IntVar(&stage.Number)
	return f
}

func (f *factFlags) texts() map[string]*string {
	repo, build, stage := &f.repo, &f.build, &f.stage
	return map[string]*string{
		"repo-namespace": &repo.Namespace, "repo-name": &repo.Name, "repo-ssh": &repo.SSHURL,
		"repo-link": &repo.Link, "repo-branch": &repo.Branch, "repo-visibility": &repo.Visibility,
		"build-action": &build.Action, "build-cron": &build.Cron, "build-target": &build.Deploy,
		"commit-sender": &build.Sender, "commit-link": &build.Link, "commit-title": &build.Title, "commit-message": &build.Message,
		"commit-before": &build.Before, "commit-after": &build.After, "commit-source": &build.Source,
		"author-login": &build.Author, "author-name": &build.AuthorName, "author-email": &build.AuthorEmail, "author-avatar": &build.AuthorAvatar,
		"stage-kind": &stage.Kind, "stage-type": &stage.Type, "stage-os": &stage.OS, "stage-arch": &stage.Arch,
		"stage-variant": &stage.Variant, "stage-kernel": &stage.Kernel,
		"netrc-machine": &f.netrc.Machine, "netrc-username": &f.netrc.Login, "netrc-password": &f.netrc.Password,
		"system-host": &f.system.Host, "system-proto": &f.system.Proto, "system-link": &f.system.Link, "system-version": &f.system.Version,
	}
}

func (f *factFlags) times() map[string]*int64 {
	return map[string]*int64{
		"repo-created": &f.repo.Created, "repo-updated": &f.repo.Updated,
		"build-created": &f.build.Created, "build-updated": &f.build.Updated,
		"stage-created": &f.stage.Created, "stage-updated": &f.stage.Updated,
	}
}

// job fills in what follows from the flags that were given.
func (f *factFlags) job(now time.Time) intake.Job {
	c := *f
	for _, moment := range c.times() {
		*moment = cmp.Or(*moment, now.Unix())
	}
	c.build.Started, c.stage.Started = now.Unix(), now.Unix()
	if owner, name, ok := strings.Cut(c.repo.Slug, "/"); ok {
		c.repo.Namespace, c.repo.Name = cmp.Or(c.repo.Namespace, owner), cmp.Or(c.repo.Name, name)
	} else if c.repo.Slug == "" && c.repo.Namespace != "" && c.repo.Name != "" {
		c.repo.Slug = c.repo.Namespace + "/" + c.repo.Name
	}
	if c.build.Event == drone.EventPullRequest {
		c.build.Fork = cmp.Or(c.build.Fork, c.repo.Slug) // the repository's own, unless a flag names a fork
	}
	return intake.Job{Repo: &c.repo, Build: &c.build, Stage: &c.stage, System: &c.system, Netrc: &c.netrc}
}
