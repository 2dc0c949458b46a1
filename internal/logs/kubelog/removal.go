package kubelog

import "errors"

// IsRemoval reports whether an answer is the kubelet's complaint that the container is gone, in place of its log.
func IsRemoval(answer []byte) bool { return errors.Is(complaintIn(answer), ErrRemoved) }
