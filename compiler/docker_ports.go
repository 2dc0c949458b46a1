package compiler

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/imageref"
)

// usualPorts has the port on which each of the common servers listens, by the last part of its image's name.
var usualPorts = map[string]int32{
	"postgres": 5432, "postgresql": 5432, "postgis": 5432, "pgvector": 5432, "timescaledb": 5432,
	"mysql": 3306, "mysql-server": 3306, "mariadb": 3306, "percona": 3306, "percona-server": 3306,
	"redis": 6379, "redis-stack": 6379, "redis-stack-server": 6379, "valkey": 6379,
	"mongo": 27017, "mongodb": 27017, "memcached": 11211, "rabbitmq": 5672, "nats": 4222, "zookeeper": 2181,
	"elasticsearch": 9200, "opensearch": 9200, "cassandra": 9042, "couchdb": 5984, "influxdb": 8086, "neo4j": 7687, "solr": 8983,
	"clickhouse-server": 8123, "nginx": 80, "httpd": 80, "standalone-chrome": 4444, "standalone-firefox": 4444, "standalone-edge": 4444,
}

// movesPort matches an argument, a variable or a mount that may choose another port.
var movesPort = regexp.MustCompile(`(?i)port|listen|addr|conf|cnf|^-p|^-c$|^/etc/|:\d{2,5}\b`)

// checkServicePorts finds the services of a Docker pipeline that count on having an address each. In one pod the
// second could not listen, and its clients would reach the first: tests for two versions of a database would try one twice.
func checkServicePorts(d *draft) error {
	if !d.isDocker() {
		return nil
	}
	type server struct{ image, choices string }
	byPort, byServer := map[int32][]*step{}, map[server][]*step{}
	for _, s := range d.steps {
		if !s.Detached {
			continue
		}
		port, own := readyPort(s), server{imageref.Parse(s.Image).Repository, s.portChoices()}
		goesByImage := port == 0 && !s.hasCommands()
		if goesByImage && own.choices == "" {
			port = usualPorts[path.Base(own.image)]
		}
		beside := func(other *step) bool { return d.runTogether(s, other) }
		if i := slices.IndexFunc(byPort[port], beside); port != 0 && i >= 0 {
			other := byPort[port][i]
			return s.errorf("image", "%q on line %d listens on port %d too, and all steps and services share one network; "+
				"make one of them listen on another port, or give each a pipeline of its own", other.Name, other.source.Place.Line, port)
		}
		byPort[port] = append(byPort[port], s)
		if !goesByImage {
			continue
		}
		if i := slices.IndexFunc(byServer[own], beside); i >= 0 {
			d.warnf("%s", s.errorf("image", "%q has the same image, and all steps and services share one network; if both listen on one port, give one of them another",
				byServer[own][i].Name))
		}
		byServer[own] = append(byServer[own], s)
	}
	return nil
}

// portChoices has those of a step's arguments, variables and mounts that could choose its server's port, one a line.
func (s *step) portChoices() string {
	var choices []string
	// A first argument that is no option may name another program.
	if command := s.source.Command; len(command) > 0 && (!strings.HasPrefix(command[0], "-") || slices.ContainsFunc(command, movesPort.MatchString)) {
		choices = append(choices, command...)
	}
	for _, name := range slices.Sorted(maps.Keys(s.variables)) {
		// Variables such as JAVA_OPTS hold arguments.
		if value := s.variables[name]; movesPort.MatchString(name) || strings.HasPrefix(value.Text, "-") && movesPort.MatchString(value.Text) {
			choices = append(choices, name, value.Text, value.Secret)
		}
	}
	for _, m := range s.source.Volumes {
		if movesPort.MatchString(m.Path) {
			choices = append(choices, m.Name, m.Path)
		}
	}
	return strings.Join(choices, "\n")
}
