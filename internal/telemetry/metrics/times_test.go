package metrics

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
)

func TestHistogramCountsAsTheLibraryDoes(t *testing.T) {
	m := New()
	ours := m.series.histogramOf("a", "help", nil)
	theirs := m.series.histograms("b", "help", prometheus.ExponentialBuckets(4e-6, 4, buckets)).WithLabelValues()
	for i := range buckets + 2 {
		for _, d := range []time.Duration{0, bound(i) - 1, bound(i), bound(i) + 1} {
			ours.observe(d)
			theirs.Observe(d.Seconds())
		}
	}
	families, err := m.Registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	counts := map[string][]uint64{}
	for _, family := range families {
		h := family.Metric[0].Histogram
		for _, bucket := range h.GetBucket() {
			counts[family.GetName()] = append(counts[family.GetName()], bucket.GetCumulativeCount())
		}
		counts[family.GetName()] = append(counts[family.GetName()], h.GetSampleCount())
	}
	if diff := cmp.Diff(counts["weft_b"], counts["weft_a"]); diff != "" || len(counts["weft_a"]) != buckets+1 {
		t.Errorf("%v\n%s", counts["weft_a"], diff)
	}
}

func TestQuantile(t *testing.T) {
	var h histogram
	for range 50 {
		h.observe(time.Microsecond)
		h.observe(50 * time.Microsecond)
	}
	if got := h.read(); got.Quantile(0.25) != 2*time.Microsecond || got.Quantile(0.75) != 40*time.Microsecond || got.Mean() != 25500 {
		t.Errorf("quartiles %v and %v, mean %v", got.Quantile(0.25), got.Quantile(0.75), got.Mean())
	}
}
