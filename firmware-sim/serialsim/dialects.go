package serialsim

import (
	"fmt"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// dialect is how one kind of scale talks.
type dialect struct {
	frame func(display) string
	// cut gives the length of the first whole request, or 0. Without it, requests are lines.
	cut func(input string) int
	// answer obeys a request and gives the reply.
	answer func(s *Scale, request string) string
	// streams is set if the scale sends without being asked.
	streams bool
}

// nextRequest splits off the first whole request, which is empty if there is none yet.
func (d dialect) nextRequest(input string) (request, rest string) {
	if d.cut != nil {
		length := d.cut(input)
		return input[:length], input[length:]
	}
	input = strings.TrimLeft(input, "\r\n")
	length := max(0, strings.IndexAny(input, "\r\n"))
	return input[:length], input[length:]
}

const (
	tare      = message.CommandTare
	zero      = message.CommandZero
	clearTare = message.CommandClearTare
	preset    = message.CommandPresetTare
	reset     = message.CommandReset
)

func dialects() map[string]dialect {
	return map[string]dialect{
		"mt-sics":                             {frame: sicsFrame, answer: answerSICS},
		"kcp":                                 {frame: sicsFrame, answer: answerSICS},
		"kcp/kern-print":                      {frame: kernFrame, answer: answerKern, cut: cutLetter},
		"sbi":                                 {frame: sbiFrame, answer: answerSBI},
		"and":                                 {frame: andFrame, answer: answerAND},
		"radwag":                              {frame: radwagFrame, answer: answerRadwag},
		"ohaus":                               {frame: ohausFrame, answer: answerOhaus},
		"ohaus/scout":                         {frame: ohausFrame, answer: answerOhaus},
		"toledo-continuous":                   toledo(toledoChecksum),
		"toledo-continuous/checksum":          toledo(toledoChecksum),
		"toledo-continuous/no-checksum":       toledo(func(frame string) string { return frame }),
		"toledo-continuous/keli-sum":          toledo(keliSum),
		"toledo-continuous/short-no-checksum": toledo(func(frame string) string { return frame[:10] + "\r" }),
		"st-gs":                               {frame: cloneFrame, answer: answerClone, streams: true},
		"st-gs/cas22":                         {frame: casFrame, answer: answerKeys, streams: true},
		"st-gs/dini":                          {frame: diniFrame, answer: answerDini},
		"st-gs/and-indicator":                 {frame: indicatorFrame, answer: answerIndicator},
		"sma":                                 {frame: smaFrame, answer: answerSMA},
		"rice-lake":                           {frame: riceLakeFrame, answer: answerRiceLake, streams: true},
		"toledo-8217":                         {frame: retailFrame, answer: answerRetail, cut: cutRetail},
		"nci":                                 {frame: nciFrame, answer: answerNCI},
		"xk3190":                              {frame: xkFrame, answer: ignore, streams: true},
		"xk3190/reversed":                     {frame: xkReversedFrame, answer: ignore, streams: true},
		"xk3190/forward":                      {frame: xkForwardFrame, answer: ignore, streams: true},
		"xk3190/a12e":                         {frame: xkA12EFrame, answer: ignore, streams: true},
		"xk3190/a12":                          {frame: xkA12Frame, answer: ignore, streams: true},
		"xk3190/a9":                           {frame: xkA9Frame, answer: ignore, streams: true},
		"reader":                              {frame: func(display) string { return "0004512345\r\n" }, answer: ignore},
		"xk3190/command":                      {answer: answerXK, cut: func(input string) int { return strings.IndexByte(input, 3) + 1 }},
		"custom":                              {frame: customFrame, answer: answerCustom},
		"modbus/laumas":                       modbusRTU(laumas.serve),
		"modbus/dini-dgt":                     modbusRTU(diniDGT.serve),
		"modbus/laumas-tcp":                   modbusTCP(laumas.serve),
		"modbus/dini-dgt-tcp":                 modbusTCP(diniDGT.serve),
	}
}

func ignore(*Scale, string) string { return "" }

func cutLetter(input string) int { return min(1, len(input)) }

func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func sign(value message.Decimal, plus string) string { return pick(value.Sign() < 0, "-", plus) }

// zeroPadded is the value without its sign.
func zeroPadded(value message.Decimal, width int) string {
	return fmt.Sprintf("%0*s", width, value.Abs().String())
}

// counts is the value as digits with no point.
func counts(value message.Decimal) int64 { return value.Add(message.Decimal{}).Abs().Coef }

func places(value message.Decimal) int { return max(0, int(-value.Exp)) }

// outOfRange picks by the display's condition.
func (d display) outOfRange(over, under, otherwise string) string {
	switch d.condition {
	case message.Overload:
		return over
	case message.Underload:
		return under
	}
	return otherwise
}

func customFrame(d display) string {
	weight := fmt.Sprintf("W=%s %s;T=%s;%s", d.net, d.unit, d.tare, pick(d.stable, "S", "M"))
	return d.outOfRange("OVER", "UNDER", weight) + "\r\n"
}

// answerCustom plays an invented protocol, for trying the driver that users describe with patterns.
func answerCustom(s *Scale, request string) string {
	name, value, _ := strings.Cut(request, " ")
	if command, ok := map[string]message.Type{"TARE": tare, "ZERO": zero, "CLEAR": clearTare, "SET": preset}[name]; ok {
		return s.obey(command, value, "OK\r\n", "NO\r\n")
	}
	return pick(name == "GET", s.frame(), "")
}
