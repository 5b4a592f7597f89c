package aggregate

// shortList is the length up to which searching a list is quicker than asking a map.
const shortList = 16

// nameIndex finds names in a list that only grows. Its zero value is ready, and must be put back
// when anything is taken out of the list.
type nameIndex struct {
	// first has the first position of each name among the first covered.
	first   map[string]int32
	covered int
}

// find gives the first position of a name in a list of that length, or -1.
func (x *nameIndex) find(name string, length int, nameAt func(int) string) int {
	if length <= shortList {
		for at := range length {
			if nameAt(at) == name {
				return at
			}
		}
		return -1
	}
	if x.first == nil {
		x.first = make(map[string]int32, length)
	}
	for ; x.covered < length; x.covered++ {
		if _, known := x.first[nameAt(x.covered)]; !known {
			x.first[nameAt(x.covered)] = int32(x.covered)
		}
	}
	if at, known := x.first[name]; known {
		return int(at)
	}
	return -1
}
