package plan

// Hazard is why a step must not run twice. A stage's record stores it.
type Hazard string

// Every hazard.
const (
	// RerunFalse is a step that says so itself.
	RerunFalse Hazard = "rerun_false"
	// ReleaseBuild is any step of a tag, a promotion or a rollback, and DebugBuild of a build that opens tmate.
	ReleaseBuild Hazard = "release_build"
	DebugBuild   Hazard = "debug_build"

	IsPlugin          Hazard = "plugin"
	HasSecret         Hazard = "secret"
	UsesCredentials   Hazard = "clone_credentials"
	HasPrivileges     Hazard = "privileges"
	HasVolume         Hazard = "volume"
	HasServiceAccount Hazard = "service_account"
)
