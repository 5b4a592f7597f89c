package payload

import (
	"fmt"
	"strings"

	"github.com/weighbridge-io/weighbridge/edge/payload/format"
	"github.com/weighbridge-io/weighbridge/edge/payload/sparkplug"
)

// formats lists every format. The first is the default.
var formats = []*format.Format{
	&format.JSON,
	&format.SenML,
	&format.CBOR,
	&format.SenMLInCBOR,
	&sparkplug.Format,
}

// Format is how a route's payloads are written. Its zero value is JSON, or SenML if the keys say so.
type Format struct{ chosen *format.Format }

// UnmarshalText reads a format's name in any letter case.
func (f *Format) UnmarshalText(text []byte) error {
	var names []string
	for _, known := range formats {
		if isAnyOf(text, known.Name) {
			f.chosen = known
			return nil
		}
		names = append(names, known.Name)
	}
	return fmt.Errorf("%q is not one of %s", text, strings.Join(names, ", "))
}
