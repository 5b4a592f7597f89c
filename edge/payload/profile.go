package payload

// ProfileOf gives the profile that a topic's route names, if any.
func (d *Decoder) ProfileOf(topic string) string { return d.match(topic).Profile }
