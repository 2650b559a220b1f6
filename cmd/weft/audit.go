package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weft-sm/weft/actors"
	"github.com/weft-sm/weft/internal/operator/audit"
	"github.com/weft-sm/weft/internal/operator/saved"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/textfile"
)

// auditFlags are those that weft audit has beside weft run's.
type auditFlags struct {
	fabric                    fabricChoice
	capture                   captureFlags
	mKey, html, save          string
	json, anonymize, takeover bool
}

func newAuditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Read a fabric beside any subnet manager, and report what is wrong with it",
		Long: "Audit sends only Gets, and never acts as a manager. It exits with status 1 if it finds an error.\n" +
			"With -F, -P or --takeover it also says what weft run would write, and takes all of that command's flags.",
		Example: "  weft audit --html audit.html\n  weft audit -F /etc/opensm/opensm.conf\n  weft audit --save fabric.txt --anonymize",
		Args:    cobra.NoArgs,
	}
	set, a := cmd.Flags(), new(auditFlags)
	flags := config.BindFlags(set)
	set.VisitAll(func(f *pflag.Flag) {
		f.Hidden = !slices.Contains([]string{"config", "Pconfig", "guid", "node-name-map", "routing_engine", "state-dir", "timeout", "maxsmps"}, f.Name)
	})
	set.Lookup("guid").Usage = "GUID of the local port to read from; 0 picks the first InfiniBand port with a link"
	set.Lookup("maxsmps").Usage = fmt.Sprintf("most requests that are unanswered at a time (default %d)", audit.DefaultWindow)
	set.BoolVar(&a.fabric.ibsim, "ibsim", false, "attach to the ibsim at $IBSIM_SOCKNAME, as $SIM_HOST")
	set.StringVar(&a.fabric.sim, "sim", "", "read an embedded fabric of this `TOPOLOGY`, such as one that was saved")
	cmd.MarkFlagsMutuallyExclusive("ibsim", "sim")
	set.StringVar(&a.mKey, "m_key", "", "read with this M_`KEY`, before those in opensm.conf and guid2mkey")
	set.BoolVar(&a.takeover, "takeover", false, "say what weft would write if it became master")
	set.BoolVar(&a.json, "json", false, "print one JSON object")
	set.StringVar(&a.html, "html", "", "also write the report to `FILE`, as one page")
	set.StringVar(&a.save, "save", "", "write the fabric as read, without keys, to `FILE` for weft sim and weft route")
	set.BoolVar(&a.anonymize, "anonymize", false, "with --save, replace names and GUIDs")
	a.capture.bind(set)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		a.takeover = a.takeover || set.Changed("config") || set.Changed("Pconfig")
		options, err := a.options(flags, cmd.ErrOrStderr())
		if err != nil {
			return exit.BadInput(err)
		}
		if set.Changed("maxsmps") {
			options.Window = options.Policy.Config.MaxWireSMPs
		}
		return a.run(cmd, options)
	}
	return cmd
}

func (a *auditFlags) check(flags *config.Flags) error {
	switch {
	case flags.Create != "":
		return errors.New("-c is for weft check and weft run")
	case a.anonymize && a.save == "":
		return errors.New("--anonymize is for --save")
	}
	var outputs []string
	for _, path := range slices.DeleteFunc([]string{a.html, a.save, a.capture.path}, func(path string) bool { return path == "" }) {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("%s cannot be written: %w", path, err)
		}
		whole, _ := filepath.Abs(path)
		if slices.Contains(outputs, whole) {
			return fmt.Errorf("%s is given for two files", path)
		}
		outputs = append(outputs, whole)
	}
	return nil
}

func (a *auditFlags) options(flags *config.Flags, stderr io.Writer) (o audit.Options, err error) {
	if err := a.check(flags); err != nil {
		return o, err
	}
	if o.Policy, err = a.policy(flags, stderr); err != nil {
		return o, err
	}
	if a.mKey != "" {
		if o.MKey, err = textfile.Hex(a.mKey); err != nil {
			return o, errors.New("--m_key: not a key; write 0x and up to 16 hexadecimal digits")
		}
	}
	o.State, o.AllTables = a.state(o.Policy.Config), a.save != ""
	if a.takeover {
		o.Rehearse = actors.Rehearsal(o.Policy, o.State)
	}
	return o, nil
}

// state is not the machine's own for an embedded fabric, as with weft run.
func (a *auditFlags) state(c *config.Config) *statedir.Dir {
	if a.fabric.sim != "" && c.StateDir == "" {
		return statedir.Memory()
	}
	return inspectState(c)
}

// policy needs no more than opensm.conf unless there is a takeover to predict: the other files may be any manager's.
func (a *auditFlags) policy(flags *config.Flags, stderr io.Writer) (*policy.Policy, error) {
	if a.takeover {
		p, _, err := loadAsAtStart(flags, a.state)
		if err != nil {
			return nil, err
		}
		for _, warning := range p.Warnings[len(p.Config.Losses):] { // those are findings
			fmt.Fprintln(stderr, "warning:", warning)
		}
		if len(p.Config.Etcd.Endpoints) > 0 {
			fmt.Fprintln(stderr, "warning: etcd is not read, only its copy in the state directory; weft ctl preview on a standby has the latest")
		}
		return p, nil
	}
	p, refusal := policy.Load(flags, nil)
	if refusal == nil {
		return p, nil
	}
	c, _, err := config.Load(flags, nil)
	if err != nil {
		return nil, err
	}
	fmt.Fprintln(stderr, "warning: only opensm.conf is used, since weft run would refuse the other files:", refusal)
	p = policy.Default()
	p.Config = c
	return p, nil
}

func (a *auditFlags) run(cmd *cobra.Command, options audit.Options) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	report, read, err := a.read(ctx, options, cmd.ErrOrStderr())
	stop()
	if err != nil {
		return err
	}
	if a.anonymize {
		read = read.Anonymous()
	}
	err = errors.Join(writeFile(a.html, report.WriteHTML), writeFile(a.save, read.Write))
	if a.json {
		return errors.Join(err, json.NewEncoder(cmd.OutOrStdout()).Encode(report), audit.Verdict(report.Findings))
	}
	return errors.Join(err, report.WriteText(cmd.OutOrStdout()), audit.Verdict(report.Findings))
}

func (a *auditFlags) read(ctx context.Context, options audit.Options, stderr io.Writer) (*audit.Report, *saved.Fabric, error) {
	open, err := a.fabric.opener(options.Policy.Config)
	if err != nil {
		return nil, nil, err
	}
	open, endCapture, err := a.capture.tap(open, func(err error) { fmt.Fprintln(stderr, "warning:", err) })
	if err != nil {
		return nil, nil, err
	}
	defer endCapture()
	port, err := open.toRead()
	if err != nil {
		return nil, nil, err
	}
	return audit.Run(ctx, port, options)
}

// writeFile does nothing without a path.
func writeFile(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	file, err := os.Create(path)
	if err != nil {
		return exit.BadInput(err)
	}
	return errors.Join(write(file), file.Close())
}
