package wire

// Outbox names the fields of a row that make an event. Its JSON is a stored format.
type Outbox struct {
	// Topic has text and names of fields in turn.
	Topic   []string `json:"topic"`
	Key     string   `json:"key"`
	Value   string   `json:"value"`
	Headers []Header `json:"headers,omitempty"`
}

// Header keeps its name when its field gets another.
type Header struct {
	Name  string `json:"name"`
	Field string `json:"field"`
}
