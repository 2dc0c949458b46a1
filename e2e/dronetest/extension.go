package dronetest

import (
	"net/http"
	"sync/atomic"
)

// ExtensionFault is in the error of a stage whose details could not be read.
const ExtensionFault = "the conversion extension is out of order"

// extension is a conversion extension that changes no file. The server asks it at each read of a stage's details.
type extension struct{ broken atomic.Bool }

func (e *extension) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if !e.broken.Load() {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	w.WriteHeader(http.StatusInternalServerError)
	w.Write([]byte(ExtensionFault))
}

// FailDetails makes the server fail on each read of a stage's details, or stop doing so. From Drone 2.28.1 such a read ends
// the stage with an error. Push first, as the real server needs the same extension for that.
// For a failure that ends no stage, as on earlier servers, set the Status in a hook on Detail.
func (s *Server) FailDetails(fail bool) { s.site.extension.broken.Store(fail) }
