package serialsim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// answerKeys obeys single letters, with no reply.
func answerKeys(s *Scale, request string) string {
	if command, ok := map[string]message.Type{"T": tare, "Z": zero, "C": clearTare}[request]; ok {
		s.obey(command, "", "", "")
	}
	return ""
}

func answerClone(s *Scale, request string) string {
	if request == "W" {
		return s.frame()
	}
	return answerKeys(s, request)
}

func flags(bits ...bool) (packed byte) {
	for i, set := range bits {
		packed |= pick[byte](set, 1<<i, 0)
	}
	return packed
}

func toledo(finish func(frame string) string) dialect {
	return dialect{answer: answerKeys, cut: cutLetter, streams: true, frame: func(d display) string {
		negative := d.condition == message.Underload || (d.condition == "" && d.net.Sign() < 0)
		statusA := 0x28 | byte(2+places(d.net))
		statusB := flags(d.tared(), negative, d.condition != "", !d.stable, d.unit != "lb", true)
		statusC := flags(d.unit == "g", d.unit == "t", false, d.printed, false, true)
		return finish(fmt.Sprintf("\x02%c%c%c%06d%06d\r", statusA, statusB, statusC, counts(d.net), counts(d.tare)))
	}}
}

func sum(text string) (total byte) {
	for _, char := range []byte(text) {
		total += char
	}
	return total
}

func toledoChecksum(frame string) string { return frame + string([]byte{-sum(frame) & 0x7F}) }

func keliSum(frame string) string { return frame + string([]byte{sum(frame[:16])}) }

func header(d display, under string) string {
	return d.outOfRange("OL", under, pick(d.stable, "ST", "US")) + pick(d.tared(), ",NT,", ",GS,")
}

// rangeSign is the sign, which also tells the side when the scale is out of range.
func rangeSign(d display) string { return d.outOfRange("+", "-", sign(d.net, "+")) }

func cloneFrame(d display) string {
	return fmt.Sprintf("%s%s%7s%2s\r\n", header(d, "OL"), rangeSign(d), d.net.Abs(), d.unit)
}

// casFrame comes from device 13, whose id byte is a CR.
func casFrame(d display) string {
	lamps := flags(d.net.IsZero(), d.tared(), !d.tared(), d.printed, false, false, d.stable, true)
	return fmt.Sprintf("%s%s,%s%s %2s\r\n", header(d, "OL"), []byte{13, lamps}, rangeSign(d), zeroPadded(d.net, 7), d.unit)
}

func diniFrame(d display) string { return fmt.Sprintf("%s%8s,%2s\r\n", header(d, "UL"), d.net, d.unit) }

func answerDini(s *Scale, request string) string {
	if command, ok := map[string]message.Type{"TARE": tare, "ZERO": zero, "CLEAR": clearTare}[request]; ok {
		return s.obey(command, "", "OK\r\n", "OK\r\n")
	}
	if value, ok := strings.CutPrefix(request, "TMAN"); ok {
		return s.obey(preset, value, "OK\r\n", "ERR02\r\n")
	}
	if request == "T" || request == "Z" {
		return answerKeys(s, request)
	}
	return pick(request == "READ", s.frame(), "ERR04\r\n")
}

func indicatorFrame(d display) string {
	digits := pick(d.condition == "", zeroPadded(d.net, 7), "   .   ")
	return fmt.Sprintf("%s%s%s%2s\r\n", header(d, "OL"), rangeSign(d), digits, d.unit)
}

func answerIndicator(s *Scale, request string) string {
	if command, ok := map[string]message.Type{"MT": tare, "MZ": zero, "CT": clearTare}[request]; ok {
		return s.obey(command, "", request+"\r\n", "I\r\n")
	}
	if request == "RT" {
		return fmt.Sprintf("ST,TR,+%s%2s\r\n", zeroPadded(s.show().tare, 7), s.show().unit)
	}
	return pick(request == "RW", s.frame(), "?\r\n")
}

func smaLine(status, mode string, d display, value string) string {
	return fmt.Sprintf("\n%s1%s%s %10s%-3s\r", status, mode, pick(d.stable, " ", "M"), value, d.unit)
}

func smaFrame(d display) string {
	return smaLine(d.outOfRange("O", "U", pick(d.net.IsZero(), "Z", " ")), pick(d.tared(), "N", "G"), d, d.net.String())
}

func answerSMA(s *Scale, request string) string {
	s.streaming = request == "R"
	about := []string{"SMA:2/1.0", "MFG:Weighbridge", "MOD:Simulated", "REV:1.0", "SN :" + s.config.Serial, "END:"}
	var outcome string
	switch request[:1] {
	case "W", "R":
		return s.frame()
	case "M":
		return smaLine(" ", "T", s.show(), s.show().tare.String())
	case "A", "B":
		s.about = pick(request == "A", 0, min(s.about+1, len(about)-1))
		return "\n" + about[s.about] + "\r"
	case "T":
		outcome = s.obey(pick(request == "T", tare, preset), request[1:], "done", "T")
	case "Z":
		outcome = s.obey(zero, "", "done", "E")
	case "C":
		outcome = s.obey(clearTare, "", "done", "")
	default:
		return "\n?\r"
	}
	if len(outcome) == 1 {
		return smaLine(outcome, "G", s.show(), "----------")
	}
	return pick(outcome == "", "", s.frame())
}

