package format

import "github.com/weighbridge-io/weighbridge/bridge/message"

// Keeper is a Parser that remembers from message to message. Its Parse changes nothing that
// matters, as a message for which there is no room is parsed again later.
type Keeper interface {
	Parser
	// Restore takes up what was stored before a restart. It ignores the keys of others.
	Restore(stored map[string][]byte)
	// Taken remembers what the last message said. The store's changes go into that message's commit.
	Taken(store Store)
	// Next gives a task that is due, if there is one.
	Next(now message.Time) (task Task, ok bool)
	// IsWaiting reports whether there is a task, or one may fall due without another message.
	IsWaiting() bool
}

// Store keeps values across restarts.
type Store interface {
	Put(key string, value []byte)
	Delete(key string)
}

// Task is something that a Keeper needs done. One of its fields is set.
type Task struct {
	// Held is a message that was held back, and is now to be parsed. It is given again until Taken.
	Held *Message
	// Request is a message to publish.
	Request *Message
	// Gap is messages that never came.
	Gap *Gap
}

// Gap is a count of messages that a device numbered, and that never came.
type Gap struct {
	Device string
	Count  uint64
}
