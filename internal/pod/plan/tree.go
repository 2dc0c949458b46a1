package plan

import "io"

// Tree is a working tree that the clone step, which is the first, unpacks in place of a clone.
type Tree struct {
	// Archive is for that step's standard input. It is read only by offset, so each pod of a stage gets all of it.
	Archive *io.SectionReader
	// Size is the room that the tree takes in the workspace.
	Size int64
	// Summary says what it holds, as in "12 files of /src/app".
	Summary string
}
