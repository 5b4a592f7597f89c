package packet

// Up to mostKnown topics of up to longestKnown bytes are remembered.
const (
	mostKnown    = 8192
	longestKnown = 256
)

// Topics checks topics and remembers them, so that one that comes again allocates nothing. The zero
// value is ready.
type Topics struct{ known map[string]string }

// Parse reads the Topic of a Publish.
func (t *Topics) Parse(raw []byte) (string, error) {
	if topic, ok := t.known[string(raw)]; ok {
		return topic, nil
	}
	topic := string(raw)
	if err := CheckTopic(topic); err != nil || len(topic) > longestKnown {
		return topic, err
	}
	if t.known == nil || len(t.known) >= mostKnown {
		t.known = map[string]string{}
	}
	t.known[topic] = topic
	return topic, nil
}
