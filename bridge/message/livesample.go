package message

import "strconv"

// LiveSample is a LiveValue as the gateway makes it. It gives the same JSON without maps or
// reflection, since a slow sensor sends one for each sample. Consumers get a LiveValue.
type LiveSample struct {
	// Sample's channels are null where they are Missing. Its time is not part of the data.
	Sample
	HeartbeatSeconds float64
}

// Type implements Data.
func (*LiveSample) Type() Type { return TypeLiveValue }

// mainChannel is the one whose unit is LiveValue.Unit, or nil.
func (l *LiveSample) mainChannel() *Channel {
	if len(l.Channels) == 1 {
		return &l.Channels[0]
	}
	if weight := l.Find(ChannelWeight); weight != nil {
		return weight
	}
	return l.Find(ChannelValue)
}

// Value gives the form that consumers read. It shares no memory with l.
func (l *LiveSample) Value() LiveValue {
	value := LiveValue{
		Values: make(map[string]*Decimal, len(l.Channels)), Labels: LabelMap(l.Labels),
		Condition: l.Condition, OriginalTime: l.OriginalTime, HeartbeatSeconds: l.HeartbeatSeconds,
	}
	if l.Stability != StabilityUnknown {
		value.Stable = new(l.Stability == Stable)
	}
	main := l.mainChannel()
	for i := range l.Channels {
		channel := &l.Channels[i]
		value.Values[channel.Name] = nil
		if !channel.Missing {
			value.Values[channel.Name] = new(channel.Value)
		}
		switch {
		case channel == main:
			value.Unit = channel.Unit
		case channel.Unit != "" && value.Units == nil:
			value.Units = map[string]string{channel.Name: channel.Unit}
		case channel.Unit != "":
			value.Units[channel.Name] = channel.Unit
		}
	}
	return value
}

// LabelMap gives labels by name, or nil if there are none.
func LabelMap(labels []Label) map[string]string {
	if len(labels) == 0 {
		return nil
	}
	byName := make(map[string]string, len(labels))
	for _, label := range labels {
		byName[label.Name] = label.Value
	}
	return byName
}

// MarshalJSON implements json.Marshaler.
func (l *LiveSample) MarshalJSON() ([]byte, error) { return l.appendJSON(nil), nil }

func (l *LiveSample) appendJSON(dst []byte) []byte {
	dst = append(dst, `{"values":{`...)
	for i := range l.Channels {
		channel := &l.Channels[i]
		dst = appendKey(dst, channel.Name)
		if channel.Missing {
			dst = append(dst, "null"...)
		} else {
			dst, _ = channel.Value.AppendText(dst) // It never fails.
		}
	}
	dst = append(dst, '}')
	if len(l.Labels) > 0 {
		dst = append(dst, `,"labels":{`...)
		for _, label := range l.Labels {
			dst = appendString(appendKey(dst, label.Name), label.Value)
		}
		dst = append(dst, '}')
	}
	dst = l.appendUnits(dst)
	if l.Stability != StabilityUnknown {
		dst = strconv.AppendBool(append(dst, `,"stable":`...), l.Stability == Stable)
	}
	dst = appendOptional(dst, `,"condition":`, string(l.Condition))
	dst = appendOptional(dst, `,"originaltime":`, l.OriginalTime)
	if l.HeartbeatSeconds > 0 {
		dst = strconv.AppendFloat(append(dst, `,"heartbeatseconds":`...), l.HeartbeatSeconds, 'f', -1, 64)
	}
	return append(dst, '}')
}

func (l *LiveSample) appendUnits(dst []byte) []byte {
	main := l.mainChannel()
	if main != nil {
		dst = appendOptional(dst, `,"unit":`, main.Unit)
	}
	isOpen := false
	for i := range l.Channels {
		channel := &l.Channels[i]
		if channel == main || channel.Unit == "" {
			continue
		}
		if !isOpen {
			dst, isOpen = append(dst, `,"units":{`...), true
		}
		dst = appendString(appendKey(dst, channel.Name), channel.Unit)
	}
	if isOpen {
		dst = append(dst, '}')
	}
	return dst
}
