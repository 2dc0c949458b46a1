package failure

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Refusal explains why the API server did not make or change an object.
// A pod needs secrets Secrets at once.
func Refusal(err error, what, namespace string, secrets int) *Failure {
	words := err.Error()
	if _, rest, found := strings.Cut(words, " is forbidden: "); found {
		words = rest
	}
	if quota := quotaWords.FindStringSubmatch(words); quota != nil {
		return overQuota(quota[1], quota[2], quota[3], quota[4], secrets)
	}
	refusal := New(Refused, sentence("Kubernetes refused %s in namespace %s: %s", what, namespace, words), refusalCure(err, words))
	refusal.AboveLimit, refusal.DefaultLimit = overDefault.MatchString(words), limitsIn(words)
	return refusal
}

var namedLimit = regexp.MustCompile(`must be less than or equal to (\S+) limit of ([0-9.]+[A-Za-z]*)`)

func limitsIn(words string) (limits quantity.Amounts) {
	for _, match := range namedLimit.FindAllStringSubmatch(words, -1) {
		limit, err := resource.ParseQuantity(match[2])
		switch r := scarceOf(match[1]).Resource; {
		case err != nil, r == "":
		case r == quantity.CPU:
			limits.CPU = limit.MilliValue()
		default:
			limits.Set(r, limit.Value())
		}
	}
	return limits
}

var quotaWords = regexp.MustCompile(`exceeded quota: (\S+), requested: (\S+), used: (\S+), limited: (\S+)`)

// overQuota tells a full quota from one that is too small. Only the figures differ.
func overQuota(quota, requested, used, limited string, secrets int) *Failure {
	limits := figures(limited)
	for pair := range strings.SplitSeq(requested, ",") {
		name, _, _ := strings.Cut(pair, "=")
		needed, limit := figures(pair)[name], limits[name]
		if strings.HasSuffix(name, "secrets") {
			needed = *resource.NewQuantity(int64(secrets), resource.DecimalSI)
		}
		if needed.Cmp(limit) > 0 {
			never := New(Quota, fmt.Sprintf("the pod can never fit ResourceQuota %s: it needs %s=%s, and the quota allows %s.", quota, name, &needed, &limit), quotaCure(name))
			never.Scarce = scarceOf(name)
			return never
		}
	}
	full := New(Quota, fmt.Sprintf("ResourceQuota %s is full (the pod needs %s; in use %s of %s).", quota, requested, used, limited), "")
	first, _, _ := strings.Cut(requested, "=")
	full.QuotaFull, full.Scarce = true, scarceOf(first)
	return full
}

// BehindInQueue explains a pod that is not made yet, as so many stages that came earlier wait for its quota.
func BehindInQueue(namespace string, ahead int) *Failure {
	behind := New(Quota, fmt.Sprintf("the quota of namespace %s goes first to stages that came earlier (%d).", namespace, ahead), "")
	behind.QuotaFull = true
	return behind
}

// scarceOf reads a quota's name for a figure, such as limits.memory. A bare cpu is the request.
func scarceOf(name string) Scarce {
	name, limits := strings.CutPrefix(strings.TrimPrefix(name, "requests."), "limits.")
	if !slices.Contains(quantity.Resources(), quantity.Resource(name)) {
		return Scarce{}
	}
	return Scarce{quantity.Resource(name), limits}
}

func figures(list string) map[string]resource.Quantity {
	read := map[string]resource.Quantity{}
	for pair := range strings.SplitSeq(list, ",") {
		name, text, _ := strings.Cut(pair, "=")
		if value, err := resource.ParseQuantity(text); err == nil {
			read[name] = value
		}
	}
	return read
}

func quotaCure(name string) string {
	switch {
	case strings.HasPrefix(name, "limits."):
		return "The steps' limits add up. Give them lower resources.limits, or ask an operator for a larger quota."
	case strings.HasSuffix(name, "secrets"), strings.HasSuffix(name, "pods"):
		return "Ask an operator for a larger quota."
	}
	return "The steps' requests add up. Lower resources.requests, or ask an operator for a larger quota."
}

var (
	rangeBound   = regexp.MustCompile(`(minimum|maximum) (\S+) usage per (Container|Pod)`)
	rangeRatio   = regexp.MustCompile(`(\S+) max limit to request ratio`)
	overDefault  = regexp.MustCompile(`must be less than or equal to (\S+) limit`)
	missingValue = regexp.MustCompile(`must specify (limits|requests)\.([a-z-]+)`)
)

const rangePermission = " With the permission to list limitranges, the runner fits pods to them by itself."

func refusalCure(err error, words string) string {
	if bound := rangeBound.FindStringSubmatch(words); bound != nil {
		if bound[1] == "minimum" {
			return "A LimitRange wants more: raise " + setting("requests", bound[2]) + rangePermission
		}
		return "A LimitRange wants less: set or lower " + setting("limits", bound[2]) + rangePermission
	}
	if ratio := rangeRatio.FindStringSubmatch(words); ratio != nil {
		return "A LimitRange wants the request nearer the limit: raise " + setting("requests", ratio[1]) + rangePermission
	}
	if over := overDefault.FindStringSubmatch(words); over != nil {
		return "A LimitRange's default limit is below the request: set " + setting("limits", over[1]) + rangePermission
	}
	if missing := missingValue.FindStringSubmatch(words); missing != nil {
		return "The quota needs a value for every container: set " + setting(missing[1], missing[2])
	}
	switch {
	case strings.Contains(words, "violates PodSecurity \"restricted"):
		return "An operator can set DRONE_POD_SECURITY=restricted."
	case strings.Contains(words, "serviceaccount") && strings.Contains(words, "not found"):
		return "Check service_account_name, or create that service account."
	case strings.Contains(words, "cannot ") && apierrors.IsForbidden(err):
		return "An operator has to give the runner that permission; its doctor command lists what is missing."
	case apierrors.IsUnauthorized(err):
		return credentialsCure
	case apierrors.IsNotFound(err):
		return "Check metadata.namespace, or ask an operator to create the namespace or change DRONE_NAMESPACE_DEFAULT."
	}
	return "Change what it names in the pipeline, or ask an operator."
}

// setting names the step's key and the runner's variable for one figure.
func setting(kind, name string) string {
	variable := "DRONE_RESOURCE_MIN_REQUEST_"
	if kind == "limits" {
		variable = "DRONE_RESOURCE_LIMIT_"
	}
	return fmt.Sprintf("the step's resources.%s.%s, or ask an operator to set %s%s.", kind, name, variable, strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
}
