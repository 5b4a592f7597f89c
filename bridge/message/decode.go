package message

import (
	"encoding/json"
	"errors"
	"fmt"
)

// DecodeData reads the data of a message of that type. One that is not the agent's gives a DeviceEvent.
func DecodeData(kind Type, raw []byte) (Data, error) {
	if decode, known := decoders[kind]; known {
		return decode(raw)
	}
	return DeviceEvent{Name: kind, Fields: raw}, nil
}

var decoders = map[Type]func([]byte) (Data, error){
	TypeLiveValue:           decodeAs[LiveValue],
	TypeAggregate:           decodeAggregate,
	TypeWeightMeasured:      decodeWeighing,
	TypeWeighingMissed:      decodeAs[WeighingMissed],
	TypeWeightChanged:       decodeAs[WeightChanged],
	TypeReadingTaken:        decodeAs[ReadingTaken],
	TypeReadingIgnored:      decodeAs[ReadingIgnored],
	TypeScaleTared:          decodeAs[ScaleTared],
	TypeScaleZeroed:         decodeAs[ScaleZeroed],
	TypeAlarmRaised:         decodeAs[AlarmRaised],
	TypeAlarmCleared:        decodeAs[AlarmCleared],
	TypeStateChanged:        decodeAs[StateChanged],
	TypeDeviceConnected:     decodeAs[DeviceConnected],
	TypeDeviceDisconnected:  decodeAs[DeviceDisconnected],
	TypeOrderStarted:        decodeAs[OrderStarted],
	TypeProductionCompleted: decodeAs[ProductionCompleted],
	TypeCommandResult:       decodeAs[CommandResult],
	TypeConfigPushed:        decodeAs[ConfigPushed],
	TypeConfigResult:        decodeAs[ConfigResult],
	TypeDataDropped:         decodeAs[DataDropped],
	TypeInvalidMessage:      decodeAs[InvalidMessage],
	TypeGatewayHealth:       decodeAs[GatewayHealth],
}

func decodeAs[D Data](raw []byte) (Data, error) {
	var data D
	err := json.Unmarshal(raw, &data)
	return data, err
}

func decodeWeighing(raw []byte) (Data, error) {
	var data struct {
		WeightMeasured
		Net *Decimal `json:"net"`
	}
	if err := json.Unmarshal(raw, &data); err != nil {
		return nil, err
	}
	if data.Net == nil {
		return nil, errors.New("net is missing")
	}
	data.WeightMeasured.Net = *data.Net
	return data.WeightMeasured, nil
}

func decodeAggregate(raw []byte) (Data, error) {
	var data Aggregate
	err := json.Unmarshal(raw, &data)
	if errors.Is(err, ErrOutOfRange) {
		data, err = salvageAggregate(raw)
	}
	if err != nil {
		return nil, err
	}
	if data.End <= data.Start {
		return nil, errors.New("end is not after start")
	}
	for _, channels := range [...]map[string]ChannelStats{data.Channels, data.Weighings} {
		for name, stats := range channels {
			if stats.Count > 0 && (stats.Min == nil || stats.Max == nil || stats.First == nil || stats.Last == nil) {
				return nil, fmt.Errorf("channel %.80q lacks min, max, first or last", name)
			}
		}
	}
	return data, nil
}

// salvageAggregate counts as missing the samples of a channel whose sum is too large to read, so
// that one such channel does not cost the window its others.
func salvageAggregate(raw []byte) (Aggregate, error) {
	var data struct {
		Aggregate
		Channels map[string]json.RawMessage `json:"channels"`
	}
	if err := json.Unmarshal(raw, &data); err != nil {
		return Aggregate{}, err
	}
	data.Aggregate.Channels = make(map[string]ChannelStats, len(data.Channels))
	for name, text := range data.Channels {
		var stats ChannelStats
		err := json.Unmarshal(text, &stats)
		if errors.Is(err, ErrOutOfRange) {
			var counts struct {
				Count, Missing uint64
				Unit           string
			}
			err = json.Unmarshal(text, &counts)
			stats = ChannelStats{Missing: counts.Count + counts.Missing, Unit: counts.Unit}
		}
		if err != nil {
			return Aggregate{}, err
		}
		data.Aggregate.Channels[name] = stats
	}
	return data.Aggregate, nil
}
