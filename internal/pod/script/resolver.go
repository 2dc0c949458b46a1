package script

// ResolverDir is where WriteResolverFiles leaves its files.
const ResolverDir = "/run/drone-resolver"

// writeResolverFiles runs no program but the shell. It takes the lines that every hosts file gets, and then a name and a text for each file.
const writeResolverFiles = `set -e
umask 022
copy() { while IFS= read -r line || [ -n "$line" ]; do case $line in "$2"*) printf '%s\n' "$line" ;; esac; done <"$1"; }
shared=$1
shift
while [ $# != 0 ]; do
	{
		case $1:$2 in
		hosts*) copy /etc/hosts '' && printf %s "$shared" ;;
		*:nameserver*) ;;
		*) copy /etc/resolv.conf nameserver ;;
		esac
		printf %s "$2"
	} >"` + ResolverDir + `/$1"
	shift 2
done`

// ResolverFile is one step's own /etc/hosts or /etc/resolv.conf.
type ResolverFile struct {
	// Name begins with "hosts" for the first kind, whose Lines follow those of the pod.
	// The other kind has the pod's name servers, unless its Lines begin with their own.
	Name, Lines string
}

// WriteResolverFiles is the command that makes the files from the pod's own, which only the kubelet knows. Every hosts file gets sharedHosts.
func WriteResolverFiles(sharedHosts string, files []ResolverFile) []string {
	command := []string{"/bin/sh", "-c", writeResolverFiles, "sh", sharedHosts}
	for _, file := range files {
		command = append(command, file.Name, file.Lines)
	}
	return command
}
