package command

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/alecthomas/kingpin/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

const hiddenValue = "******"

func registerCompile(app *kingpin.Application, s streams) {
	cmd := app.Command("compile", "Print the Kubernetes objects that a pipeline becomes, with secrets hidden. Needs no cluster.")
	output := cmd.Flag("output", "yaml, or json for one List.").Short('o').Default("yaml").Enum("yaml", "json")
	f := addPipelineFlags(cmd)
	cmd.Action(func(*kingpin.ParseContext) error { return compile(context.Background(), s, f, *output) })
}

func compile(ctx context.Context, s streams, f *pipelineFlags, output string) error {
	cfg, job, err := f.loadPreview(ctx, s)
	if err != nil {
		return err
	}
	in, err := intake.New(cfg).Read(ctx, job)
	if err != nil {
		return err
	}
	p, err := compilePreview(in)
	if err != nil {
		return err
	}
	s.warn(slices.Concat(cfg.LikelyMistakes(), planWarnings(p, nil))...)
	s.noteLeftOut(in)
	s.previewCache(cfg, p)
	if p.Pod == nil {
		s.warn(noStepWouldRun)
	}
	if output == "json" {
		return writeJSON(s.out, objectList{APIVersion: "v1", Kind: "List", Items: objects(p)})
	}
	if _, err := io.WriteString(s.out, lateImages(p)); err != nil {
		return err
	}
	return writeYAML(s.out, objects(p))
}

type objectList struct {
	APIVersion string           `json:"apiVersion"`
	Kind       string           `json:"kind"`
	Items      []runtime.Object `json:"items"`
}

// objects lists the plan's objects in the order in which they are made.
func objects(p *plan.Plan) []runtime.Object {
	list := []runtime.Object{}
	if p.Namespace != nil {
		list = append(list, p.Namespace)
	}
	if p.Pod != nil {
		list = append(list, p.Pod)
	}
	for _, secret := range p.Secrets {
		list = append(list, readable(secret))
	}
	return list
}

// lateImages is a YAML comment with the images that the pod does not show.
func lateImages(p *plan.Plan) string {
	var lines strings.Builder
	for _, step := range p.Steps {
		if step.Start.Late {
			fmt.Fprintf(&lines, "#   %s: %q\n", step.Container, step.Image)
		}
	}
	if lines.Len() == 0 {
		return ""
	}
	return "# These containers start as the placeholder, and get their image later:\n" + lines.String()
}

// readable returns a Secret as text, without its hidden values.
func readable(secret plan.Secret) *corev1.Secret {
	shown := secret.Object.DeepCopy()
	shown.Data, shown.StringData = nil, map[string]string{}
	for key, value := range secret.Object.Data {
		shown.StringData[key] = string(value)
	}
	for _, key := range secret.Hidden {
		shown.StringData[key] = hiddenValue
	}
	if shown.Type == corev1.SecretTypeDockerConfigJson {
		// The API server takes only JSON here, even in a dry run.
		shown.StringData[corev1.DockerConfigJsonKey] = `{"auths":{},"hidden":"` + hiddenValue + `"}`
	}
	return shown
}

func writeYAML(w io.Writer, objects []runtime.Object) error {
	separator := ""
	for _, object := range objects {
		text, err := yaml.Marshal(object)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "%s%s", separator, text); err != nil {
			return err
		}
		separator = "---\n"
	}
	return nil
}
