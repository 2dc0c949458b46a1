package engine

// meter measures the containers that no launcher does.
type meter struct{}

func newMeter(*Engine, podAPI, *watcher, spawner) *meter { return &meter{} }
