package buffer

import (
	"slices"
	"sort"
)

// span is the positions from first up to, and not including, end.
type span struct{ first, end uint64 }

func one(position uint64) span { return span{position, position + 1} }

func (s span) empty() bool { return s.first >= s.end }

func (s span) has(position uint64) bool { return s.first <= position && position < s.end }

// spans is a set of positions: sorted spans that neither touch nor overlap.
type spans []span

// after finds the first span that ends after position.
func (s spans) after(position uint64) int {
	return sort.Search(len(s), func(i int) bool { return s[i].end > position })
}

func (s spans) covers(part span) bool {
	i := s.after(part.first)
	return i < len(s) && s[i].first <= part.first && part.end <= s[i].end
}

func (s spans) count() (total uint64) {
	for _, part := range s {
		total += part.end - part.first
	}
	return total
}

func (s *spans) add(parts ...span) {
	for _, part := range parts {
		if part.empty() {
			continue
		}
		set := *s
		from := sort.Search(len(set), func(i int) bool { return set[i].end >= part.first })
		to := from
		for ; to < len(set) && set[to].first <= part.end; to++ {
			part = span{min(part.first, set[to].first), max(part.end, set[to].end)}
		}
		*s = slices.Replace(set, from, to, part)
	}
}

// remove takes one position out, and reports whether it was there.
func (s *spans) remove(position uint64) bool {
	i := s.after(position)
	if i == len(*s) || !(*s)[i].has(position) {
		return false
	}
	rest := [2]span{{(*s)[i].first, position}, {position + 1, (*s)[i].end}}
	*s = slices.Replace(*s, i, i+1, slices.DeleteFunc(rest[:], span.empty)...)
	return true
}

// firstGap is the first run of positions in window that none of the sets holds. It may be empty.
func firstGap(window span, sets ...spans) span {
	for gap := window; !gap.empty(); {
		start := gap.first
		gap.end = window.end
		for _, set := range sets {
			if i := set.after(gap.first); i < len(set) && set[i].first <= gap.first {
				gap.first = set[i].end
			} else if i < len(set) {
				gap.end = min(gap.end, set[i].first)
			}
		}
		if gap.first == start {
			return gap
		}
		gap.end = window.end
	}
	return span{}
}

// gaps is all positions in window that none of the sets holds.
func gaps(window span, sets ...spans) (all spans) {
	for gap := firstGap(window, sets...); !gap.empty(); gap = firstGap(span{gap.end, window.end}, sets...) {
		all = append(all, gap)
	}
	return all
}
