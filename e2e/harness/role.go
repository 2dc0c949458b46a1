package harness

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	typedauthorization "k8s.io/client-go/kubernetes/typed/authorization/v1"
	typedcoordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	typedrbac "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Role is what a runner may do: verbs by resource, such as "pods/log". It holds
// in the test's namespace, or everywhere if it has "namespaces".
type Role map[string][]string

// OldRole is the Role of the old runner, under which everything must work.
func OldRole() Role {
	all := []string{"get", "create", "delete", "list", "watch", "update"}
	return Role{"pods": all, "pods/log": all, "secrets": {"create", "delete"}}
}

// FullRole has every permission that the runner can use in a fixed namespace.
func FullRole() Role {
	return OldRole().With("pods/log", "get").With("pods/attach", "get", "create").With("events", "list", "watch").
		With("limitranges", "list").With("resourcequotas", "list").With("nodes", "list", "watch").
		With("leases", "get", "list", "watch", "create", "update", "delete").
		With("configmaps", "get", "list", "watch", "create", "update", "delete").
		With("pods/resize", "patch").With("pods.metrics.k8s.io", "list")
}

// CacheRole is FullRole for a runner whose cache is on.
func CacheRole() Role {
	return FullRole().With("persistentvolumeclaims", "get", "list", "create", "update", "delete")
}

// With returns a role in which a resource has just these verbs.
func (r Role) With(resource string, verbs ...string) Role {
	changed := maps.Clone(r)
	changed[resource] = verbs
	return changed
}

// Without returns a role that lacks a resource.
func (r Role) Without(resource string) Role {
	changed := maps.Clone(r)
	delete(changed, resource)
	return changed
}

// groupResource reads "pods.metrics.k8s.io" and the like. Leases go by their short name.
func groupResource(resource string) schema.GroupResource {
	if resource == "leases" {
		resource += ".coordination.k8s.io"
	}
	return schema.ParseGroupResource(resource)
}

func (r Role) everywhere() bool { return r["namespaces"] != nil }

func (r Role) rules() (local, clusterWide []rbacv1.PolicyRule) {
	for _, resource := range slices.Sorted(maps.Keys(r)) {
		named := groupResource(resource)
		rule := rbacv1.PolicyRule{APIGroups: []string{named.Group}, Resources: []string{named.Resource}, Verbs: r[resource]}
		if r.everywhere() || resource == "nodes" {
			clusterWide = append(clusterWide, rule)
		} else {
			local = append(local, rule)
		}
	}
	return local, clusterWide
}

// Leases returns an administrator's client for the Leases in the test's namespace.
func (h *Harness) Leases() typedcoordination.LeaseInterface {
	return typedcoordination.NewForConfigOrDie(h.Config).Leases(h.Namespace)
}

// Kubeconfig returns the path of a kubeconfig for a service account with a role.
// The test's first account is called "runner".
func (h *Harness) Kubeconfig(role Role) string {
	h.t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	key := fmt.Sprint(role)
	if h.accounts[key] == "" {
		name := strings.TrimSuffix(fmt.Sprint("runner-", len(h.accounts)), "-0")
		h.accounts[key] = h.makeAccount(name)
		h.grant(name, role)
	}
	return h.accounts[key]
}

func (h *Harness) makeAccount(name string) (kubeconfig string) {
	h.t.Helper()
	ctx, accounts := context.Background(), h.Core.ServiceAccounts(h.Namespace)
	_, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	h.must("make a service account", err)
	token, err := accounts.CreateToken(ctx, name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	h.must("get a token", err)

	kubeconfig = filepath.Join(h.dir, name+".kubeconfig")
	h.must("write a kubeconfig", clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"test": {
			Server: h.Config.Host, TLSServerName: h.Config.ServerName, InsecureSkipTLSVerify: h.Config.Insecure,
			CertificateAuthority: h.Config.CAFile, CertificateAuthorityData: h.Config.CAData,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: name, Namespace: h.Namespace}},
		CurrentContext: "test",
	}, kubeconfig))
	return kubeconfig
}

func (h *Harness) grant(account string, role Role) {
	h.t.Helper()
	ctx, rbac, create := context.Background(), typedrbac.NewForConfigOrDie(h.Config), metav1.CreateOptions{}
	meta := metav1.ObjectMeta{Name: h.Namespace + "-" + account}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: h.Namespace, Name: account}}
	local, clusterWide := role.rules()
	if local != nil {
		_, err := rbac.Roles(h.Namespace).Create(ctx, &rbacv1.Role{ObjectMeta: meta, Rules: local}, create)
		h.must("make a Role", err)
		binding := &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}}
		_, err = rbac.RoleBindings(h.Namespace).Create(ctx, binding, create)
		h.must("bind a Role", err)
		h.awaitRule(account, local[0])
	}
	if clusterWide != nil {
		meta.OwnerReferences = h.ownedByNamespace()
		_, err := rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: clusterWide}, create)
		h.must("make a ClusterRole", err)
		binding := &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}}
		_, err = rbac.ClusterRoleBindings().Create(ctx, binding, create)
		h.must("bind a ClusterRole", err)
		h.awaitRule(account, clusterWide[0])
	}
}

// ownedByNamespace lets a cluster-wide object outlast the runners, and go with the namespace.
func (h *Harness) ownedByNamespace() []metav1.OwnerReference {
	h.t.Helper()
	namespace, err := h.Core.Namespaces().Get(context.Background(), h.Namespace, metav1.GetOptions{})
	h.must("read the namespace", err)
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID}}
}

// awaitRule waits for the API server's cache of roles.
func (h *Harness) awaitRule(account string, rule rbacv1.PolicyRule) {
	h.t.Helper()
	resource, subresource, _ := strings.Cut(rule.Resources[0], "/")
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: "system:serviceaccount:" + h.Namespace + ":" + account,
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: h.Namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: resource, Subresource: subresource,
		},
	}}
	reviews := typedauthorization.NewForConfigOrDie(h.Config).SubjectAccessReviews()
	h.Until("the role to take effect", func() bool {
		answer, err := reviews.Create(context.Background(), review, metav1.CreateOptions{})
		return err == nil && answer.Status.Allowed
	})
}
