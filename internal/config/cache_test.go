package config

import (
	"strings"
	"testing"
)

func cacheReadings(c *Config) map[string]reading {
	return map[string]reading{
		"DRONE_CACHE_STORAGE_CLASS":       {"fast", c.Cache.StorageClass, "fast"},
		"DRONE_CACHE_SIZE":                {"5Gi", c.Cache.MaxBytes(), int64(5 << 30)},
		"DRONE_CACHE_MAX_SIZE":            {"50GiB", c.Cache.MaxBytes(), int64(50 << 30)},
		"DRONE_CACHE_POOL":                {"3", c.Cache.Pool, 3},
		"DRONE_CACHE_MAX_CLAIMS":          {"4", c.Cache.MaxClaims, 4},
		"DRONE_CACHE_MAX_CLAIMS_PER_REPO": {"5", c.Cache.MaxClaimsPerRepo, 5},
		"DRONE_CACHE_EXPIRY":              {"2h", c.Cache.Expiry, seconds(7200)},
		"DRONE_CACHE_WAIT":                {"90", c.Cache.Wait, seconds(90)},
	}
}

func TestCacheSettingsThatLackTheirUnitOrContradictEachOtherAreRefused(t *testing.T) {
	for words, edit := range map[string]func(*Cache){
		"DRONE_CACHE_SIZE: 10":                 func(c *Cache) { c.Size = 10 },
		"less than DRONE_CACHE_SIZE, 10GiB":    func(c *Cache) { c.MaxSize = 1 << 30 },
		"DRONE_CACHE_EXPIRY: 7s is too low":    func(c *Cache) { c.Expiry = seconds(7) },
		`DRONE_CACHE_STORAGE_CLASS: "Fast SSD`: func(c *Cache) { c.StorageClass = "Fast SSD" },
	} {
		settings := defaultCache()
		edit(&settings)
		if settings.validate() == nil || !strings.Contains(settings.validate().Error(), words) {
			t.Errorf("the error is %v, want %q", settings.validate(), words)
		}
	}
}
