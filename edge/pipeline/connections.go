package pipeline

import (
	"slices"
	"time"
)

const (
	// sleeperInterval separates a sensor that connects only to report from a device that stays connected.
	sleeperInterval = 5 * time.Second
	// shortestStay is how long a device must have sent on a connection for its goodbye to be final.
	shortestStay = time.Second
)

// connection names one of a source's connections among those of all sources. 0 is none.
type connection uint64

// connections knows which devices depend on which connection.
type connections struct {
	schedule *schedule
	state    *state
	// users has the devices that last used each connection.
	users map[connection][]*device
	// stalled has the connections whose next delivery is waiting for room.
	stalled map[connection]bool
}

// use notes the connection that a device now uses. One to another broker says nothing about the
// device, and so gets no users.
func (c *connections) use(user *device, next connection, relayed bool) {
	if user.connection == next {
		return
	}
	others := slices.DeleteFunc(c.users[user.connection], func(other *device) bool { return other == user })
	if len(others) == 0 {
		delete(c.users, user.connection)
	} else {
		c.users[user.connection] = others
	}
	user.connection, user.connectedAt = next, c.schedule.now.Mono
	user.connectsDirectly = next != 0 && !relayed
	if user.connectsDirectly {
		c.users[next] = append(c.users[next], user)
	}
}

// end disconnects the devices that used a connection. It spares a sensor that wakes, reports and drops
// off as a matter of course, and one that connects anew and says goodbye for each message.
func (c *connections) end(ended connection, clean bool) {
	users := c.users[ended]
	delete(c.users, ended)
	delete(c.stalled, ended)
	for _, user := range users {
		user.connection = 0
		if clean {
			user.resends.Closed(uint64(ended))
			c.state.resendsChanged(&user.resends)
		}
		stay, rate := user.heardAt-user.connectedAt, user.reducer.Rate()
		switch {
		case rate > 0 && rate < 1/sleeperInterval.Seconds() && stay < sleeperInterval:
			continue
		case !clean:
			user.reducer.Disconnected("its connection was lost", c.schedule.now, user.emit)
		case stay < shortestStay:
			user.reducer.Left()
		default:
			user.reducer.Disconnected("it closed its connection", c.schedule.now, user.emit)
		}
		c.state.changed(user)
	}
}

func (c *connections) isStalled(of connection) bool { return len(c.stalled) > 0 && c.stalled[of] }

func (c *connections) setStalled(of connection, stalled bool) {
	if stalled {
		c.stalled[of] = true
	} else if len(c.stalled) > 0 {
		delete(c.stalled, of)
	}
}
