package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/weft-sm/weft/actors"
	"github.com/weft-sm/weft/internal/operator/control"
	"github.com/weft-sm/weft/internal/perfmgr"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/cores"
	"github.com/weft-sm/weft/internal/process"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/telemetry/logging"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/telemetry/version"
	"github.com/weft-sm/weft/internal/text/exit"
)

// resignTime is how long a master that is told to stop tries to hand over.
const resignTime = 3 * time.Second

func newRunCommand() *cobra.Command {
	var fabric fabricChoice
	var capture captureFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Manage a fabric",
		Long: "Discover the fabric at the local InfiniBand port, bring it up, and keep it up.\n" +
			"Flags override opensm.conf. SIGHUP reloads every file, and SIGUSR1 reopens the log.",
		Args:    cobra.NoArgs,
		Version: version.String(),
	}
	flags := config.BindFlags(cmd.Flags())
	cmd.Flags().BoolVar(&fabric.ibsim, "ibsim", false, "attach to the ibsim at $IBSIM_SOCKNAME, as $SIM_HOST")
	cmd.Flags().StringVar(&fabric.sim, "sim", "", "manage an embedded fabric of this `TOPOLOGY`, a file or a spec")
	cmd.MarkFlagsMutuallyExclusive("ibsim", "sim")
	capture.bind(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if fabric.sim != "" && flags.Create == "" {
			release, err := confine(cmd.Flags(), flags)
			if err != nil {
				return err
			}
			defer release()
		}
		p, err := policy.Load(flags, nil)
		switch {
		case err != nil:
			return exit.BadInput(err)
		case flags.Create != "":
			return p.Config.WriteFile(flags.Create)
		case p.Config.Daemon && !process.Detached():
			return process.Detach()
		}
		return run(flags, p, &fabric, &capture)
	}
	return cmd
}

func run(flags *config.Flags, p *policy.Policy, fabric *fabricChoice, capture *captureFlags) error {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1)
	signal.Ignore(syscall.SIGPIPE) // a log that nobody reads is no reason to leave the fabric
	// Go would end a crash, or the watchdog's SIGABRT, with status 2. That means a bad file, which systemd does not retry.
	debug.SetTraceback("crash")
	cores.Reserve()
	if os.Getenv("GOGC") == "" {
		process.PaceCollector()
	}
	open, err := fabric.opener(p.Config)
	if err != nil {
		return err
	}
	state, err := fabric.stateDir(p.Config)
	if err != nil {
		return err
	}
	defer state.Close()
	if p, err = p.Resume(state); err != nil {
		return exit.BadInput(err)
	}
	logs, err := logging.Open(p.Config, os.Stderr)
	if err != nil {
		return err
	}
	defer logs.Close()
	if top := statedir.Path(p.Config.StateDir); state.Path() != "" && state.Path() != top {
		logs.Logger.Info("the files in " + top + " are another port's, so this manager keeps its own in " + state.Path())
	}
	open, endCapture, err := capture.tap(open, func(err error) { logs.Logger.Warn(err.Error()) })
	if err != nil {
		return err
	}
	defer endCapture()
	m := metrics.New()
	services := process.Services{
		Log: logs.Logger, Metrics: m, Status: status.New(logs.Logger, m), State: state,
		Counters: new(perfmgr.Monitor), Open: open.toManage, OpenReadOnly: open.toRead, Flags: flags,
	}
	if err := services.Admit(p); err != nil {
		return exit.BadInput(err)
	}
	removePidfile, err := process.WritePidfile(p.Config.Pidfile)
	if err != nil {
		return err
	}
	defer removePidfile()
	listeners, err := control.Listen(p.Config) // first, so that a busy port leaves the fabric untouched
	if err != nil {
		return err
	}
	if services.Etcd, err = fabric.etcd(p.Config); err != nil {
		return exit.BadInput(err)
	}
	if services.Etcd != nil {
		logs.Logger.Info("sharing state through etcd at " + strings.Join(p.Config.Etcd.Endpoints, ","))
	}
	manager, err := actors.Start(services, p)
	if err != nil {
		return err
	}
	defer manager.Stop()
	server := control.Serve(control.Daemon{
		Status: services.Status, Metrics: m, Commands: manager, Logs: logs, Counters: services.Counters,
		SA: manager.Administrator(), Shared: manager.Shared(), Listeners: listeners, State: state, Stdin: os.Stdin, Stdout: os.Stdout,
	})
	defer server.Close()
	process.Ready()
	return await(manager, server, signals, logs)
}

// await serves signals until the manager ends or is told to stop.
func await(manager process.Manager, server *control.Server, signals <-chan os.Signal, logs *logging.Logs) error {
	for {
		select {
		case err := <-manager.Ended():
			return err
		case received := <-signals:
			switch received {
			case syscall.SIGHUP:
				server.Hangup()
			case syscall.SIGUSR1:
				if err := logs.Reopen(); err != nil {
					logs.Logger.Error("the log file cannot be reopened", zap.Error(err))
				}
			default:
				logs.Logger.Info("stopping", zap.Stringer("signal", received))
				resigning, cancel := context.WithTimeout(context.Background(), resignTime)
				defer cancel()
				return manager.Resign(resigning)
			}
		}
	}
}
