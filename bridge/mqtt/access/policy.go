// Package access decides who may connect to the MQTT listener, and which topics each may use.
package access

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
	"github.com/weighbridge-io/weighbridge/bridge/settings"
)

// userMark stands for the user's name in a rule's filter.
const userMark = "%u"

// User is a login that is written in the config.
type User struct {
	Name string `yaml:"name"`
	// PasswordHash is what `weighbridge passwd` prints.
	PasswordHash settings.Secret `yaml:"password_hash"`
}

// Validate checks the name and the form of the hash.
func (u User) Validate() error {
	if err := CheckUserName(u.Name); err != nil {
		return fmt.Errorf("name: %w", err)
	}
	if _, err := parseHash(u.PasswordHash.Reveal()); err != nil {
		return fmt.Errorf("password_hash: %w", err)
	}
	return nil
}

// Rule grants or denies topics. With neither Users nor Anonymous, it is for every client.
type Rule struct {
	// Users are user names; "*" is every client that has logged in.
	Users     []string `yaml:"users"`
	Anonymous bool     `yaml:"anonymous"`
	Publish   []string `yaml:"publish"`
	Subscribe []string `yaml:"subscribe"`
	// Deny forbids both, whatever else is granted.
	Deny []string `yaml:"deny"`
}

// Validate checks the filters.
func (r Rule) Validate() error {
	if len(r.Publish)+len(r.Subscribe)+len(r.Deny) == 0 {
		return errors.New("a rule needs publish, subscribe or deny")
	}
	for key, filters := range map[string][]string{"publish": r.Publish, "subscribe": r.Subscribe, "deny": r.Deny} {
		for _, filter := range filters {
			if !mqtt.ValidFilter(filter) {
				return fmt.Errorf("%s: %q is not a topic filter: + and # must fill a level, and # must come last", key, filter)
			}
		}
	}
	return nil
}

func (r Rule) appliesTo(user string) bool {
	switch {
	case len(r.Users) == 0 && !r.Anonymous:
		return true
	case user == "":
		return r.Anonymous
	}
	return slices.Contains(r.Users, user) || slices.Contains(r.Users, "*")
}

// Policy is the users and rules at one moment. It never changes, so it is safe for concurrent use.
type Policy struct {
	hashes map[string]*hash
	// decoy is checked for an unknown user, so that the time taken does not tell who exists.
	decoy *hash
	rules []Rule
}

// NewPolicy reads passwordFile, unless that is empty.
func NewPolicy(users []User, passwordFile settings.Path, rules []Rule) (*Policy, error) {
	policy := &Policy{hashes: map[string]*hash{}, rules: rules}
	for _, user := range users {
		if err := policy.addUser(user.Name, user.PasswordHash.Reveal()); err != nil {
			return nil, fmt.Errorf("users: %w", err)
		}
	}
	if passwordFile != "" {
		if err := policy.addFile(string(passwordFile)); err != nil {
			return nil, fmt.Errorf("password_file: %w", err)
		}
	}
	for _, rule := range rules {
		if err := rule.Validate(); err != nil {
			return nil, fmt.Errorf("rights: %w", err)
		}
	}
	return policy, nil
}

func (p *Policy) addUser(name, hashText string) error {
	parsed, err := parseHash(hashText)
	if err != nil {
		return err
	}
	if err := CheckUserName(name); err != nil {
		return err
	}
	if p.Knows(name) {
		return fmt.Errorf("the user %q is listed twice", name)
	}
	p.hashes[name], p.decoy = parsed, parsed
	return nil
}

// Knows reports whether user has a password.
func (p *Policy) Knows(user string) bool { return p.hashes[user] != nil }

// Users lists those who have a password.
func (p *Policy) Users() []string { return slices.Sorted(maps.Keys(p.hashes)) }

// Verify checks a password. It is slow by design.
func (p *Policy) Verify(user, password string) bool {
	if stored := p.hashes[user]; stored != nil {
		return stored.matches(password)
	}
	if p.decoy != nil {
		p.decoy.matches(password)
	}
	return false
}

// SamePassword reports whether user's password is unchanged from an earlier policy.
func (p *Policy) SamePassword(earlier *Policy, user string) bool {
	return p.Knows(user) && earlier.Knows(user) && p.hashes[user].text == earlier.hashes[user].text
}

// Rights returns what user may do. The empty name is an anonymous client.
func (p *Policy) Rights(user string) Rights {
	var rights Rights
	if user == "" {
		rights.open = p
	} else {
		rights.publish = appendFor(user, nil, "devices/"+userMark+"/#")
		rights.subscribe = appendFor(user, nil, mqtt.CommandTopic(userMark))
	}
	for _, rule := range p.rules {
		if !rule.appliesTo(user) {
			continue
		}
		rights.publish = appendFor(user, rights.publish, rule.Publish...)
		rights.subscribe = appendFor(user, rights.subscribe, rule.Subscribe...)
		rights.deny = appendFor(user, rights.deny, rule.Deny...)
		if rule.Anonymous && len(rule.Publish)+len(rule.Subscribe) > 0 {
			rights.open = nil
		}
	}
	return rights
}

// appendFor puts user's name into filters. A name that is not one plain topic level would widen
// them, so such a user gets none that needs it.
func appendFor(user string, list []string, filters ...string) []string {
	isOneLevel := user != "" && !strings.ContainsAny(user, "/+#")
	for _, filter := range filters {
		if isOneLevel || !strings.Contains(filter, userMark) {
			list = append(list, strings.ReplaceAll(filter, userMark, user))
		}
	}
	return list
}
