package history

import (
	"cmp"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/inbox"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// seriesWalk finds gaps, numbers used twice and endings in receipts, as inbox.Each gives them.
type seriesWalk struct {
	verdict *Verdict
	from    message.Time
	// dropped has the ranges that DATA_DROPPED events name, by series id.
	dropped map[string][]dropped

	previous inbox.Receipt
	// endings has the end of each series of the present device and exchange.
	endings []Ending
}

func (w *seriesWalk) visit(receipt inbox.Receipt) {
	if receipt.ID == "" {
		return
	}
	sameSeries := receipt.Series == w.previous.Series
	if !sameSeries {
		w.begin(receipt)
	}
	w.verdict.Messages++
	switch {
	case sameSeries && receipt.Seq == w.previous.Seq:
		w.reused(receipt)
	case receipt.Seq > w.previous.Seq+1 && receipt.Time >= w.from:
		gap := Gap{Series: receipt.Series, First: w.previous.Seq + 1, Last: receipt.Seq - 1, Before: receipt.Time}
		w.verdict.explain(gap, w.dropped[receipt.ID])
	}
	w.previous = receipt
	// A message about a device that the gateway does not know is a whole series, named by its own id.
	if receipt.MessageID == receipt.ID {
		return
	}
	if len(w.endings) == 0 || w.endings[len(w.endings)-1].Series != receipt.Series {
		w.endings = append(w.endings, Ending{Series: receipt.Series})
	}
	ending := &w.endings[len(w.endings)-1]
	ending.Last, ending.Time = receipt.Seq, max(ending.Time, receipt.Time)
}

func (w *seriesWalk) begin(receipt inbox.Receipt) {
	other := w.previous.Series
	other.ID = receipt.ID
	if other != receipt.Series {
		w.endDevice()
	}
	w.verdict.Series++
	w.previous = inbox.Receipt{}
}

func (w *seriesWalk) reused(receipt inbox.Receipt) {
	at := max(receipt.Time, w.previous.Time)
	if at < w.from {
		return
	}
	w.verdict.Reused++
	if last := len(w.verdict.Reuses) - 1; last >= 0 {
		if run := &w.verdict.Reuses[last]; run.Series == receipt.Series && run.Last+1 >= receipt.Seq {
			run.Last = receipt.Seq
			return
		}
	}
	w.verdict.Reuses = append(w.verdict.Reuses, Reuse{Series: receipt.Series, First: receipt.Seq, Last: receipt.Seq, Time: at})
}

// endDevice reports every series but the newest.
func (w *seriesWalk) endDevice() {
	slices.SortStableFunc(w.endings, func(a, b Ending) int { return cmp.Compare(a.Time, b.Time) })
	for i, ending := range w.endings {
		if i < len(w.endings)-1 && ending.Time >= w.from {
			w.verdict.Endings = append(w.verdict.Endings, ending)
		}
	}
	w.endings = w.endings[:0]
}
