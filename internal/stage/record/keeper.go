package record

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// Keeper writes and reads the records of one Drone server's stages. The zero
// Keeper is that of the exec command, which has no server and cannot sign.
type Keeper struct {
	server string
	key    []byte
}

// NewKeeper signs with the server's RPC secret.
func NewKeeper(host, secret string) Keeper {
	return Keeper{server: strings.ToLower(host), key: []byte(secret)}
}

// Pack packs a state, unless there is no server whose runners could use it.
func (k Keeper) Pack(state State) Packed {
	if k.server == "" {
		return ""
	}
	return state.Pack()
}

// Write puts a record on an object. It fills in the lease's Server, and its Format if that is zero.
func (k Keeper) Write(object *metav1.ObjectMeta, lease Lease, state Packed) {
	lease.Server = k.server
	if lease.Format == 0 {
		lease.Format = Format
	}
	metav1.SetMetaDataAnnotation(object, plan.AnnotationLease, lease.encode())
	metav1.SetMetaDataAnnotation(object, plan.AnnotationState, string(state))
	metav1.SetMetaDataAnnotation(object, plan.AnnotationSignature, k.signature(object))
}

// Read gives an object's record, unless it is another server's or has been
// tampered with. Anyone can write a record that names no server, so of such a
// one it gives only a lease that has ended.
func (k Keeper) Read(object *metav1.ObjectMeta) (lease Lease, state Packed, ok bool) {
	lease, ok = decodeLease(object.Annotations[plan.AnnotationLease])
	switch {
	case ok && lease.Server == "":
		return Lease{Holder: lease.Holder, Until: lease.Until, Ended: true}, "", true
	case ok && lease.Server == k.server && hmac.Equal([]byte(object.Annotations[plan.AnnotationSignature]), []byte(k.signature(object))):
		return lease, Packed(object.Annotations[plan.AnnotationState]), true
	}
	return Lease{}, "", false
}

// ReadUnchecked is Read for a record of any server, which anyone may have written. It is only for showing to a person.
func ReadUnchecked(object *metav1.ObjectMeta) (lease Lease, state Packed, ok bool) {
	lease, ok = decodeLease(object.Annotations[plan.AnnotationLease])
	return lease, Packed(object.Annotations[plan.AnnotationState]), ok && lease.Server != ""
}

// signature covers the object's name, so that a record cannot be moved to another.
func (k Keeper) signature(object *metav1.ObjectMeta) string {
	if k.server == "" {
		return ""
	}
	mac := hmac.New(sha256.New, k.key)
	for _, part := range []string{
		"drone-runner-kube record", object.Namespace, object.Name,
		object.Annotations[plan.AnnotationLease], object.Annotations[plan.AnnotationState],
	} {
		_, _ = fmt.Fprintf(mac, "%d:%s", len(part), part) // a hash takes every write
	}
	return hex.EncodeToString(mac.Sum(nil))
}
