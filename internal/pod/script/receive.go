package script

// TreeEnd is the last file in the archive of a working tree. Tar takes some archives that were cut short for whole ones.
const TreeEnd = ".drone-end-of-tree"

// receiveTree needs no more than the BusyBox and the Git of drone/git. It stages every file, so that
// "git ls-files" lists what a commit would hold, and "git diff" shows only what a step has changed.
// Git works in another user's directory, as the workspace may be, if that is named outright.
const receiveTree = `set -e
umask 022
tar -x -z -m -o -f -
[ -f ` + TreeEnd + ` ] || { echo 'the archive of the working tree ends early'; exit 1; }
rm ` + TreeEnd + `
find . -depth -type d -name .git -exec /bin/sh -ec '
for repository; do (
	cd "${repository%/.git}"
	export GIT_DIR=.git GIT_WORK_TREE=.
	! git rev-parse --quiet --verify HEAD >/dev/null || git read-tree HEAD
	git -c core.safecrlf=false add --all --force --no-warn-embedded-repo
) done' sh {} +`

// ReceiveTree is the command that unpacks a working tree from standard input, in place of a clone.
func ReceiveTree() []string { return []string{"/bin/sh", "-c", receiveTree} }
