package need

import "github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"

// heavyBuild is how many times its usual size a step gets after its node ran out.
const heavyBuild = 3

// RequestForRerun gives the memory for the next attempt of a step that usually gets size. A step that grows
// fast is last seen far below its need, and too much for one attempt costs less than one more attempt.
// The lost pod gave the step no more than tooSmall, which is below size if that pod was cut down.
func RequestForRerun(size, tooSmall int64) int64 {
	return max(RequestAfterKill(tooSmall), min(quantity.Memory.RoundUp(heavyBuild*min(size, tooSmall, MaxBytes)), MaxBytes))
}
