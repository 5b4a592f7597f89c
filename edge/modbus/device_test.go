package modbus_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/serialsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// requests keeps what a PLC was asked.
type requests struct {
	mu   sync.Mutex
	seen []serialsim.Request
}

func (r *requests) add(request serialsim.Request) byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen = append(r.seen, request)
	return 0
}

func (r *requests) all() []serialsim.Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.seen)
}

// row lists channels r0, r1 and so on, of one register each from 40001.
func row(count int) string {
	var channels strings.Builder
	for i := range count {
		fmt.Fprintf(&channels, "r%d: {register: %d}, ", i, 40001+i)
	}
	return channels.String()
}

func TestNeighboursAreReadInOneRequest(t *testing.T) {
	t.Parallel()
	for keys, want := range map[string]string{
		"channels: {" + row(300) + "}": "[{3 0 125} {3 125 125} {3 250 50}]",
		"channels: {a: {register: 40001}, b: {register: 40003}, c: {register: 30002}, d: {register: 00009}}":    "[{1 8 1} {4 1 1} {3 0 1} {3 2 1}]",
		"max_gap: 2, channels: {a: {register: 40001}, b: {register: 40004}, c: {register: 40008}}":              "[{3 0 4} {3 7 1}]",
		"max_registers: 3, channels: {a: {register: 40001, type: int32}, b: {register: 40003, type: int32}}":    "[{3 0 2} {3 2 2}]",
		"channels: {a: {register: 40001, type: int64}, b: {register: 40002, bit: 3}, c: {register: holding 4}}": "[{3 0 5}]",
	} {
		var asked requests
		line := play(t, "tcp://127.0.0.1:0", serialsim.NewPLC(serialsim.PLCConfig{TCP: true, Exception: asked.add}).Scale)
		r := run(t, fmt.Sprintf("modbus: [{id: d, port: '%s', poll_interval: 1h, timeout: 5s, %s}]", line.Port(), keys))
		servertest.Eventually(t, "a sample", func() bool { return len(r.with("d:")) > 0 })
		if got := fmt.Sprint(asked.all()); got != want {
			t.Errorf("%.80s: asked for %s, want %s", keys, got, want)
		}
	}
}

func TestABadRegisterCostsOnlyItself(t *testing.T) {
	t.Parallel()
	for name, exception := range map[string]byte{"refused": 2, "ignored": serialsim.NoReply} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var asked atomic.Int32
			plc := serialsim.NewPLC(serialsim.PLCConfig{Exception: func(request serialsim.Request) byte {
				asked.Add(1)
				if request.Function == serialsim.ReadHolding && request.First <= 5 && request.First+request.Count > 5 {
					return exception
				}
				return 0
			}})
			plc.Store(serialsim.ReadHolding, 0, 10, 11, 12, 13, 14, 15, 16, 17)
			r := run(t, fmt.Sprintf("modbus: [{id: d, port: %s, poll_interval: 200ms, timeout: 200ms, channels: {%s in: {register: 30001}}}]",
				play(t, "", plc.Scale).Port(), row(8)))
			r.await(t, "d: in 0, r0 10, r1 11, r2 12, r3 13, r4 14, r5 missing, r6 16, r7 17,")
			servertest.Eventually(t, "the problem", func() bool {
				problems := r.Status()[0].Problems
				return len(problems) == 1 && strings.Contains(problems[0].Text, "r5 (40006)")
			})
		})
	}
}

func TestDevicesShareALineWithAScaleAndADeadUnit(t *testing.T) {
	t.Parallel()
	scale, err := serialsim.New(serialsim.Config{Protocol: "modbus", Variant: "laumas"})
	servertest.Must(t, err)
	scale.Set(message.MustDecimal("2.500"), message.Stable)
	meter := serialsim.NewPLC(serialsim.PLCConfig{UnitID: 2})
	meter.Store(serialsim.ReadInput, 2, 0, 0, 1, 0)
	line := play(t, "", scale, meter.Scale)
	line.SetFaults(serialsim.Faults{Echo: true, Noise: 0.2, Split: true})
	r := run(t, fmt.Sprintf(`scales: [{id: silo, port: %s, protocol: modbus, modbus: {preset: laumas}}]
modbus:
- {id: meter, port: %[1]s, unit_id: 2, channels: {energy: {register: 30003, type: uint64, scale: 0.001}}}
- {id: dead, port: %[1]s, unit_id: 3, timeout: 100ms, channels: {a: {register: 30003}}}`, line.Port()))
	r.await(t, "meter: energy 65.536,")
	r.expect(t, "silo", "TARE_SCALE", "", message.StatusDone)
	servertest.Eventually(t, "the dead unit's problem", func() bool { return len(r.Status()[2].Problems) == 1 })
	r.await(t, "silo: weight 0.000 kg")
	if text := r.Status()[2].Problems[0].Text; text != "the device is silent (Modbus unit 3)" || len(r.with("dead")) > 0 {
		t.Errorf("the dead unit has the problem %q, and told %q", text, r.with("dead"))
	}
}

