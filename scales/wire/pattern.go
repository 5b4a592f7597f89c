package wire

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Pattern compiles a user's regular expression for this framing's frames, and makes the control bytes
// that it names part of them. It refuses one that needs a character which no frame can hold.
func (f *Framing) Pattern(expression string) (*regexp.Regexp, error) {
	expression = NamedBytes(expression)
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if err := f.admit(tree, true); err != nil {
		return nil, err
	}
	return regexp.Compile(expression)
}

// admit walks a part of an expression. Needed is set if the whole cannot match without it.
func (f *Framing) admit(part *syntax.Regexp, needed bool) error {
	switch part.Op {
	case syntax.OpLiteral:
		for _, char := range part.Rune {
			switch {
			case strings.ContainsRune(f.End, char) && needed:
				return fmt.Errorf("needs %q, which ends a line and is no part of it: leave it out, or set terminator", char)
			case char >= utf8.RuneSelf && !f.EightBit && needed:
				return fmt.Errorf("needs %q, but lines are read as 7-bit text: write . in its place", char)
			case char < utf8.RuneSelf && unicode.IsControl(char):
				f.Text += string(char)
			}
		}
	case syntax.OpCharClass:
		// Only a class of nothing but control bytes names them: \s and [^,] do not.
		for i := 0; i < len(part.Rune) && part.Rune[len(part.Rune)-1] < ' '; i += 2 {
			for char := part.Rune[i]; char <= part.Rune[i+1]; char++ {
				f.Text += string(char)
			}
		}
	case syntax.OpStar, syntax.OpQuest, syntax.OpAlternate:
		needed = false
	case syntax.OpRepeat:
		needed = needed && part.Min > 0
	}
	for _, inner := range part.Sub {
		if err := f.admit(inner, needed); err != nil {
			return err
		}
	}
	return nil
}
