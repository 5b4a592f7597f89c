package subscriber

import "time"

// reorderTime is how long a broker may take to get back the messages that our last connection held.
const reorderTime = time.Minute

// orderDoubt tracks whether the broker may be delivering out of order. While it may, a message
// that we take proves nothing about the ones before it. The doubt outlasts a connection.
type orderDoubt struct {
	// since is when the doubt arose, or zero if there is none.
	since time.Time
	// overtaken is set from a connection's first overtaker. sinceBefore is what since was until then.
	overtaken   bool
	sinceBefore time.Time
}

// connected starts a connection. If the newest message is due again, the order is in doubt until it has come.
func (d *orderDoubt) connected(expectsNewest bool, now time.Time) {
	d.overtaken = false
	if expectsNewest {
		d.since = now
	}
}

// newestCame ends the doubt, unless other messages have overtaken the newest.
func (d *orderDoubt) newestCame() {
	if !d.overtaken {
		d.end()
	}
}

// overtake notes a connection's first overtaker.
func (d *orderDoubt) overtake(now time.Time) {
	d.overtaken = true
	d.sinceBefore = d.since
	d.since = now
}

// overtookNothing takes back the doubt that overtake raised.
func (d *orderDoubt) overtookNothing() { d.since = d.sinceBefore }

// lapse ends a doubt that is old enough for all earlier messages to have come.
func (d *orderDoubt) lapse() {
	if d.stands() && time.Since(d.since) >= reorderTime {
		d.end()
	}
}

func (d *orderDoubt) end() { d.since = time.Time{} }

func (d *orderDoubt) stands() bool { return !d.since.IsZero() }
