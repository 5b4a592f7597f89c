// Package aggregate reduces one device's samples to live values, events and window aggregates.
//
// It does no I/O, starts no goroutine and reads no clock. Samples are judged by their own time;
// the gateway's monotonic clock measures silence. A Device is not safe for concurrent use.
//
// A sample first gets its place on the device's timeline (clock.go). It then goes to its window
// (windows.go), the live value (live.go), presence (presence.go) and each of the device's rules
// (rule.go), whose events leave through a queue that adds curves (events.go). All that these parts
// remember is saved by Device.AppendState (state.go).
package aggregate
