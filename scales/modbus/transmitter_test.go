package modbus

import (
	"bytes"
	"errors"
	"io"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goburrow/modbus"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// scripted is a Link that gives its bytes in reads of one size, and then fails.
type scripted struct {
	reply []byte
	size  int
	sent  []byte
}

func (s *scripted) Send(request []byte) error {
	s.sent = append(s.sent[:0], request...)
	return nil
}

func (s *scripted) Receive(buffer []byte, _ time.Time) (int, error) {
	if len(s.reply) == 0 {
		return 0, io.EOF
	}
	count := copy(buffer, s.reply[:min(s.size, len(s.reply))])
	s.reply = s.reply[count:]
	return count, nil
}

var holding = HoldingRegisters.At

func readFrom(config Config, tcp bool, reply []byte, size int) (wire.Frame, error) {
	return NewTransmitter(config, NewMaster(&scripted{reply: reply, size: size}, tcp, 0).Client(Unit{Timeout: time.Minute})).Read()
}

func tcpReply(registers string) []byte {
	return append([]byte{0, 1, 0, 0, 0, byte(3 + len(registers)), 1, 3, byte(len(registers))}, registers...)
}

func TestRegisterMaps(t *testing.T) {
	const laumasWeights = "\x00\x01\x00\x00" + "\x00\x00\x00\x05" + "\x00\x00\x00\x00"
	for _, each := range []struct {
		config          Config
		registers, want string
	}{
		{Config{Net: holding(0), Decimals: new(2)}, "\xff\xff\xff\x38", "-2.00"},
		{Config{Net: holding(0), Decimals: new(0), LowWordFirst: true}, "\x00\x02\x00\x01", "65538"},
		{Config{Gross: holding(0), Tare: holding(1), Decimals: new(1), Type: "int16"}, "\xff\xf6\x00\x05", "-1.5 net tare 0.5"},
		{Config{Net: holding(0), Decimals: new(3), Type: "float32"}, "\x41\x45\x70\xa4", "12.340"},
		{Config{Net: holding(0), Decimals: new(3), Type: "float32"}, "\x7f\xc0\x00\x00", "error (a weight register holds no number)"},
		{Config{Net: holding(1), Status: holding(0), Decimals: new(0), Type: "uint16", Bits: Bits{Moving: []int{15}}}, "\x80\x00\xff\xff", "65535 moving"},
		{Config{Preset: Laumas}, "\x09\x00" + laumasWeights + "\x02\x09", "-0.5 t net stable tare 6554.1"},
		{Config{Preset: Laumas}, "\x08\x00" + laumasWeights + "\x00\x0a", "0.05 kg net stable tare 655.31"},
		{Config{Preset: Laumas}, "\x08\x00" + laumasWeights + "\x00\x03", "5 kg net stable tare 65531"},
		{Config{Preset: Laumas, Decimals: new(1)}, "\x00\x00" + laumasWeights + "\x77\x77", "0.5 net moving tare 6553.1"},
		{Config{Preset: Laumas}, "\x00\x01" + laumasWeights + "\x00\x09", "error (load cell or converter fault)"},
	} {
		if err := each.config.Check(true); err != nil {
			t.Fatal(err)
		}
		if frame, err := readFrom(each.config, true, tcpReply(each.registers), 3); err != nil || frame.String() != each.want {
			t.Errorf("%x reads as %q, %v; want %q", each.registers, frame, err, each.want)
		}
	}
}

func TestAnExceptionIsARefusal(t *testing.T) {
	_, err := readFrom(Config{Preset: Laumas}, false, []byte{1, 0x83, 2, 0xC0, 0xF1}, 1)
	if !errors.Is(err, Refusal(2)) {
		t.Errorf("got %v", err)
	}
	if _, err := readFrom(Config{Preset: Laumas}, false, []byte{1, 0x83, 2, 0xC0, 0xF2}, 1); !errors.Is(err, io.EOF) {
		t.Errorf("a bad CRC gave %v", err)
	}
}

func TestAPresetMustFitTheDisplay(t *testing.T) {
	device := NewTransmitter(Config{Preset: DiniDGT, Decimals: new(2)}, nil)
	for tare, fits := range map[string]bool{"1.5": true, "1.500": true, "1.505": false, "99999999": false} {
		preset := wire.Preset{Tare: message.MustDecimal(tare), Shown: wire.Frame{Kind: wire.Weight, Value: message.MustDecimal("0.00")}}
		if _, err := device.Command(message.CommandPresetTare, preset); (err == nil) != fits {
			t.Errorf("%s gave %v", tare, err)
		}
	}
}

func FuzzReplies(f *testing.F) {
	f.Add(tcpReply("\x08\x00\x00\x01\x00\x00\x00\x00\x00\x05\x00\x00\x00\x00\x00\x0a"), true)
	f.Add([]byte{1, 0x83, 2, 0xC0, 0xF1}, false)
	f.Fuzz(func(t *testing.T, reply []byte, tcp bool) {
		for _, config := range []Config{{Preset: Laumas}, {Net: InputRegisters.At(0), Type: "float32", Decimals: new(2)}} {
			whole, wholeErr := readFrom(config, tcp, reply, 1024)
			split, splitErr := readFrom(config, tcp, reply, 1)
			if wholeErr == nil && splitErr == nil && whole != split {
				t.Fatalf("%v whole, but %v in pieces", whole, split)
			}
		}
	})
}

func TestRegisterSpellings(t *testing.T) {
	for text, want := range map[string]Register{
		"40001": holding(0), "400001": holding(0), "413057": holding(13056), "465536": holding(65535), "49999": holding(9998),
		"Holding 0x1F": holding(31), "holding:010": holding(10), "30003": InputRegisters.At(2),
		"00001": Coils.At(0), "010001": Coils.At(10000), "10001": DiscreteInputs.At(0),
	} {
		var got, again Register
		if err := errors.Join(got.UnmarshalText([]byte(text)), again.UnmarshalText([]byte(got.String()))); err != nil || got != want || again != want {
			t.Errorf("%s gave %s, and that %s: %v", text, got, again, err)
		}
	}
}

// queued is a unit that answers each read of one register with its address, one after the other.
type queued struct {
	// delays are the times that it takes for its first replies. The rest take 10 ms.
	delays  []time.Duration
	busy    time.Time
	replies []timedReply
}

type timedReply struct {
	at    time.Time
	bytes []byte
}

func (q *queued) Send(request []byte) error {
	q.replies = slices.DeleteFunc(q.replies, func(reply timedReply) bool { return !reply.at.After(time.Now()) })
	delay := 10 * time.Millisecond
	if len(q.delays) > 0 {
		delay, q.delays = q.delays[0], q.delays[1:]
	}
	q.busy = time.Now().Add(max(time.Until(q.busy), 0) + delay)
	framing := modbus.NewRTUClientHandler("")
	framing.SlaveId = 1
	reply, err := framing.Encode(&modbus.ProtocolDataUnit{FunctionCode: 3, Data: []byte{2, request[2], request[3]}})
	q.replies = append(q.replies, timedReply{q.busy, reply})
	return err
}

func (q *queued) Receive(buffer []byte, deadline time.Time) (int, error) {
	if len(q.replies) == 0 || q.replies[0].at.After(deadline) {
		time.Sleep(time.Until(deadline))
		return 0, nil
	}
	reply := q.replies[0]
	q.replies = q.replies[1:]
	time.Sleep(time.Until(reply.at))
	return copy(buffer, reply.bytes), nil
}

func TestALateReplyIsNotTakenForAnotherRegisters(t *testing.T) {
	for name, each := range map[string]struct {
		delay     time.Duration
		addresses []uint16
		timeouts  int
	}{
		"late once":               {700 * time.Millisecond, []uint16{1, 2, 3, 4}, 1},
		"the same is asked again": {700 * time.Millisecond, []uint16{1, 1, 2, 3}, 1},
		"two reads time out":      {1200 * time.Millisecond, []uint16{1, 2, 2, 3, 1}, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			client := NewMaster(&queued{delays: []time.Duration{each.delay}}, false, 0).Client(Unit{})
			for i, address := range each.addresses {
				data, err := client.Read(holding(address), 1)
				switch {
				case i < each.timeouts && errors.Is(err, ErrNoAnswer):
				case i < each.timeouts, err != nil, uint16(data[1]) != address:
					t.Errorf("%s: read %d, of address %d, gave %v, %v", name, i, address, data, err)
				}
			}
		})
	}
}

func TestNumbersSurviveWritingAndReading(t *testing.T) {
	chance := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		stored, order := Numbers[chance.IntN(len(Numbers))], Orders[chance.IntN(len(Orders))]
		// Decimals hold 18 digits.
		data := order.Split(uint64(chance.Int64()>>4*int64(1-2*chance.IntN(2))), stored.Words())
		value, ok := stored.Number(order.Join(data))
		if !ok || (stored == Uint64 && value.Exp != 0) {
			continue
		}
		exact, _ := new(big.Rat).SetString(value.String())
		if bits, fits := stored.Bits(exact); !fits || !bytes.Equal(order.Split(bits, stored.Words()), data) {
			t.Fatalf("%x as %s %s reads as %s, which is written as %x", data, stored, order, value, bits)
		}
	}
}
