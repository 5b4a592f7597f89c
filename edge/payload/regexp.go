package payload

import (
	"regexp"
	"sync"
)

// lazyPattern compiles a pattern when it is first used. Most gateways need none of them, and
// together they would take 400 kB.
func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
