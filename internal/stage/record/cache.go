package record

// Cache is how a pod came by its cache.
type Cache struct {
	// Note is the log's line on it.
	Note string `json:"note,omitempty"`
	// Copy means that the pod's claim was only copied, and no step has it.
	Copy bool `json:"copy,omitempty"`
	// Stopped is that of the claim when it was lent.
	Stopped uint64 `json:"stopped,omitempty"`
}
