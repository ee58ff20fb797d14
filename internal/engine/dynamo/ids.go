package dynamo

import (
	"strings"

	"github.com/phasetree/phasetree/internal/engine"
)

var clientIDs = engine.ClientIDs{
	// On Dynamo's own span, and on the one made from a record.
	Attributes: []string{"x_request_id", "dynamo.x_request_id"},
	// A reply's id is the request's after a prefix, such as chatcmpl-.
	Match: func(requestID, clientID string) bool { return strings.HasSuffix(clientID, "-"+requestID) },
}
