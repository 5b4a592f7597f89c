package format_test

import (
	"encoding/json"
	"testing"

	"github.com/weighbridge-io/weighbridge/edge/payload/format"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

func FuzzCBOR(f *testing.F) {
	for _, seed := range []string{
		"\xa2\x61a\xc4\x82\x22\x19\x30\x34\x01\x9f\xf9\x3e\x00\xf6\x5f\x41\x00\xff\xff", "\x81\xa3\x00\x61n\x02\xfa\x41\x45\x70\xa4\x06\x29",
		"\xbf\x7f\x61a\xff\xc3\x41\x09\xff", "\xd9\xd9\xf7\x3b\xff\xff\xff\xff\xff\xff\xff\xff",
	} {
		f.Add([]byte(seed))
	}
	parser := format.CBOR.New()
	var out format.Parsed
	f.Fuzz(func(t *testing.T, payload []byte) {
		out.Clear()
		if parser.Parse(&format.Message{Payload: payload, Options: &format.Options{DetectSenML: true}}, &out) != nil {
			return
		}
		if text := out.AppendJSON(nil, tape.Root, nil); !json.Valid(text) {
			t.Fatalf("the fields are %q", text)
		}
	})
}
