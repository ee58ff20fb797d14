package attr

// Proxied marks the resource of the proxy's spans, and the metrics made from
// them, since the engine may send spans of the same requests.
const Proxied = "phasetree.proxied"

// Keys that only a proxy can fill in.
const (
	HTTPHeader       = "http.request.header." // before a header's name, in lower case
	HTTPMethod       = "http.request.method"
	HTTPRoute        = "http.route"
	HTTPStatus       = "http.response.status_code"
	TimeToFirstChunk = "gen_ai.response.time_to_first_chunk"
)
