package wire

import (
	"fmt"
	"strconv"
	"strings"
)

// Escaped is bytes for a scale as a user writes them. Control bytes may stand as they are, as
// backslash escapes (\r, \x1b), or by name (<CR>, <ESC>).
type Escaped string

var controlNames = strings.NewReplacer(
	"<CR>", `\r`, "<LF>", `\n`, "<STX>", `\x02`, "<ETX>", `\x03`, "<ENQ>", `\x05`, "<ESC>", `\x1b`)

var quoting = strings.NewReplacer(
	"\r", `\r`, "\n", `\n`, `"`, `\"`, `\\`, `\\`, `\e`, `\x1b`)

// NamedBytes rewrites names such as <STX> as backslash escapes.
func NamedBytes(text string) string { return controlNames.Replace(text) }

// UnmarshalText resolves the escapes.
func (e *Escaped) UnmarshalText(text []byte) error {
	plain, err := strconv.Unquote(`"` + NamedBytes(quoting.Replace(string(text))) + `"`)
	if err != nil {
		return fmt.Errorf(`%q has a bad escape: write \r, \n, \x1b, or \\ for a backslash`, text)
	}
	*e = Escaped(plain)
	return nil
}