func TestCommands(t *testing.T) {
	t.Parallel()
	var asked requests
	plc := serialsim.NewPLC(serialsim.PLCConfig{Exception: func(request serialsim.Request) byte {
		if request.Function <= serialsim.ReadInput {
			return 0
		}
		asked.add(request)
		return map[int]byte{20: 5, 21: 2, 22: serialsim.NoReply}[request.First]
	}})
	line := play(t, "", plc.Scale)
	// An echo of a short write looks just like its reply.
	line.SetFaults(serialsim.Faults{Echo: true})
	r := run(t, fmt.Sprintf(`modbus:
- id: d
  port: %s
  timeout: 3s
  channels: {a: {register: 30001}}
  commands:
    SET_SPEED: {register: 40011, scale: 0.1, min: 5, max: 50}
    SLOW: {register: 40021, value: 0xA5}
    REFUSED: {register: 40022, value: 1}
    IGNORED: {register: 40023, value: 1}`, line.Port()))
	r.expect(t, "d", "set_speed", `{"value":12.5}`, message.StatusDone)
	r.expect(t, "d", "SLOW", "", message.StatusDone)
	r.expect(t, "d", "REFUSED", "", message.StatusRejected)
	r.expect(t, "d", "IGNORED", "", message.StatusUnknown)
	for data, why := range map[string]string{
		`{"value":50.1}`: "above the most", `{"value":-1}`: "below the least", `{"value":12.55}`: "steps of 0.1",
		`{"value":"7; 8"}`: "must be like", `[]`: "must be like", `{}`: "needs data", `{"value":1e999999999}`: "must be like",
	} {
		if reason := r.expect(t, "d", "SET_SPEED", data, message.StatusRejected); !strings.Contains(reason, why) {
			t.Errorf("%s was rejected as %q", data, reason)
		}
	}
	r.expect(t, "d", "SLOW", `{"value":2}`, message.StatusRejected)
	r.expect(t, "d", "TARE_SCALE", "", message.StatusRejected)
	if got := fmt.Sprint(asked.all()); got != "[{6 10 1} {6 20 1} {6 21 1} {6 22 1}]" {
		t.Errorf("wrote %s", got)
	}
	if speed, slow := plc.Load(serialsim.ReadHolding, 10), plc.Load(serialsim.ReadHolding, 20); speed != 125 || slow != 0xA5 {
		t.Errorf("the registers hold %d and %d", speed, slow)
	}
}

func TestAScaleWithItsOwnWays(t *testing.T) {
	t.Parallel()
	var asked requests
	plc := serialsim.NewPLC(serialsim.PLCConfig{Exception: func(request serialsim.Request) byte {
		if request.Function <= serialsim.ReadInput {
			return 0
		}
		asked.add(request)
		return 5
	}})
	plc.Store(serialsim.ReadHolding, 13056, 0, 250, 0)
	r := run(t, fmt.Sprintf(`scales:
- {id: s, port: %s, protocol: modbus, modbus: {net: 413057, status: 413059, decimals: 1, bits: {valid: [15]}, write_function: 6, timeout: 5s,
   commands: {reset: {register: 40031, code: 9}, tare: {register: 00005}}}}`, play(t, "", plc.Scale).Port()))
	r.await(t, "s: weight missing, fault")
	plc.Store(serialsim.ReadHolding, 13058, 1<<15)
	r.await(t, "s: weight 25.0,")
	r.expect(t, "s", "RESET_DEVICE", "", message.StatusDone)
	var taring sync.WaitGroup
	taring.Go(func() { r.expect(t, "s", "TARE_SCALE", "", message.StatusDone) })
	servertest.Eventually(t, "the coil", func() bool { return plc.Load(serialsim.ReadCoils, 4) == 1 })
	plc.Store(serialsim.ReadHolding, 13057, 0)
	taring.Wait()
	if got := fmt.Sprint(asked.all()); got != "[{6 30 1} {6 30 1} {5 4 1} {5 4 1}]" || plc.Load(serialsim.ReadHolding, 30) != 9 {
		t.Errorf("wrote %s", got)
	}
}

func TestAServerThatClosesIdleConnectionsStaysConnected(t *testing.T) {
	t.Parallel()
	server, err := net.Listen("tcp", "127.0.0.1:0")
	servertest.Must(t, err)
	var serving sync.WaitGroup
	t.Cleanup(func() { _ = server.Close(); serving.Wait() })
	serving.Go(func() {
		for range 100 {
			conn, err := server.Accept()
			if err != nil {
				return
			}
			request := make([]byte, 12)
			if _, err := conn.Read(request); err == nil {
				_, _ = conn.Write(append(request[:4], 0, 5, 1, 3, 2, 0, 42))
			}
			_ = conn.Close()
		}
	})
	r := run(t, fmt.Sprintf("modbus: [{id: d, port: 'tcp://%s', timeout: 5s, channels: {a: {register: 40001}}}]", server.Addr()))
	servertest.Eventually(t, "three polls", func() bool { return len(r.with("d: a 42,")) >= 3 })
	if events := r.with("connected"); len(events) != 1 {
		t.Errorf("got %q", events)
	}
}
