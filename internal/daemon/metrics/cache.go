package metrics

var (
	cacheStateLabel = label{"state", []string{"warm", "cold"}}
	// The first is that of a warm cache.
	cacheCauseLabel = label{"cause", []string{"none", "new", "off", "unsupported", "forbidden", "busy", "full", "limit", "quota", "unavailable", "no_source"}}
)

// CacheUsed counts a pod that mounts a cache, by why that is cold: "none" if it is warm.
func (m *Metrics) CacheUsed(cause string) { m.addCaches(cause, 1) }

func (m *Metrics) addCaches(cause string, count float64) {
	switch {
	case m == nil:
	case cause == "none":
		m.caches.WithLabelValues("warm", cause).Add(count)
	default:
		m.caches.WithLabelValues("cold", cacheCauseLabel.bound(cause)).Add(count)
	}
}
