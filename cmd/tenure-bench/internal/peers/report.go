package peers

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
)

// Figures are one contender's results.
type Figures struct {
	Label       string    `json:"label"`
	Callers     int       `json:"callers"`
	Rates       []float64 `json:"claimsPerSecondByRound"`
	Rate        float64   `json:"claimsPerSecond"`
	LatenciesMs []float64 `json:"oneCallerMedianMsByRound,omitempty"`
	LatencyMs   float64   `json:"oneCallerMedianMs,omitempty"`
	Verified    int64     `json:"claimsFoundInEtcd"`
}

// Report is the result of a run.
type Report struct {
	Machine    string              `json:"machine"`
	ValueBytes int                 `json:"valueBytes"`
	Figures    map[string]*Figures `json:"figures"`
	Ratios     map[string]float64  `json:"ratios"`
	Targets    []rig.Target        `json:"targets"`
}

func (r *Report) conclude() {
	f := r.Figures
	for _, each := range f {
		each.takeMedians()
	}
	r.Targets = []rig.Target{
		rig.AtLeast("libraryVsLease", f["library"].Rate/f["lease"].Rate, 22),
		rig.AtLeast("libraryVsMutex", f["library"].Rate/f["mutex"].Rate, 3.5),
		rig.AtLeast("unaryVsMutex", f["unary"].Rate/f["mutex"].Rate, 1.5),
		rig.AtLeast("batchVsBareEtcd", f["batch"].Rate/f["bareEtcd"].Rate, 0.8),
		rig.AtMost("latencyVsLease", f["library"].LatencyMs/f["lease"].LatencyMs, 0.8),
		rig.AtLeast("embeddedVsLease", f["embedded"].Rate/f["lease"].Rate, 22),
		rig.AtLeast("embeddedVsMutex", f["embedded"].Rate/f["mutex"].Rate, 3.5),
		rig.AtLeast("loneEmbeddedVsMutex", f["mutex"].LatencyMs/f["embedded"].LatencyMs, 1),
	}
	r.listRatios()
}

// merge gives each ratio the median of the runs, and each contender the rounds of all of them.
func merge(runs []Report) *Report {
	r := &runs[0]
	for key, f := range r.Figures {
		for _, run := range runs[1:] {
			other := run.Figures[key]
			f.Rates, f.LatenciesMs = append(f.Rates, other.Rates...), append(f.LatenciesMs, other.LatenciesMs...)
			f.Verified += other.Verified
		}
		f.takeMedians()
	}
	for i, target := range r.Targets {
		var values []float64
		for _, run := range runs {
			values = append(values, run.Ratios[target.Name])
		}
		r.Targets[i] = target.OfRuns(values)
	}
	r.listRatios()
	return r
}

func (f *Figures) takeMedians() { f.Rate, f.LatencyMs = rig.Median(f.Rates), rig.Median(f.LatenciesMs) }

func (r *Report) listRatios() {
	r.Ratios = map[string]float64{}
	for _, t := range r.Targets {
		r.Ratios[t.Name] = t.Value
	}
}

func (r *Report) slowestFirst() []*Figures {
	return slices.SortedFunc(maps.Values(r.Figures), func(a, b *Figures) int { return cmp.Compare(a.Rate, b.Rate) })
}

// String writes the report for people.
func (r *Report) String() string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "CONTENDER\tCALLERS\tCLAIMS/S\tONE CALLER")
	for _, f := range r.slowestFirst() {
		latency := "-"
		if f.LatencyMs > 0 {
			latency = fmt.Sprintf("%.2f ms", f.LatencyMs)
		}
		fmt.Fprintf(w, "%s\t%d\t%.0f\t%s\n", f.Label, f.Callers, f.Rate, latency)
	}
	w.Flush()
	return r.Machine + "\n\n" + out.String() + "\n" + rig.Table(r.Targets)
}

// Chart draws the rates as bars, in SVG.
func (r *Report) Chart() []byte {
	const width, labels, longest, row, top = 760, 260, 420, 32, 44
	figures := r.slowestFirst()
	height := top + row*len(figures) + 12
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="14" fill="#1f2328">`+"\n", width, height)
	fmt.Fprintf(&svg, `<rect width="100%%" height="100%%" fill="#fff"/>`+"\n"+
		`<text x="12" y="26" font-weight="bold">New claims a second (%s)</text>`+"\n", html.EscapeString(r.Machine))
	for i, f := range figures {
		y, length, colour := top+row*i, longest*f.Rate/figures[len(figures)-1].Rate, "#8c959f"
		if strings.HasPrefix(f.Label, "Tenure") {
			colour = "#0969da"
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.0f" height="22" fill="%s"/><text x="%.0f" y="%d">%.0f</text>`+"\n",
			labels-8, y+16, html.EscapeString(f.Label), labels, y, length, colour, labels+length+6, y+16, f.Rate)
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
