package pipeline

import (
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

func decodeVolume(n node) *Volume {
	if name := n.Peek("name"); name != "" {
		n = n.Called("volume", name)
	}
	v := &Volume{Place: n.Place()}
	n.Fields(fields{
		"name":       text(&v.Name),
		"temp":       yamldoc.Optional(&v.Temp, decodeTemp),
		"host":       yamldoc.Optional(&v.Host, decodeHost),
		"claim":      yamldoc.Optional(&v.Claim, decodeClaim),
		"config_map": yamldoc.Optional(&v.ConfigMap, decodeObjectVolume),
		"secret":     yamldoc.Optional(&v.Secret, decodeObjectVolume),
		"cache":      yamldoc.Optional(&v.Cache, decodeCache),
	})
	switch sources := v.sources(); {
	case len(sources) == 0:
		n.Notef("the volume has no source, so it is not mounted; add \"temp: {}\" for a directory that the steps share, or \"cache: {}\" for one that lasts")
	case len(sources) > 1:
		n.Notef("the volume has several sources, and only %s is used; keep one", sources[0])
		v.keep(sources[0])
	}
	return v
}

// sources lists the keys of the sources that are set, in order of precedence.
func (v *Volume) sources() []string {
	var keys []string
	add := func(key string, set bool) {
		if set {
			keys = append(keys, key)
		}
	}
	add("temp", v.Temp != nil)
	add("host", v.Host != nil || v.Socket != nil)
	add("claim", v.Claim != nil)
	add("config_map", v.ConfigMap != nil)
	add("secret", v.Secret != nil)
	add("cache", v.Cache != nil)
	return keys
}

// keep drops the sources that rank below the given one, which is not the last.
func (v *Volume) keep(source string) {
	v.Cache = nil
	switch source {
	case "temp":
		v.Host, v.Claim, v.ConfigMap, v.Secret = nil, nil, nil, nil
	case "host":
		v.Claim, v.ConfigMap, v.Secret = nil, nil, nil
	case "claim":
		v.ConfigMap, v.Secret = nil, nil
	case "config_map":
		v.Secret = nil
	}
}

func decodeTemp(n node) TempVolume {
	var t TempVolume
	n.Fields(fields{
		"medium": func(n node) {
			t.Memory = choose(n, map[string]bool{"memory": true}, "memory, or leave it out for disk")
		},
		"size_limit": yamldoc.Into(&t.SizeLimit, decodeBytes),
	})
	return t
}

func decodeCache(n node) CacheVolume {
	var c CacheVolume
	n.Fields(fields{"size": yamldoc.Into(&c.Size, DecodeCacheSize)})
	return c
}

// MinCacheSize is the smallest cache. A smaller size is most likely a number that lacks its unit.
const MinCacheSize = 1 << 20

// DecodeCacheSize reads the size of a cache, in a pipeline or a policy.
func DecodeCacheSize(n yamldoc.Node) int64 {
	size := decodeBytes(n)
	if size > 0 && size < MinCacheSize {
		n.Errorf("%d bytes are too few for a cache; write a size with its unit, such as 5GiB", size)
	}
	return size
}

func decodeHost(n node) HostVolume {
	var h HostVolume
	n.Fields(fields{"path": text(&h.Path)})
	return h
}

func decodeClaim(n node) ClaimVolume {
	var c ClaimVolume
	n.Fields(c.fields())
	return c
}

func (c *ClaimVolume) fields() fields {
	return fields{"name": text(&c.Name), "read_only": boolean(&c.ReadOnly)}
}

func decodeObjectVolume(n node) ObjectVolume {
	var o ObjectVolume
	n.Fields(fields{"name": text(&o.Name), "default_mode": yamldoc.Optional(&o.DefaultMode, decodeMode), "optional": boolean(&o.Optional)})
	return o
}

func decodeMode(n node) int32 {
	mode, ok := yamldoc.ParseInt(n.Text())
	if !ok || mode < 0 || mode > 0o777 {
		n.Errorf("%s is not a file mode; write it in octal with a leading zero, such as 0644", yamldoc.Quote(n.Text()))
		return 0
	}
	return int32(mode)
}

func decodeMount(n node) Mount {
	m := Mount{Place: n.Place()}
	n.Fields(fields{"name": text(&m.Name), "path": text(&m.Path), "sub_path": text(&m.SubPath)})
	return m
}

// dedupeVolumes leaves one volume for each name, and notes the mounts that name none.
func (p *Pipeline) dedupeVolumes(notes *yamldoc.Problems) {
	declared := map[string]*Volume{}
	for _, v := range p.Volumes {
		first := declared[v.Name]
		if first != nil && v.Name != "" && !notes.Full() {
			notes.Add(v.Place.Problem("name", "the name is also used on line %d, and only the first volume with a source counts; remove one", first.Place.Line))
		}
		if first == nil || len(first.sources()) == 0 {
			declared[v.Name] = v
		}
	}
	p.Volumes = slices.DeleteFunc(p.Volumes, func(v *Volume) bool { return declared[v.Name] != v })
	for _, s := range p.allSteps() {
		for _, m := range s.Volumes {
			if declared[m.Name] == nil && !notes.Full() {
				notes.Add(m.Place.Problem("name", "volume %s is not declared, so it is not mounted; add it to the pipeline's volumes", yamldoc.Quote(m.Name)))
			}
		}
	}
}
