package engine

// resizer lowers the requests of a pod whose steps end.
type resizer struct{}
