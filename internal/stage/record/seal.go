package record

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// Inputs is what a pod was compiled from. With it a successor masks the very secrets that the pod has,
// and asks neither the Drone server nor an extension. It is only on the pod, so the Lease stays small.
type Inputs struct {
	// Details and Secrets are each nil where the pod does not have them.
	Details *Details
	Secrets *Secrets
}

// HasAllSecrets reports whether nothing has to be looked up again.
func (i Inputs) HasAllSecrets() bool { return i.Secrets != nil && !i.Secrets.Partial }

// Sealed is Inputs as two annotations hold it, which only the RPC secret opens. It is new in format 4.
type Sealed struct{ details, secrets string }

// maxSealed bounds an annotation. Each is a line of /run/drone/env, and godotenv, with
// which plugins read that, has refused a file with a line of 64 KiB.
const maxSealed = 63 << 10

// sealOverhead is GCM's nonce and tag.
const sealOverhead = 12 + 16

// Seal encrypts a pod's inputs, in the room that its other annotations leave of plan.MaxAnnotations.
// The secrets come first, as without them the output is withheld, where the details only spare a read.
func (k Keeper) Seal(stage int64, pod *metav1.ObjectMeta, details Details, secrets Secrets) (sealed Sealed) {
	if k.server == "" {
		return Sealed{}
	}
	room := plan.MaxAnnotations
	for name, value := range pod.Annotations {
		room -= len(name) + len(value)
	}
	capacity := func() int { return base64.StdEncoding.DecodedLen(max(0, min(room, maxSealed))) - sealOverhead }
	if text := secrets.encode(capacity()); len(text) <= capacity() {
		sealed.secrets = k.seal(stage, pod, plan.AnnotationSecrets, text)
	}
	room -= len(sealed.secrets)
	if text := details.encode(); len(text) <= capacity() {
		sealed.details = k.seal(stage, pod, plan.AnnotationDetails, text)
	}
	return sealed
}

// Write puts what is sealed on its pod.
func (s Sealed) Write(pod *metav1.ObjectMeta) {
	for name, value := range map[string]string{plan.AnnotationDetails: s.details, plan.AnnotationSecrets: s.secrets} {
		if value != "" {
			metav1.SetMetaDataAnnotation(pod, name, value)
		}
	}
}

// Open gives a pod's inputs, but for those that were changed, or sealed for another stage or pod.
func (k Keeper) Open(stage int64, pod *metav1.ObjectMeta) (inputs Inputs) {
	if text, ok := k.open(stage, pod, plan.AnnotationDetails); ok {
		inputs.Details = decodeDetails(text)
	}
	if text, ok := k.open(stage, pod, plan.AnnotationSecrets); ok {
		inputs.Secrets = decodeSecrets(text)
	}
	return inputs
}

func (k Keeper) seal(stage int64, pod *metav1.ObjectMeta, annotation string, text []byte) string {
	return base64.StdEncoding.EncodeToString(k.cipher(stage, pod, annotation).Seal(nil, nil, text, nil))
}

func (k Keeper) open(stage int64, pod *metav1.ObjectMeta, annotation string) (text []byte, ok bool) {
	sealed, err := base64.StdEncoding.DecodeString(pod.Annotations[annotation])
	if err == nil {
		text, err = k.cipher(stage, pod, annotation).Open(nil, nil, sealed, nil)
	}
	return text, err == nil
}

// cipher has a key for this one annotation of this one pod.
func (k Keeper) cipher(stage int64, pod *metav1.ObjectMeta, annotation string) cipher.AEAD {
	purpose := fmt.Sprintf("drone-runner-kube %s %d %s/%s", annotation, stage, pod.Namespace, pod.Name)
	// These fail only for other lengths of key.
	key, _ := hkdf.Key(sha256.New, k.key, nil, purpose, 32)
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}
