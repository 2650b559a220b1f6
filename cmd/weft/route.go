package main

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/internal/operator/offline"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/policy/routefiles"
	"github.com/weft-sm/weft/internal/text/exit"
)

func newRouteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "route TOPOLOGY",
		Short: "Route a topology without a fabric, and report time and quality",
		Long: "Route computes and verifies the tables that weft run would install. TOPOLOGY is the output of\n" +
			"ibnetdiscover or iblinkinfo, opensm-subnet.lst, a file in ibsim's format, or a spec such as fattree3:24/cut=70.\n" +
			"It exits with status 1 if the tables would not bring the fabric up.",
		Example: "  weft route fattree3:24\n" +
			"  weft route fabric.topo -R updn -a roots.txt --dump-lfts lfts.dump\n" +
			"  weft route fabric.topo --fail spine-3 --fail leaf-7:21\n" +
			"  weft route fabric.topo --jobs jobs.txt\n" +
			"  weft route fabric.topo --judge dump_fts.txt --json",
		Args: cobra.ExactArgs(1),
	}
	var job offline.Job
	flags := config.BindRoutingFlags(cmd.Flags())
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object")
	cmd.Flags().StringVar(&job.DumpLFTs, "dump-lfts", "", "write the tables to `FILE`, for the file engine of weft or OpenSM")
	cmd.Flags().StringVar(&job.DumpDir, "dump-dir", "", "write the tables, the host order and the files for ibdmchk to `DIR`")
	cmd.Flags().StringArrayVar(&job.Fail, "fail", nil, "take out a `NODE`, or the cable at NODE:PORT, by name, description or GUID; may be repeated")
	cmd.Flags().StringArrayVar(&job.Judge, "judge", nil, "judge the tables that dump_fts, ibroute or OpenSM saved in `FILE`; may be repeated")
	cmd.Flags().StringVar(&job.Jobs, "jobs", "", "predict the shares of the jobs in `FILE`, a NAME and HOSTLIST on each line, with and without fitting")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, aboutConfig, err := config.Load(flags, nil)
		if err != nil {
			return exit.BadInput(err)
		}
		options, aboutFiles, err := routefiles.Load(c)
		if err != nil {
			return exit.BadInput(err)
		}
		say := func(kind string, lines ...string) {
			for _, line := range lines {
				fmt.Fprintln(cmd.ErrOrStderr(), kind+line)
			}
		}
		say("warning: ", append(aboutConfig, aboutFiles...)...)
		job.Topology, job.Options, job.LMC, job.NameMap = args[0], options, c.LMC, c.NodeNameMapName
		report, err := job.Run()
		if err != nil {
			return err
		}
		if *asJSON {
			return cmp.Or(json.NewEncoder(cmd.OutOrStdout()).Encode(report), report.Err())
		}
		say("", report.Notes...)
		say("warning: ", report.Warnings...)
		return cmp.Or(report.WriteTable(cmd.OutOrStdout()), report.Err())
	}
	return cmd
}
