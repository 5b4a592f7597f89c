package port

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Parity is none, even or odd. It is empty where not set.
type Parity string

// The parities.
const (
	None Parity = "none"
	Even Parity = "even"
	Odd  Parity = "odd"
)

// UnmarshalText takes a parity's name or first letter.
func (p *Parity) UnmarshalText(text []byte) error {
	for _, parity := range []Parity{None, Even, Odd} {
		if strings.EqualFold(string(text), string(parity)) || strings.EqualFold(string(text), string(parity[:1])) {
			*p = parity
			return nil
		}
	}
	return fmt.Errorf("%q is not a parity: use none, even or odd", text)
}

// Settings are those of a serial line. A device server has its own, and ignores them.
type Settings struct {
	Baud, DataBits int
	Parity         Parity
	StopBits       int
}

// The usual factory settings.
var (
	EightNone = Settings{Baud: 9600, DataBits: 8, Parity: None, StopBits: 1}
	SevenEven = Settings{Baud: 9600, DataBits: 7, Parity: Even, StopBits: 1}
)

// String is like "9600 8N1".
func (s Settings) String() string {
	return fmt.Sprintf("%d %d%s%d", s.Baud, s.DataBits, strings.ToUpper(string(s.Parity[:1])), s.StopBits)
}

// Carry is how long the line takes to carry that many bytes.
func (s Settings) Carry(bytes int) time.Duration {
	bits := 1 + s.DataBits + s.StopBits
	if s.Parity != None {
		bits++
	}
	return time.Duration(bytes*bits) * time.Second / time.Duration(s.Baud)
}

// Mismatch is a serial port that accepted its settings, and then kept others.
type Mismatch struct {
	Wanted, Actual Settings
	// Pseudo is set for a pseudo-terminal, which always does so with parity, and loses no byte by it.
	Pseudo bool
}

func (m *Mismatch) String() string {
	return fmt.Sprintf("the port was set to %s, but runs at %s", m.Wanted, m.Actual)
}

// readBack gives nil if the port has the settings, or cannot tell.
func readBack(fd int, wanted Settings) *Mismatch {
	state, err := unix.IoctlGetTermios(fd, unix.TCGETS2)
	if err != nil {
		return nil
	}
	actual := Settings{Baud: int(state.Ospeed), Parity: None, StopBits: 1}
	actual.DataBits = map[uint32]int{unix.CS5: 5, unix.CS6: 6, unix.CS7: 7, unix.CS8: 8}[state.Cflag&unix.CSIZE]
	switch state.Cflag & (unix.PARENB | unix.PARODD) {
	case unix.PARENB:
		actual.Parity = Even
	case unix.PARENB | unix.PARODD:
		actual.Parity = Odd
	}
	if state.Cflag&unix.CSTOPB != 0 {
		actual.StopBits = 2
	}
	// Drivers report the nearest rate that their clock can make, and 3% off still works.
	if tolerance := wanted.Baud * 3 / 100; actual.Baud >= wanted.Baud-tolerance && actual.Baud <= wanted.Baud+tolerance {
		actual.Baud = wanted.Baud
	}
	if actual == wanted {
		return nil
	}
	return &Mismatch{Wanted: wanted, Actual: actual, Pseudo: isPseudo(fd)}
}
