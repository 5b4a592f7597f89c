package sparkplug

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/payload/format"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// unknownError is for a metric that cannot be read without a birth.
type unknownError struct{ what string }

func (e *unknownError) Error() string { return "no birth has given " + e.what }

// metricReader turns the metrics of one payload into readings.
type metricReader struct {
	out     *format.Parsed
	options *format.Options
	// known describes the device's metrics. A birth fills it, and data looks them up.
	known   *catalog
	isBirth bool
	// millis is the payload's time.
	millis uint64
	// session is the value of the metric bdSeq, if there is one.
	session *uint64
	scale   *scaleState
	// name is that of the metric being read, and text its value.
	name, text []byte
}

func (r *metricReader) readPayload(h header) error {
	r.millis, r.session = h.millis, nil
	r.scale.begin()
	c := cursor{rest: h.data}
	for c.seek(payloadMetric) {
		var m metric
		if err := m.read(c.bytes); err != nil {
			return err
		}
		if err := r.readMetric(&m, 0); err != nil {
			return err
		}
	}
	if err := r.scale.complete(r.out, r.options); err != nil {
		return err
	}
	// A node that flushes its history may send one metric's values after another's.
	if len(r.out.Groups) > 1 {
		slices.SortStableFunc(r.out.Groups, func(a, b format.Group) int { return cmp.Compare(a.Seconds.Coef, b.Seconds.Coef) })
	}
	return nil
}

// readMetric reads a metric whose name follows the first prefix bytes of r.name.
func (r *metricReader) readMetric(m *metric, prefix int) error {
	described, err := r.identify(m, prefix)
	if err != nil {
		return err
	}
	if string(r.name) == "bdSeq" {
		r.session = new(m.value.number)
		return nil
	}
	if bytes.HasPrefix(r.name, []byte("Node Control/")) || bytes.HasPrefix(r.name, []byte("Device Control/")) {
		return nil
	}
	unit, good := described.unit, true
	if m.properties != nil {
		var given []byte
		if given, good, err = readProperties(m.properties); err != nil {
			return err
		}
		if len(given) > 0 && len(given) <= tape.MaxUnitBytes && utf8.Valid(given) {
			unit = given
		}
	}
	m.datatype = cmp.Or(m.datatype, described.datatype)
	if r.isBirth {
		if err := r.known.add(definition{bytes.Clone(r.name), bytes.Clone(unit), m.alias, m.hasAlias, m.datatype}); err != nil {
			return err
		}
	}
	name := len(r.name)
	switch {
	case m.datatype == 0 && m.value.needsType():
		return &unknownError{fmt.Sprintf("the type of the metric %q", r.name)}
	case m.value.form == templateValue:
		return r.readTemplate(m)
	case m.value.form == dataSetValue:
		err = eachCell(m.value.bytes, r.visitor(*m, unit, good))
	case m.value.form == bytesValue && m.datatype.isArray():
		err = eachItem(m.value.bytes, m.datatype, r.visitor(*m, unit, good))
	default:
		err = r.add(m, unit, good)
	}
	if err != nil {
		return fmt.Errorf("the metric %q: %w", r.name[:name], err)
	}
	return nil
}

var undescribed definition

// identify puts the metric's name into r.name, and gives what its birth said about it.
func (r *metricReader) identify(m *metric, prefix int) (*definition, error) {
	switch {
	case len(m.name) > 0:
		r.name = append(r.name[:prefix], m.name...)
		if len(r.name) > format.MaxNameBytes || !utf8.Valid(r.name) {
			return nil, fmt.Errorf("the metric name %.40q is over the limit of %d bytes, or is not UTF-8", r.name, format.MaxNameBytes)
		}
		return cmp.Or(r.known.byName[string(r.name)], &undescribed), nil
	case !m.hasAlias:
		return nil, errors.New("a metric has neither a name nor an alias")
	}
	described := r.known.byAlias[m.alias]
	if described == nil {
		return nil, &unknownError{fmt.Sprint("a name for the alias ", m.alias)}
	}
	// The names of the templates around this metric stay in place for its neighbours.
	if !bytes.HasPrefix(described.name, r.name[:prefix]) || len(described.name) == prefix {
		return nil, fmt.Errorf("the alias %d stands for %q, which is no member of %q", m.alias, described.name, r.name[:prefix])
	}
	r.name = append(r.name[:0], described.name...)
	return described, nil
}

// readTemplate reads an instance's members and parameters as metrics below its name. A definition has no readings.
func (r *metricReader) readTemplate(instance *metric) error {
	if c := (cursor{rest: instance.value.bytes}); c.seek(templateIsDefinition) && c.number != 0 {
		return nil
	}
	r.name = append(r.name, '/')
	prefix := len(r.name)
	c := cursor{rest: instance.value.bytes}
	for c.next() {
		var member metric
		var err error
		switch c.id {
		case templateMetric:
			err = member.read(c.content())
		case templateParameter:
			err = member.readParameter(c.content())
		default:
			continue
		}
		if err != nil {
			return err
		}
		member.millis = cmp.Or(member.millis, instance.millis)
		member.isHistorical = member.isHistorical || instance.isHistorical
		if err := r.readMetric(&member, prefix); err != nil {
			return err
		}
	}
	return c.err
}

// visitor adds the parts of the metric whose name is in r.name.
func (r *metricReader) visitor(whole metric, unit []byte, good bool) visitor {
	name := len(r.name)
	return func(suffix []byte, item value, t datatype) error {
		r.name = append(r.name[:name], suffix...)
		if len(r.name) > format.MaxNameBytes || !utf8.Valid(suffix) {
			return fmt.Errorf("the name of a part is over the limit of %d bytes, or is not UTF-8", format.MaxNameBytes)
		}
		return r.add(&metric{millis: whole.millis, isHistorical: whole.isHistorical, datatype: t, value: item}, unit, good)
	}
}

// add adds a single value under r.name.
func (r *metricReader) add(m *metric, unit []byte, good bool) (err error) {
	if !good {
		m.value = value{}
	}
	if m.value.form == noValue && !m.datatype.isNumber() {
		r.scale.forget(r.name)
		return nil
	}
	var next reading
	next.name, next.unit = r.name, unit
	next.text, next.kind, err = m.value.appendText(r.text[:0], m.datatype)
	r.text = next.text
	if err != nil {
		return err
	}
	// A birth says what holds now, whenever each value last changed.
	millis := cmp.Or(m.millis, r.millis)
	if r.isBirth && !m.isHistorical {
		millis = r.millis
	}
	at := format.Group{Seconds: message.Decimal{Coef: int64(min(millis, math.MaxInt64)), Exp: -3}}
	if m.isHistorical {
		err = r.scale.complete(r.out, r.options)
	} else {
		err = r.scale.note(&next, at, r.out, r.options)
	}
	if err != nil {
		return err
	}
	return next.addTo(r.out, at)
}

// reading is one named value.
type reading struct {
	name, text, unit []byte
	kind             tape.Kind
}

func (r *reading) addTo(out *format.Parsed, at format.Group) error {
	if err := out.AddReading(at, r.kind, r.name, r.text); err != nil {
		return err
	}
	return out.AddUnit(r.unit)
}
