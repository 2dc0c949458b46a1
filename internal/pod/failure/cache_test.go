package failure

import (
	"strings"
	"testing"
)

func TestOnlyAPodThatANodeHasNoRoomForIsToldToAskForLess(t *testing.T) {
	for reason, tooLarge := range map[string]bool{
		"OutOfmemory": true, "OutOfnvidia.com/gpu": true, "TopologyAffinityError": true,
		"OutOfpods": false, "VolumeAttachmentLimitExceeded": false, "NodeAffinity": false, "Evicted": false, "NodeShutdown": false,
	} {
		fault := podWith(failedWith(reason, "Pod was rejected: no")).Classify()
		if strings.Contains(fault.Cure, "resources.requests") != tooLarge {
			t.Errorf("%s: the cure is %q", reason, fault.Cure)
		}
	}
}
