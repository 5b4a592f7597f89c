// Package printable makes text from devices safe to show.
package printable

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Text spells out control characters and stray bytes, as in \r or \x02. A device's text can
// then neither hide anything nor steer a terminal.
func Text(text string) string {
	if !strings.ContainsFunc(text, func(char rune) bool { return char < ' ' || char > '~' }) {
		return text
	}
	var out strings.Builder
	for len(text) > 0 {
		char, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(char) && (char != utf8.RuneError || size > 1) {
			out.WriteRune(char)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}
