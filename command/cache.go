package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kingpin/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/cache"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

type cacheFlags struct {
	repo, pipeline, namespace, output, kubeconfig string
	all, dryRun                                   bool
}

type cacheAction func(ctx context.Context, s streams, f *cacheFlags, pool *cache.Pool, claims []cache.Claim) error

func registerCache(app *kingpin.Application, s streams) {
	group, f := app.Command("cache", "See and clear the builds' caches."), &cacheFlags{}
	list := group.Command("list", "List the claims that hold caches.")
	f.addTo(list)
	list.Flag("output", "text or json.").Short('o').Default("text").EnumVar(&f.output, "text", "json")
	list.Action(func(*kingpin.ParseContext) error { return f.run(s, listCaches) })

	remove := group.Command("clear", "Delete the caches of a repository or a pipeline. A build that has one keeps it until its end.")
	f.addTo(remove)
	remove.Flag("all", "Every repository's.").BoolVar(&f.all)
	remove.Flag("dry-run", "Only list them.").BoolVar(&f.dryRun)
	remove.Action(func(*kingpin.ParseContext) error {
		if f.all == (f.repo != "") {
			return errors.New("name one repository, as in: cache clear octocat/hello-world; or give --all and no repository")
		}
		return f.run(s, clearCaches)
	})
}

func (f *cacheFlags) addTo(cmd *kingpin.CmdClause) {
	cmd.Arg("repository", "As in octocat/hello-world.").SetValue(nameValue{&f.repo})
	cmd.Flag("pipeline", "Only the pipeline of this name.").PlaceHolder("NAME").SetValue(nameValue{&f.pipeline})
	cmd.Flag("namespace", "Where to look, instead of the build namespaces that the settings name.").PlaceHolder("NAME").SetValue(nameValue{&f.namespace})
	cmd.Flag("kubeconfig", "The kubeconfig file.").PlaceHolder("FILE").StringVar(&f.kubeconfig)
}

// run gives the action the claims that the flags select.
func (f *cacheFlags) run(s streams, action cacheAction) error {
	cfg, err := loadAsKubectl(withKubeconfig(f.kubeconfig))
	if err != nil {
		return err
	}
	client, log, err := s.client(cfg)
	if err != nil {
		return err
	}
	ctx, _, stopListening := onSignals()
	defer stopListening()
	pool, namespaces := cache.NewPool(client, cfg.Cache, clock.RealClock{}, log), cfg.BuildNamespaces()
	if f.namespace != "" {
		namespaces = []string{f.namespace}
	}
	var claims []cache.Claim
	for _, namespace := range namespaces {
		found, err := pool.List(ctx, namespace)
		if apierrors.IsForbidden(err) {
			return fmt.Errorf("cannot list the caches: %w. Get that permission, or name another namespace with --namespace", err)
		} else if err != nil {
			return fmt.Errorf("cannot list the caches: %w", err)
		}
		claims = append(claims, slices.DeleteFunc(found, func(c cache.Claim) bool { return !f.selects(c) })...)
	}
	if len(claims) == 0 {
		s.report("note", "no cache matches in "+cmp.Or(strings.Join(namespaces, ", "), "any namespace"))
	}
	slices.SortStableFunc(claims, func(a, b cache.Claim) int {
		return cmp.Or(cmp.Compare(a.Repo, b.Repo), cmp.Compare(a.Pipeline, b.Pipeline), cmp.Compare(a.Builds(), b.Builds()))
	})
	return action(ctx, s, f, pool, claims)
}

func (f *cacheFlags) selects(c cache.Claim) bool {
	return !c.IsGoing() && (f.repo == "" || strings.EqualFold(f.repo, c.Repo)) && cmp.Or(f.pipeline, c.Pipeline) == c.Pipeline
}

type listedCache struct {
	Repo      string    `json:"repo"`
	Pipeline  string    `json:"pipeline"`
	Platform  string    `json:"platform"`
	Builds    string    `json:"builds"`
	Bytes     int64     `json:"bytes"`
	State     string    `json:"state"`
	Used      time.Time `json:"used"`
	Namespace string    `json:"namespace"`
	Claim     string    `json:"claim"`
}

func listCaches(_ context.Context, s streams, f *cacheFlags, _ *cache.Pool, claims []cache.Claim) error {
	listed, rows := []listedCache{}, [][]string{{"repository", "pipeline", "platform", "for", "size", "state", "last used", "claim"}}
	for _, c := range claims {
		listed = append(listed, listedCache{c.Repo, c.Pipeline, c.Platform, c.Builds(), c.Size(), stateOf(c), c.Used, c.Namespace(), c.Name()})
		rows = append(rows, []string{
			text.Escape(c.Repo), text.Label(c.Pipeline), text.Label(c.Platform), text.Escape(c.Builds()), quantity.FormatBytes(c.Size()),
			stateOf(c), duration.ShortHumanDuration(max(time.Since(c.Used), 0)) + " ago", c.Namespace() + "/" + c.Name(),
		})
	}
	if f.output == "json" {
		return writeJSON(s.out, struct {
			Caches []listedCache `json:"caches"`
		}{listed})
	} else if len(claims) == 0 {
		return nil
	}
	_, err := io.WriteString(s.out, text.Table("", rows))
	return err
}

func stateOf(c cache.Claim) string {
	switch {
	case c.Holder != "":
		return "in use"
	case c.TooSmall:
		return "too small"
	case !c.IsBound():
		return "unbound"
	case c.Warm:
		return "warm"
	}
	return "empty"
}

func clearCaches(ctx context.Context, s streams, f *cacheFlags, pool *cache.Pool, claims []cache.Claim) error {
	for _, c := range claims {
		verb := "would clear"
		if !f.dryRun {
			if err := pool.Clear(ctx, c); err != nil {
				return fmt.Errorf("cannot delete the claim %s/%s: %w", c.Namespace(), c.Name(), err)
			}
			verb = "cleared"
		}
		_, err := fmt.Fprintf(s.out, "%s %s/%s: pipeline %s of %s, for %s\n", verb, c.Namespace(), c.Name(), text.Quote(c.Pipeline), text.Escape(c.Repo), text.Escape(c.Builds()))
		if err != nil {
			return err
		}
	}
	return nil
}
