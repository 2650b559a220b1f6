package audit

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/offline"
)

// shownPlaces is the most places of a finding, or partitions, that a terminal gets.
const shownPlaces = 12

func few(places []api.Place) bool { return len(places) <= shownPlaces }

// A section is a table of the report, as the terminal and the page both show it.
type section struct {
	Title string
	// Heading is nil where each row begins with its name.
	Heading []string
	Rows    [][]string
}

func (s *section) add(name, format string, args ...any) {
	s.Rows = append(s.Rows, []string{name, fmt.Sprintf(format, args...)})
}

func (r *Report) sections() []section {
	fabric := section{Title: "Fabric"}
	fabric.add("Nodes", "%s, %s", counted(r.Switches, "switch", "switches"), counted(r.Hosts, "host", "hosts"))
	fabric.add("Cables", "%s", byCount(r.Links, "%[2]d at %[1]s"))
	for _, m := range r.Managers {
		fabric.add("Manager", "%v, LID %d: %s, priority %d", m.Port, m.LID, m.State, m.Priority)
	}
	for _, p := range r.Partitions[:min(len(r.Partitions), shownPlaces)] {
		fabric.add("Partition "+p.PKey, "%d full and %d limited hosts", p.Full, p.Limited)
	}
	if more := len(r.Partitions) - shownPlaces; more > 0 {
		fabric.add("Partitions", "and %d more, which --json lists", more)
	}
	fabric.add("Isolation", "%s", r.Isolation.Message)
	fabric.add("Read", "from %s, with %d Gets in %.2f s", r.Port, r.Requests, r.Seconds)
	return slices.DeleteFunc([]section{fabric, r.routesSection(), takeoverSection(r.Takeover)}, func(s section) bool { return s.Rows == nil })
}

func (r *Report) routesSection() section {
	s, columns := section{Title: "Routes", Heading: []string{""}}, []*offline.Figures(nil)
	if r.Figures != nil {
		s.Heading, columns = append(s.Heading, "In use"), append(columns, r.Figures)
	}
	if r.Weft != nil {
		s.Heading, columns = append(s.Heading, "weft's, by "+r.Weft.Engine), append(columns, &r.Weft.Figures)
	}
	for _, f := range columns {
		for i, cells := range [][2]string{
			{"Broken between hosts", fmt.Sprint(f.BrokenHostRoutes)},
			{"Broken from or to the manager", fmt.Sprint(f.BrokenSMRoutes)},
			{"Forwarding loops", fmt.Sprint(f.ForwardingLoops)},
			{"Credit loop", f.CreditLoopText()},
			{"Mean hops", fmt.Sprintf("%.3f", f.MeanHops)},
			{"Max link load", fmt.Sprint(f.MaxLinkLoad, " routes")},
			{"Bisection", fmt.Sprintf("%.3f of a link", f.Bisection)},
		} {
			if i == len(s.Rows) {
				s.Rows = append(s.Rows, []string{cells[0]})
			}
			s.Rows[i] = append(s.Rows[i], cells[1])
		}
	}
	return s
}

func takeoverSection(t *api.Takeover) (s section) {
	if t == nil {
		return s
	}
	s.Title = "If weft became master on this port"
	if t.Handover {
		s.Title = "If the master handed over to weft on this port"
	}
	s.add("Outcome", "%s", map[bool]string{true: "SUBNET UP", false: "the subnet is not fully up"}[t.Up])
	s.add("Sets", "%s", byCount(t.Writes, "%[2]d %[1]s"))
	s.add("LFT entries that change", "%d", t.LFTEntries)
	s.add("Ports whose P_Keys change", "%d", t.PKeyTables)
	s.add("Port settings that change", "%s", byCount(t.PortChanges, "%s at %d"))
	s.add("Links that go down briefly", "%d", t.LinkResets)
	s.add("Hosts told to register again", "%d", t.Reregistrations)
	for _, line := range t.Routing {
		s.add("Routing", "%s", line)
	}
	return s
}

// byCount lists names with their counts, from the greatest.
func byCount(counts map[string]int, format string) string {
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	for i, name := range names {
		names[i] = fmt.Sprintf(format, name, counts[name])
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

func counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}

func count(findings []api.AuditFinding, severity string) (n int) {
	for _, f := range findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

func summary(findings []api.AuditFinding) string {
	return fmt.Sprintf("%s, %s and %s", counted(count(findings, api.Error), "error", "errors"),
		counted(count(findings, api.Warning), "warning", "warnings"), counted(count(findings, api.Notice), "notice", "notices"))
}

// Verdict returns an error if a finding is one.
func Verdict(findings []api.AuditFinding) error {
	if count(findings, api.Error) == 0 {
		return nil
	}
	return fmt.Errorf("found %s", summary(findings))
}

// WriteText prints the report for a person.
func (r *Report) WriteText(w io.Writer) error { return writeText(w, r.Findings, r.sections()) }

// WritePreview is WriteText for a preview.
func WritePreview(w io.Writer, p api.TakeoverPreview) error {
	if p.Takeover == nil {
		return writeText(w, p.Findings, nil)
	}
	return writeText(w, p.Findings, []section{takeoverSection(p.Takeover)})
}

func writeText(to io.Writer, findings []api.AuditFinding, sections []section) error {
	w := bufio.NewWriter(to)
	if len(findings) == 0 {
		fmt.Fprintln(w, "Nothing is wrong.")
	}
	for _, f := range findings {
		fmt.Fprintf(w, "%s [%s]: %s\n", f.Severity, f.Kind, f.Message)
		shown := f.Places
		if !few(shown) {
			shown = shown[:shownPlaces/2]
		}
		for _, p := range shown {
			fmt.Fprintln(w, "   ", strings.TrimSuffix(p.String()+": "+p.Detail, ": "))
		}
		if more := len(f.Places) - len(shown); more > 0 {
			fmt.Fprintf(w, "    and %d more, which --json lists\n", more)
		}
	}
	for _, s := range sections {
		fmt.Fprintf(w, "\n%s\n", s.Title)
		table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		for _, row := range append([][]string{s.Heading}, s.Rows...) {
			if row != nil {
				fmt.Fprintln(table, "  "+strings.Join(row, "\t"))
			}
		}
		table.Flush()
	}
	return w.Flush()
}
