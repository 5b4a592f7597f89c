package message

// WeightMeasured is the weight of one load.
type WeightMeasured struct {
	Net    Decimal           `json:"net"`
	Gross  *Decimal          `json:"gross,omitempty"`
	Tare   *Decimal          `json:"tare,omitempty"`
	Unit   string            `json:"unit,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// FirstStable and LastStable are the load's first and last stable weight.
	FirstStable *Decimal `json:"firststable,omitempty"`
	LastStable  *Decimal `json:"laststable,omitempty"`
	// Doubts says, in a few words each, why the weighing may be wrong.
	Doubts []string `json:"doubts,omitempty"`
	// Check is "under", "in" or "over" when the scale has limits.
	Check string `json:"check,omitempty"`
	Order string `json:"order,omitempty"`
	// OrderUnconfirmed marks an order stamped while the uplink was down: a change of order may
	// not have reached the gateway.
	OrderUnconfirmed bool   `json:"orderunconfirmed,omitempty"`
	Curve            *Curve `json:"curve,omitempty"`
}

// WeighingMissed reports a load that came and went without a weight.
type WeighingMissed struct {
	Reason string `json:"reason"`
	// Advice says what to change so that such a load is weighed.
	Advice string            `json:"advice,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	Peak   *Decimal          `json:"peak,omitempty"`
	Unit   string            `json:"unit,omitempty"`
	Order  string            `json:"order,omitempty"`
	Curve  *Curve            `json:"curve,omitempty"`
}

// WeightChanged reports a step between two stable weights of a scale that is never empty.
type WeightChanged struct {
	Before     Decimal           `json:"before"`
	After      Decimal           `json:"after"`
	Difference Decimal           `json:"difference"`
	Unit       string            `json:"unit,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	Doubts     []string          `json:"doubts,omitempty"`
	Order      string            `json:"order,omitempty"`
}

// ScaleTared reports that a tare was set, preset or cleared.
type ScaleTared struct {
	Tare *Decimal `json:"tare,omitempty"`
	Unit string   `json:"unit,omitempty"`
	// Command is the id of the command that did it. It is empty for the scale's own key.
	Command string `json:"command,omitempty"`
}

// ScaleZeroed reports that a scale was set to zero.
type ScaleZeroed struct {
	Command string `json:"command,omitempty"`
}

// OrderStarted reports that later weighings belong to an order.
type OrderStarted struct {
	Order string `json:"order"`
	OrderTerms
	Command string `json:"command,omitempty"`
}

// ProductionCompleted sums up the weighings of an order.
type ProductionCompleted struct {
	Order   string  `json:"order"`
	Started Time    `json:"started"`
	Count   uint64  `json:"count"`
	Total   Decimal `json:"total"`
	Unit    string  `json:"unit,omitempty"`
	// OtherTotals holds, by unit, the weighings whose unit was not the first one's.
	OtherTotals map[string]Decimal `json:"othertotals,omitempty"`
	// Missed counts the loads that gave no weight.
	Missed uint64 `json:"missed,omitempty"`

	// These are in Unit, and nil without a weighing. StdDev is that of a sample, and needs two.
	Mean   *float64 `json:"mean,omitempty"`
	StdDev *float64 `json:"stddev,omitempty"`
	Min    *Decimal `json:"min,omitempty"`
	Max    *Decimal `json:"max,omitempty"`
	// Under and Over count the weighings with that check.
	Under uint64 `json:"under,omitempty"`
	Over  uint64 `json:"over,omitempty"`

	// GiveAway is how much more the packs weigh in all than Target asks. It is negative if less.
	Target   *Decimal `json:"target,omitempty"`
	GiveAway *Decimal `json:"giveaway,omitempty"`
	// T1 and T2 lie one and two tolerable negative errors below Target, by the table of Directive
	// 76/211/EEC. BelowT1 includes BelowT2. All are nil for a target that the table lacks.
	T1      *Decimal `json:"t1,omitempty"`
	T2      *Decimal `json:"t2,omitempty"`
	BelowT1 *uint64  `json:"belowt1,omitempty"`
	BelowT2 *uint64  `json:"belowt2,omitempty"`

	// Revision counts up from 1 in each report that replaces the one before, since weighings came late.
	Revision uint32 `json:"revision,omitempty"`
	Command  string `json:"command,omitempty"`
}

// Curve is one channel's samples at the full rate around an event.
type Curve struct {
	Channel string `json:"channel"`
	Start   Time   `json:"start"`
	// Offsets are milliseconds after Start, one for each value.
	Offsets []int32   `json:"offsets"`
	Values  []Decimal `json:"values"`
}

// Type implements Data.
func (WeightMeasured) Type() Type { return TypeWeightMeasured }

// Type implements Data.
func (WeighingMissed) Type() Type { return TypeWeighingMissed }

// Type implements Data.
func (WeightChanged) Type() Type { return TypeWeightChanged }

// Type implements Data.
func (ScaleTared) Type() Type { return TypeScaleTared }

// Type implements Data.
func (ScaleZeroed) Type() Type { return TypeScaleZeroed }

// Type implements Data.
func (OrderStarted) Type() Type { return TypeOrderStarted }

// Type implements Data.
func (ProductionCompleted) Type() Type { return TypeProductionCompleted }
