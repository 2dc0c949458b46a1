package config

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/validity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Cache says where the builds' caches are kept, and how many there may be.
type Cache struct {
	// StorageClass is empty where the cache is off.
	StorageClass string `envconfig:"DRONE_CACHE_STORAGE_CLASS"`
	Size         Bytes  `envconfig:"DRONE_CACHE_SIZE"`
	// MaxSize is zero if Size is also the maximum. Use MaxBytes.
	MaxSize Bytes `envconfig:"DRONE_CACHE_MAX_SIZE"`
	// Pool is how many claims one cache may have, for stages that run at once.
	Pool             int      `envconfig:"DRONE_CACHE_POOL"`
	MaxClaims        int      `envconfig:"DRONE_CACHE_MAX_CLAIMS"`
	MaxClaimsPerRepo int      `envconfig:"DRONE_CACHE_MAX_CLAIMS_PER_REPO"`
	Expiry           Duration `envconfig:"DRONE_CACHE_EXPIRY"`
	// Wait is how long a pod waits for its claim before it does without.
	Wait Duration `envconfig:"DRONE_CACHE_WAIT"`
}

func defaultCache() Cache {
	return Cache{
		Size: Bytes(10 * quantity.GiB), Pool: 2, MaxClaims: 200, MaxClaimsPerRepo: 20,
		Expiry: Duration(7 * 24 * time.Hour), Wait: Duration(30 * time.Second),
	}
}

// IsOn reports whether stages get claims.
func (c Cache) IsOn() bool { return c.StorageClass != "" }

// MaxBytes is the most bytes that a claim may ask for.
func (c Cache) MaxBytes() int64 { return int64(cmp.Or(c.MaxSize, c.Size)) }

func (c Cache) validate() error {
	var size error
	switch {
	case c.Size < pipeline.MinCacheSize:
		size = fmt.Errorf("DRONE_CACHE_SIZE: %s is too small; write a size with its unit, such as 10GiB", quantity.FormatBytes(int64(c.Size)))
	case c.MaxBytes() < int64(c.Size):
		size = fmt.Errorf("DRONE_CACHE_MAX_SIZE: %s is less than DRONE_CACHE_SIZE, %s; raise the one or lower the other",
			quantity.FormatBytes(c.MaxBytes()), quantity.FormatBytes(int64(c.Size)))
	}
	return errors.Join(
		size,
		inVariable("DRONE_CACHE_STORAGE_CLASS", validity.Name(c.StorageClass)),
		atLeast("DRONE_CACHE_POOL", c.Pool, 1),
		atLeast("DRONE_CACHE_MAX_CLAIMS", c.MaxClaims, 1),
		atLeast("DRONE_CACHE_MAX_CLAIMS_PER_REPO", c.MaxClaimsPerRepo, 1),
		atLeast("DRONE_CACHE_EXPIRY", c.Expiry.Value(), time.Hour),
		atLeast("DRONE_CACHE_WAIT", c.Wait.Value(), time.Second),
	)
}

func (c Config) cacheWarnings() []string {
	if c.Cache.IsOn() && c.Namespace.Default == PerStage {
		return []string{"a stage with a namespace of its own gets no cache, as a claim cannot outlast its namespace: " +
			"set DRONE_NAMESPACE_DEFAULT, or a policy's metadata.namespace, to one that lasts"}
	}
	for _, p := range c.Policies {
		if !c.Cache.IsOn() && len(p.Cache.Paths) > 0 {
			return []string{fmt.Sprintf("the policy %q mounts caches, and they are empty in every build: set DRONE_CACHE_STORAGE_CLASS", p.Name)}
		}
	}
	return nil
}
