package payload

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// walker lists the fields of one sample, each with its rule.
type walker struct {
	*scope
	path   []byte
	leaves []leaf
	// nestedSamples is the path of an array within the sample whose items have times of their own.
	nestedSamples string
	// hasPlainWeight is set if the sample has a weight that is not quoted.
	hasPlainWeight bool

	// listed is set while the fields above, and rootContext, are those of a whole message.
	listed      listing
	rootContext context
}

// listing is all that the list of a whole message's fields depends on.
type listing struct {
	layout uint64
	rules  *rules
}

// leaf is a field with a single value. That is None for the expected outputs of an object.
type leaf struct {
	*rule
	value tape.Value
}

// context has the fields that describe a sample, by role. It inherits them from the objects around it.
type context struct {
	fields   [roleData]tape.Value
	timeRank int
	// stable is how the stability flag is read, if a route picks it.
	stable *pick
}

// collectAround lists the fields of an object but for those that hold the samples at path.
func (w *walker) collectAround(object tape.Value, path string, found *context) error {
	w.leaves, w.listed = w.leaves[:0], listing{}
	found.timeRank = 0
	for _, member := range w.doc.Children(object) {
		if _, holdsSamples := w.doc.CutKey(member, path); !holdsSamples {
			if err := w.collect(w.doc.Key(member), member, found); err != nil {
				return err
			}
		}
	}
	return nil
}

// collectSample lists the fields of a sample. A message like the one before keeps that one's list.
func (w *walker) collectSample(v tape.Value, found *context) error {
	wanted := listing{w.doc.Layout(), w.rules}
	if v == tape.Root && w.listed == wanted {
		*found = w.rootContext
		return nil
	}
	w.listed = listing{}
	err := w.collectAnew(v, found)
	if v == tape.Root && err == nil {
		w.listed, w.rootContext = wanted, *found
	}
	return err
}

// collectAnew lists the fields of an object, a row or a bare value.
func (w *walker) collectAnew(v tape.Value, found *context) error {
	w.leaves = w.leaves[:0]
	w.nestedSamples, w.hasPlainWeight = "", false
	found.timeRank = 0
	switch w.doc.Kind(v) {
	case tape.Object:
		doc := &w.doc
		for member, end := v+1, doc.After(v); member < end; member = doc.After(member) {
			if err := w.collect(doc.Key(member), member, found); err != nil {
				return err
			}
		}
		return nil
	case tape.Array:
		return w.collectRow(v, found)
	default:
		return w.collect(w.valuePath, v, found)
	}
}

// collectRow lists the cells of a row under the names of the route's columns.
func (w *walker) collectRow(row tape.Value, found *context) error {
	cells := 0
	for i, cell := range w.doc.Children(row) {
		cells++
		if i >= len(w.Columns) {
			continue
		}
		w.path = append(w.path[:0], w.Columns[i]...)
		if err := w.collect(w.path, cell, found); err != nil {
			return err
		}
	}
	if cells != len(w.Columns) {
		return fmt.Errorf("a row has %d values, and the route's `columns:` names %d; check that and `separator:`", cells, len(w.Columns))
	}
	return nil
}

func (w *walker) collectChildren(path string, parent tape.Value, found *context) error {
	w.path = append(append(w.path[:0], path...), '.')
	prefix, isArray := len(w.path), w.doc.Kind(parent) == tape.Array
	for i, child := range w.doc.Children(parent) {
		if isArray {
			w.path = strconv.AppendInt(w.path[:prefix], int64(i), 10)
		} else {
			w.path = append(w.path[:prefix], w.doc.Key(child)...)
		}
		if err := w.collect(w.path, child, found); err != nil {
			return err
		}
	}
	return nil
}

// collect lists v or the fields within it.
func (w *walker) collect(path []byte, v tape.Value, found *context) error {
	if len(path) > MaxNameBytes || len(path) == 0 {
		if w.picksOnly {
			return nil
		}
		return badName(path)
	}
	rule, err := w.lookUp(path)
	kind := w.doc.Kind(v)
	isNull := kind == tape.Null
	switch {
	case err != nil || rule.role == roleIgnored:
		return err
	case kind == tape.Object, kind == tape.Array && !rule.cutsBits:
		return w.collectNested(v, rule, found)
	case rule.role == roleData:
		if rule.isWeight && kind == tape.Number {
			w.hasPlainWeight = true
		}
		if rule.own != nil || rule.outputs != nil || w.channel != nil {
			w.leaves = append(w.leaves, leaf{rule, v})
		}
	case isNull && rule.role != roleQuality:
	case rule.role != roleTime:
		found.fields[rule.role] = v
	case rule.rank >= found.timeRank:
		found.fields[roleTime], found.timeRank = v, rule.rank
	}
	for _, out := range rule.outputs {
		if out.role != roleData && !isNull {
			found.fields[out.role] = v
		}
		if out.role == roleStable {
			found.stable = out.pick
		}
	}
	return nil
}

func (w *walker) collectNested(v tape.Value, rule *rule, found *context) error {
	if rule.expected != nil {
		w.leaves = append(w.leaves, leaf{rule, tape.None})
	}
	if w.doc.Kind(v) == tape.Array && rule.own != nil {
		if isTrue(w.DecimalComma) || rule.own.mustBeNumber {
			if err := w.checkCommas(v); err != nil {
				return err
			}
		}
		if w.doc.Member(w.doc.First(v), timeKeys...) != tape.None {
			w.nestedSamples = rule.path
		}
	}
	isWithin := func(path string) bool { return strings.HasPrefix(path, rule.path) }
	if w.picksOnly && w.channel == nil && !slices.ContainsFunc(w.paths, isWithin) {
		return nil
	}
	return w.collectChildren(rule.path, v, found)
}

var commaBetweenDigits = lazyPattern(`\d,\d`)

// checkCommas refuses an array such as [21,5], which may be one number with a decimal comma.
func (w *walker) checkCommas(array tape.Value) error {
	commasDivide := w.DecimalComma != nil && !*w.DecimalComma
	text := w.doc.Text(array)
	if commasDivide || w.doc.Kind(w.doc.First(array)) != tape.Number || bytes.IndexByte(text, '.') >= 0 || !commaBetweenDigits().Match(text) {
		return nil
	}
	return fmt.Errorf("the commas in %.40q may be decimal commas: set decimal_comma: false if they divide whole numbers", text)
}

// rename gives the rule for a field of a sample whose channel has that name, or nil to leave it out.
func (w *walker) rename(field *rule, channel []byte) (*rule, error) {
	w.path = append(w.path[:0], channel...)
	switch {
	case field.isValue:
	case field.isLabel || field.outputs != nil:
		return field, nil
	case w.Value != "" || w.channel.reads(field.path):
		return nil, nil
	default:
		w.path = append(append(w.path, '.'), field.path...)
	}
	if len(w.path) == 0 || len(w.path) > MaxNameBytes {
		return nil, badName(w.path)
	}
	found, err := w.lookUp(w.path)
	if err != nil || found.role >= roleData || w.picksOnly {
		return found, err
	}
	// A channel's name is data even if it reads "time" or "unit".
	return &rule{path: found.path, role: roleData, own: w.slotFor(found.path)}, nil
}

func badName(name []byte) error {
	return fmt.Errorf("the field name %.40q must have 1 to %d bytes: pick the fields that you need with a route's `fields:`", name, MaxNameBytes)
}
