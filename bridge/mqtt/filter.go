package mqtt

import "strings"

// ValidFilter reports whether filter uses its wildcards as MQTT allows.
func ValidFilter(filter string) bool {
	for rest, more := filter, true; more; {
		var level string
		level, rest, more = strings.Cut(rest, "/")
		if (len(level) > 1 && strings.ContainsAny(level, "+#")) || (level == "#" && more) {
			return false
		}
	}
	return filter != ""
}

// Match reports whether a valid filter matches topic. A leading wildcard matches no $ topic.
func Match(filter, topic string) bool {
	if strings.HasPrefix(topic, "$") && !strings.HasPrefix(filter, "$") {
		return false
	}
	for {
		want, filterRest, filterMore := strings.Cut(filter, "/")
		level, topicRest, topicMore := strings.Cut(topic, "/")
		switch {
		case want == "#":
			return true
		case want != "+" && want != level:
			return false
		case !filterMore || !topicMore:
			return filterMore == topicMore || filterRest == "#"
		}
		filter, topic = filterRest, topicRest
	}
}

// Overlap reports whether some topic matches both filters.
func Overlap(a, b string) bool {
	if strings.HasPrefix(a, "$") != strings.HasPrefix(b, "$") {
		return false
	}
	for {
		levelA, restA, moreA := strings.Cut(a, "/")
		levelB, restB, moreB := strings.Cut(b, "/")
		switch {
		case levelA == "#" || levelB == "#":
			return true
		case levelA != levelB && levelA != "+" && levelB != "+":
			return false
		case !moreA || !moreB:
			return moreA == moreB || restA == "#" || restB == "#"
		}
		a, b = restA, restB
	}
}

// Example returns a topic that both filters match, if they overlap. Where both have a wildcard, it
// has the level filler.
func Example(a, b, filler string) string {
	levels, others := strings.Split(a, "/"), strings.Split(b, "/")
	for i := 0; i < len(levels); i++ {
		switch {
		case levels[i] == "#" && i == len(others) && others[i-1] != "#":
			levels = levels[:i]
		case levels[i] == "#" && i < len(others):
			levels = append(levels[:i], others[i:]...)
		case levels[i] == "+" && i < len(others) && others[i] != "#":
			levels[i] = others[i]
		}
	}
	return strings.NewReplacer("+", filler, "#", filler).Replace(strings.Join(levels, "/"))
}
