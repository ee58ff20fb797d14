package attr

// Keys that only a proxy can fill in.
const (
	HTTPMethod       = "http.request.method"
	HTTPRoute        = "http.route"
	HTTPStatus       = "http.response.status_code"
	TimeToFirstChunk = "gen_ai.response.time_to_first_chunk"
)
