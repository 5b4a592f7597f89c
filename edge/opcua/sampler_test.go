package opcua

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

func TestChangesBecomeSamples(t *testing.T) {
	config := mustParse(t, "{id: d, endpoint: 'opc.tcp://plc', security: none, channels: {a: {node: i=1}, stable: {node: i=2}, weight: {node: i=3}}}")
	const a, stable, weight = 0, 1, 2
	start := time.Unix(1_800_000_000, 0)
	var told recorder
	s := newSampler(&config, func(sample *message.Sample) { told.Sample("", sample) })
	for i := range s.items {
		s.items[i].created(ua.StatusOK, start)
	}
	changed := func(handle uint32, second time.Duration, value any, status ua.StatusCode) *ua.MonitoredItemNotification {
		data := &ua.DataValue{Value: ua.MustVariant(value), Status: status, SourceTimestamp: start.Add(second * time.Second)}
		return &ua.MonitoredItemNotification{ClientHandle: handle, Value: data}
	}
	expect := func(what string, second time.Duration, want string, changes ...*ua.MonitoredItemNotification) {
		t.Helper()
		told.lines = nil
		sent := start.Add(second * time.Second)
		s.take(changes, sent, message.TimeOf(sent))
		if got := strings.ReplaceAll(strings.Join(told.lines, "|"), "@18000000", "@"); got != want {
			t.Errorf("%s: got %q, want %q", what, got, want)
		}
	}
	expect("first values count from now", 1, "a 1, weight 0, stable, @00",
		changed(a, -9000, 1.0, 0), changed(stable, -50, true, 0), changed(weight, -70, 0.0, 0))
	expect("and so does a change that was on its way", 1, "a 1.5, @00", changed(a, -1, 1.5, 0))
	expect("in the order of time, with the flag", 5, "weight 4, moving, @02|weight 5, a 2, moving, @03|a 3, @03|weight 5, stable, @04",
		changed(weight, 2, 4.0, 0), changed(weight, 3, 5.0, 0), changed(a, 3, 2.0, 0), changed(a, 3, 3.0, 0),
		changed(stable, 2, false, 0), changed(stable, 4, true, 0), changed(99, 2, 1.0, 0))
	expect("no number", 9, "a missing, @06|a missing, @07|a 8, @08",
		changed(a, 6, 1.0, ua.StatusUncertainLastUsableValue), changed(a, 7, math.NaN(), 0), changed(a, 8, 8.0, overflowBits))
	expect("a keep-alive", 20, "")
	expect("what has stood for long", 36, "weight 5, stable, @36")
	expect("a clock far ahead", 37, "a 9, @0replaced", changed(a, 4000, 9.0, 0))
	if s.overflows != 1 || s.overflowed != "a" {
		t.Errorf("%d overflows, of %q", s.overflows, s.overflowed)
	}
}

func TestAMistakeNamesItsLine(t *testing.T) {
	const head = "id: d\nendpoint: opc.tcp://plc\nsecurity: none\nchannels:\n  ok: {node: i=1}\n"
	for mistake, want := range map[string]string{
		"  a: {node: Speed}":          "is not a node id",
		"  a: {node: 'ns=2;Speed'}":   "is not a node id",
		"  a: {node: 'ns=x;i=1'}":     "is not a node id",
		"  a: {unit: kg}":             "node: is needed",
		"security_policy: None":       "set security: none",
		"server_fingerprint: ab:cd":   "64 hexadecimal digits",
		"publish_interval: 1m":        "from 10ms to 10s",
		"repeat_interval: 10ms":       "at least publish_interval",
		"cert_file: /nowhere/our.pem": "both a certificate and its key",
	} {
		if _, err := parse(head + mistake); err == nil || !strings.Contains(err.Error(), "line 6: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", mistake, err, want)
		}
	}
	for keys, want := range map[string]string{
		"endpoint: 'opc.tcp://plc'":                             "server_fingerprint: is needed",
		"endpoint: 'opc.tcp://anna:s3cret@plc', security: none": "cannot hold a login",
		"endpoint: 'http://plc'":                                "must be like opc.tcp://",
	} {
		_, err := parse("{id: d, channels: {a: {node: i=1}}, " + keys + "}")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s gave %v, want %q", keys, err, want)
		}
	}
}

func TestAPasswordIsNeverSentOpenlyOnASignedChannel(t *testing.T) {
	endpoint := &ua.EndpointDescription{
		SecurityMode: ua.MessageSecurityModeSign, SecurityPolicyURI: ua.SecurityPolicyURIBasic256Sha256,
		UserIdentityTokens: []*ua.UserTokenPolicy{{TokenType: ua.UserTokenTypeUserName, SecurityPolicyURI: ua.SecurityPolicyURINone}},
	}
	server := Server{Security: Sign, User: "anna", Fingerprints: []Fingerprint{fingerprintOf(endpoint)}}
	if _, err := server.choose([]*ua.EndpointDescription{endpoint}); !errors.Is(err, errOpenPassword) {
		t.Errorf("got %v", err)
	}
}
