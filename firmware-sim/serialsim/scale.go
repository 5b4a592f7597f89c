// Package serialsim plays scales on pseudo-terminals and TCP ports. It encodes every frame by its
// own code, so that it checks the drivers rather than mirrors them.
package serialsim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
)

// Config describes a scale. Only Protocol is needed.
type Config struct {
	Protocol, Variant string
	// Physics moves the load. Without it, the scale is empty, in steps of 0.001 kg, until Set.
	Physics *physics.Scale
	// Rate is the frames a second while streaming; 20 if not set.
	Rate float64
	// Serial is the serial number; "4711001" if not set.
	Serial string
	// UnitID is the Modbus unit; 1 if not set.
	UnitID byte
	// PrintOnly keeps a scale that would stream silent until Print.
	PrintOnly bool
	// Gap is the time that the scale needs between requests. It answers a quicker one with empty lines.
	Gap time.Duration
	// Streaming starts the stream that the scale would otherwise have to be asked for.
	Streaming bool
	// OnExecuted is told of each command carried out, and the tare after it. It must not call the scale.
	OnExecuted func(command message.Type, tare message.Decimal)
}

// display is what a scale shows.
type display struct {
	net, gross, tare message.Decimal
	unit             string
	stable, printed  bool
	condition        message.Condition
}

func (d display) tared() bool { return !d.tare.IsZero() }

// Scale is one simulated scale. It is safe for concurrent use.
type Scale struct {
	config  Config
	dialect dialect
	began   time.Time

	mu          sync.Mutex
	load        message.Decimal
	moving      bool
	condition   message.Condition
	zero, tare  message.Decimal
	streaming   bool
	printing    bool
	deaf        bool
	lastRequest time.Time
	// text, if set, is sent in place of each weight.
	text     string
	executed map[message.Type]int
	// typed holds Rice Lake's digit keys, about is the place in SMA's list of facts, and registers
	// holds what a Modbus master wrote.
	typed     string
	about     int
	registers map[uint16]uint16
}

// New makes a scale, which a Line then plays.
func New(config Config) (*Scale, error) {
	name := strings.TrimSuffix(config.Protocol+"/"+config.Variant, "/")
	d, known := dialects()[name]
	if !known {
		return nil, fmt.Errorf("cannot play %q; the choices, as protocol/variant, are %s", name, strings.Join(Dialects(), ", "))
	}
	if config.Rate < 0 || config.Rate > 1000 {
		return nil, errors.New("the rate must be from 0 to 1000 frames a second")
	}
	config.Rate = cmp.Or(config.Rate, 20)
	config.Serial = cmp.Or(config.Serial, "4711001")
	config.UnitID = cmp.Or(config.UnitID, 1)
	return &Scale{
		config: config, dialect: d, began: time.Now(), load: message.Decimal{Exp: -3},
		streaming: config.Streaming || (d.streams && !config.PrintOnly),
		executed:  map[message.Type]int{}, registers: map[uint16]uint16{},
	}, nil
}

// Dialects lists what can be played, as "protocol" or "protocol/variant".
func Dialects() []string { return slices.Sorted(maps.Keys(dialects())) }

func (s *Scale) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// Set puts a load on a scale that has no Physics. Its digits are the display's.
func (s *Scale) Set(load message.Decimal, stability message.Stability) {
	s.locked(func() {
		s.load, s.moving = load, stability == message.Moving
		s.condition, s.text = "", ""
	})
}

// SetCondition makes the scale show an overload or underload, until the next Set.
func (s *Scale) SetCondition(condition message.Condition) {
	s.locked(func() { s.condition = condition })
}

// SetText makes the scale send these bytes in place of each weight, until the next Set.
func (s *Scale) SetText(text string) { s.locked(func() { s.text = text }) }

// Streaming reports whether the scale sends weights unasked.
func (s *Scale) Streaming() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.streaming
}

// SetSerial stands for putting another scale on the cable.
func (s *Scale) SetSerial(serial string) { s.locked(func() { s.config.Serial = serial }) }

// IgnoreCommands makes the scale go on weighing, but neither obey nor answer what would change it.
func (s *Scale) IgnoreCommands() { s.locked(func() { s.deaf = true }) }

// PressTare presses the scale's own tare key. Executed does not count it.
func (s *Scale) PressTare() { s.locked(func() { s.tare = s.show().gross }) }

// Print presses the print key.
func (s *Scale) Print() { s.locked(func() { s.printing = true }) }

// Executed is how many commands of that type the scale has carried out.
func (s *Scale) Executed(command message.Type) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.executed[command]
}

// Elapsed is the time that the scale's Physics has reached.
func (s *Scale) Elapsed() time.Duration { return time.Since(s.began) }

// The methods from here on need the lock.

func (s *Scale) show() display {
	shown := display{gross: s.load, unit: "kg", stable: !s.moving, condition: s.condition}
	if model := s.config.Physics; model != nil {
		reading := model.At(s.Elapsed())
		shown.gross = reading.Gross
		shown.unit = model.Unit
		shown.stable = reading.Stable
	}
	shown.gross = shown.gross.Sub(s.zero)
	shown.tare = s.tare.Round(shown.gross.Exp).Add(message.Decimal{Exp: shown.gross.Exp})
	shown.net = shown.gross.Sub(shown.tare)
	return shown
}

func (s *Scale) frame() string { return cmp.Or(s.text, s.dialect.frame(s.show())) }

func (s *Scale) answer(request string) string {
	tooSoon := time.Since(s.lastRequest) < s.config.Gap
	s.lastRequest = time.Now()
	if tooSoon {
		return strings.Repeat("\r\n", 50)
	}
	return s.dialect.answer(s, request)
}

// tick gives what the scale sends unasked.
func (s *Scale) tick() string {
	if (!s.streaming && !s.printing) || s.dialect.frame == nil {
		return ""
	}
	shown := s.show()
	shown.printed, s.printing = s.printing, false
	return cmp.Or(s.text, s.dialect.frame(shown))
}

// obey carries out a command and gives the reply for how it went. The value is for a preset tare.
// Taring and zeroing need a load at rest.
func (s *Scale) obey(command message.Type, value, done, refused string) string {
	shown := s.show()
	atRest := shown.stable && shown.condition == ""
	preset, err := message.ParseDecimal(strings.TrimSpace(value))
	switch {
	case s.deaf:
		return ""
	case command == message.CommandTare && atRest:
		s.tare = shown.gross
	case command == message.CommandZero && atRest:
		s.zero, s.tare = s.zero.Add(shown.gross), message.Decimal{}
	case command == message.CommandPresetTare && err == nil && preset.IsZero(), command == message.CommandClearTare:
		command, s.tare = message.CommandClearTare, message.Decimal{}
	case command == message.CommandPresetTare && err == nil:
		s.tare = preset
	case command == message.CommandReset:
		s.streaming = s.dialect.streams
	default:
		return refused
	}
	s.executed[command]++
	if s.config.OnExecuted != nil {
		s.config.OnExecuted(command, s.tare)
	}
	return done
}