func riceLakeFrame(d display) string {
	value := d.outOfRange("^^^^^^^^", "]]]]]]]]", fmt.Sprintf("%s%7s", sign(d.net, " "), d.net.Abs()))
	status := d.outOfRange("O", "O", pick(d.stable, " ", "M"))
	return "\x02" + value + strings.ToUpper(d.unit[:1]) + pick(d.tared(), "N", "G") + status + "\r\n"
}

func answerRiceLake(s *Scale, request string) string {
	const ok, refused = "OK\r\n", "??\r\n"
	typed := s.typed
	s.typed = ""
	switch {
	case request == "KTARE":
		return s.obey(pick(typed == "", tare, preset), typed, ok, refused)
	case request == "KZERO":
		return s.obey(zero, "", ok, refused)
	case request == "KCLRTAR":
		return s.obey(clearTare, "", ok, refused)
	case request == "KDOT", len(request) == 2 && request >= "K0" && request <= "K9":
		s.typed = typed + strings.Replace(request[1:], "DOT", ".", 1)
		return ok
	}
	return refused
}

// cutRetail takes single letters, except that a tare runs to its CR.
func cutRetail(input string) int {
	if strings.HasPrefix(input, "T") {
		return strings.IndexByte(input, '\r') + 1
	}
	return cutLetter(input)
}

func belowZero(d display) bool { return d.condition == message.Underload || d.net.Sign() < 0 }

func retailStatus(d display) string {
	return fmt.Sprintf("\x02?%c\r", flags(!d.stable, d.condition == message.Overload, belowZero(d), false, d.net.IsZero(), d.tared(), true))
}

func retailFrame(d display) string {
	if !d.stable || d.condition != "" || belowZero(d) {
		return retailStatus(d)
	}
	return "\x02" + zeroPadded(d.net, 6) + pick(d.tared(), "N", "") + "\r"
}

func answerRetail(s *Scale, request string) string {
	request = strings.TrimSuffix(request, "\r")
	switch {
	case request == "W":
		return s.frame()
	case request == "T", request == "Z", request == "C":
		answerKeys(s, request)
	case strings.HasPrefix(request, "T"):
		s.obey(preset, fmt.Sprintf("%se%d", request[1:], s.show().net.Exp), "", "")
	default:
		return ""
	}
	return pick(s.deaf, "", retailStatus(s.show()))
}

func nciStatus(d display) string {
	return fmt.Sprintf("\nS%c%c%c\r\x03", 0x30|flags(!d.stable, d.net.IsZero()),
		0x70|flags(belowZero(d), d.condition == message.Overload), 0x30|flags(false, false, d.tared()))
}

func nciFrame(d display) string {
	if !d.stable || d.condition != "" || belowZero(d) {
		return nciStatus(d)
	}
	return "\n" + zeroPadded(d.net, 6) + strings.ToUpper(d.unit) + "\r" + nciStatus(d)
}

func answerNCI(s *Scale, request string) string {
	if request == "T" || request == "Z" {
		answerKeys(s, request)
		return pick(s.deaf, "", nciStatus(s.show()))
	}
	return pick(request == "W", s.frame(), "\n?\r\x03")
}

func withXOR(text string) string {
	var check byte
	for _, char := range []byte(text) {
		check ^= char
	}
	return fmt.Sprintf("%s%02X", text, check)
}

func xkValue(d display) string {
	return fmt.Sprintf("%s%06d%d", sign(d.net, "+"), counts(d.net), places(d.net))
}

func xkFrame(d display) string { return "\x02" + withXOR(xkValue(d)) + "\x03" }

func xkForwardFrame(d display) string { return "=" + sign(d.net, "0") + zeroPadded(d.net, 7) }

func xkReversedFrame(d display) string {
	frame := []byte(xkForwardFrame(d))
	slices.Reverse(frame[1:])
	return string(frame)
}

func xkA9Frame(d display) string {
	frame := []byte("=" + sign(d.net, "0") + zeroPadded(d.net, 6))
	slices.Reverse(frame)
	return string(frame)
}

func xkA12Frame(d display) string {
	return fmt.Sprintf("w%s%s%s%2s\r\n", pick(d.tared(), "n", "w"), sign(d.net, "0"), zeroPadded(d.net, 6), d.unit)
}

func xkA12EFrame(d display) string {
	weight := fmt.Sprintf("W%s%s%s%2s", pick(d.tared(), "N", "G"), sign(d.net, "0"), zeroPadded(d.net, 6), d.unit)
	return withXOR(d.outOfRange("         OL", "         LO", weight)) + "\r\n"
}

func answerXK(s *Scale, request string) string {
	for _, command := range []string{"AB", "AD"} {
		if strings.HasSuffix(request, "\x02"+withXOR(command)+"\x03") {
			return "\x02" + withXOR(command+xkValue(s.show())) + "\x03"
		}
	}
	return ""
}
