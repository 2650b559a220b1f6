package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/sim/server"
	"github.com/weft-sm/weft/internal/operator/saved"
	"github.com/weft-sm/weft/internal/operator/simconsole"
	"github.com/weft-sm/weft/internal/policy/cores"
	"github.com/weft-sm/weft/internal/text/exit"
)

func newSimCommand() *cobra.Command {
	var fabric sim.Options
	var serving server.Options
	c := &fabric.Conditions
	cmd := &cobra.Command{
		Use:   "sim TOPOLOGY",
		Short: "Serve a simulated fabric to programs built for ibsim",
		Long: "Serve the embedded fabric over ibsim's socket protocol, at $IBSIM_SOCKNAME.\n" +
			"TOPOLOGY is a file, one that weft audit saved, or a spec such as fattree3:12.\nCommands are read from standard input:\n\n" + simconsole.Help() + "Quit",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case min(c.Latency, c.Jitter, c.ServiceTime, c.ForwardTime) < 0 || min(c.QueueDepth, serving.Retries) < 0:
				return exit.BadInput(errors.New("times, --queue-depth and --retries cannot be negative"))
			case !(c.Loss >= 0 && c.Loss <= 1 && c.Duplication >= 0 && c.Duplication <= 1):
				return exit.BadInput(errors.New("--loss and --duplication are chances from 0 to 1"))
			case serving.Timeout <= 0:
				return exit.BadInput(errors.New("--timeout must be above zero"))
			}
			serving.Punctual = c.Latency+c.Jitter+c.ServiceTime+c.ForwardTime > 0
			return serveSim(cmd, args[0], fabric, serving)
		},
	}
	flags := cmd.Flags()
	flags.DurationVar(&c.Latency, "latency", 0, "delay for each cable crossed")
	flags.DurationVar(&c.Jitter, "jitter", 0, "most random delay added to a one-way trip")
	flags.DurationVar(&c.ServiceTime, "service-time", 0, "time a node takes to answer an SMP")
	flags.DurationVar(&c.ForwardTime, "forward-time", 0, "time a switch takes to pass on a directed-route SMP")
	flags.IntVar(&c.QueueDepth, "queue-depth", 0, "SMPs that may wait at a busy node (default no limit)")
	flags.Float64Var(&c.Loss, "loss", 0, "chance, from 0 to 1, that a one-way trip is lost")
	flags.Float64Var(&c.Duplication, "duplication", 0, "chance, from 0 to 1, that a MAD arrives twice")
	flags.Uint64Var(&fabric.Seed, "seed", 0, "seed for every random choice")
	flags.DurationVar(&serving.Timeout, "timeout", 200*time.Millisecond, "how long each try of a client's request waits")
	flags.IntVar(&serving.Retries, "retries", 3, "tries after the first, before a request comes back as timed out")
	return cmd
}

func serveSim(cmd *cobra.Command, name string, options sim.Options, serving server.Options) error {
	read, err := saved.Load(name)
	if err != nil {
		return exit.BadInput(err)
	}
	cores.Reserve()
	// The diagnostics never ask for extended speeds, and would show every fast link as QDR.
	options.Device = func(_ int32, d *sim.Device) { d.WithholdsSpeeds = false }
	fabric, cables, err := read.Simulate(options)
	if err != nil {
		return exit.BadInput(err)
	}
	defer fabric.Close()
	console := simconsole.New(fabric, cables)
	serving.Locate = console.Locate
	s, err := server.Listen(fabric, serving)
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Network simulator ready: %d nodes.\n", len(cables.Nodes))

	ctx, quit := context.WithCancel(cmd.Context())
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	go func() {
		if asked, err := console.Serve(cmd.InOrStdin(), cmd.OutOrStdout()); asked {
			quit()
		} else if err != nil {
			fmt.Fprintln(cmd.ErrOrStderr(), "the console has stopped:", err)
		}
	}()
	<-ctx.Done()
	quit()
	return s.Close()
}
