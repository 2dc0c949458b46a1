#!/bin/sh
# shellcheck source-path=SCRIPTDIR

# The launcher is the first process of a step's container: _launch.sh NUMBER
# Beside an image's own program it only measures, as a probe: _launch.sh NUMBER TOKEN
#
# launcher.go joins these files into one, without their comments, and the pod carries that. Rules for a change:
#
#   - It must work in dash, BusyBox and bash, as any user, on a read-only root, and in whatever
#     environment the step and its image set. Any program but the shell may be missing.
#   - Variables begin with __, because a step inherits the launcher's value of any variable that the pipeline
#     has also set. POSIX has no local variables, so a function's comment names those that it sets for its caller.
#   - A fork between the gate and the step, or between the step and the closing line, slows every build.
#     That is why functions set variables instead of printing.
#   - Faulty arithmetic ends a shell, so do arithmetic on the kernel's figures only in a subshell.
#   - A comment has a line of its own.
#   - Add 2>/dev/null to a command that is expected to fail. Any other error is shown to the operator.
#
# The descriptors, none of which the step gets:
#
#   3, 4  the ends of the pipe that brings the step's exit code   run.sh
#   5     a pipe that nobody writes to, for timed reads           clock.sh
#   6     a file with the sampler's highest figures               measure.sh
#   7     the program sleep                                       clock.sh
#   8     the file that standard error goes to                    errors.sh
#   9     a file with the sampler's counts of the workspace       workspace.sh

# This one acts at once, and has to come first. The others only define things.
. ./environment.sh
. ./report.sh
. ./errors.sh
. ./gate.sh
. ./credentials.sh
. ./cache.sh
. ./run.sh
. ./cgroup.sh
. ./clock.sh
. ./measure.sh
. ./memory.sh
. ./workspace.sh
. ./layers.sh
. ./probe.sh
. ./processes.sh
. ./tries.sh
. ./open.sh

[ $# != 2 ] || run_probe "$@"

# The number is the only argument, so that a step's pgrep -f and pkill -f find nothing of the pipeline here.
# The settings are in the first line of the step's script. A step with no timeout and no retries lacks the last two.
# The second line has a folder on each filesystem in memory, quoted. open.sh reads a third.
__number=$1 __script=/run/drone-scripts/steps/$1.sh
{
	read -r __comment __token __gated __measured __has_commands __workspace __timeout __retries
	read -r __comment __memory_dirs
} <"$__script"
__workspace=$(printf '%b' "$__workspace")
__interrupted='' __stopped='' __timed_out='' __figures=''

# All that can be done before the step's turn is done here, where it delays nothing.
on_stop 'exit 143'
capture_errors
open_pipes
find_cgroup
if [ "$__measured" = true ] || [ -n "$__timeout" ]; then
	choose_nap
fi
link_caches
[ "$__gated" = false ] || wait_at_gate

report_opening
[ "$__has_commands" = false ] || write_netrc
mark_workspace_safe
expire_go_tests
if [ -n "$__timeout" ]; then
	run_tries
else
	start_measuring
	run_script
	stop_measuring
	fail_if_oom_killed
fi
stay_open_if_failed

report_errors
trap - EXIT
if [ -z "$__stopped" ]; then
	report_closing
	let_next_step_start
else
	report_stop
	# An evicted pod whose containers all exit with 0 shows no reason.
	[ "$__code" != 0 ] || __code=143
fi
exit "$__code"
