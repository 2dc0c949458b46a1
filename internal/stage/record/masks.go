package record

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Masks has a fingerprint of each secret that a pod was given. A successor shows the pod's output
// only if it knows them all. Without the RPC secret, no guess can be tested against one.
type Masks struct {
	Fingerprints []string `json:"fingerprints"`
}

// Fingerprinter gives the function that takes the fingerprint of a stage's secret. That is safe for concurrent use.
func (k Keeper) Fingerprinter(stage int64) func(secret []byte) string {
	var mu sync.Mutex
	mac, purpose := hmac.New(sha256.New, k.key), fmt.Appendf(nil, "drone-runner-kube secret %d ", stage)
	return func(secret []byte) string {
		mu.Lock()
		defer mu.Unlock()
		mac.Reset()
		mac.Write(purpose)
		mac.Write(secret)
		return hex.EncodeToString(mac.Sum(nil)[:12])
	}
}

// Masks takes the fingerprints of a stage's secrets.
func (k Keeper) Masks(stage int64, secrets []string) *Masks {
	masks, fingerprint := &Masks{}, k.Fingerprinter(stage)
	for _, secret := range secrets {
		masks.Fingerprints = append(masks.Fingerprints, fingerprint([]byte(secret)))
	}
	return masks
}

// Without gives the fingerprints that other lacks.
func (m *Masks) Without(other *Masks) []string {
	return sets.List(sets.New(m.Fingerprints...).Delete(other.Fingerprints...))
}

// With gives the fingerprints of both, which are unknown if either's are.
func (m *Masks) With(other *Masks) *Masks {
	if m == nil || other == nil {
		return nil
	}
	return &Masks{slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.Fingerprints, other.Fingerprints))))}
}
