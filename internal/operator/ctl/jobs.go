package ctl

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft-sm/weft/internal/operator/api"
)

func (c *client) jobCommands() []*cobra.Command {
	add := command("add NAME HOSTLIST...", "Fit routes to a job, and wait until they are installed", 2, -1, func(cmd *cobra.Command, args []string) error {
		query := withFlags(cmd, named([]string{args[0], strings.Join(args[1:], ",")}, "name", "hostlist"))
		_, err := request(c, cmd, http.MethodPost, "job/add", query, func(w io.Writer, added api.JobAdded) { printOutcome(w, added.Outcome) })
		return err
	})
	add.Flags().Bool("exclusive", false, "take older jobs on any of its servers to have ended")
	add.Flags().Bool("skip-unknown", false, "leave out the servers that have no adapter in the fabric")
	job := parent("job", "Fit routes to the jobs that run, and list their predicted shares", help)
	job.Long = job.Short + ".\n\nA HOSTLIST such as gpu[001-064] names servers in rank order. A server is all the adapters whose description\n" +
		"starts with its name. A share is the part of its adapters' rate that a job's busiest link leaves it, in a model of link load."
	job.AddCommand(add,
		command("remove NAME...", "Forget jobs; no route moves", 1, -1, c.post("job/remove", "name")),
		command("show NAME", "List the bad and congested links on a job's routes", 1, 1, get(c, "job", printJobView, "name")),
		command("list [SERVER|SWITCH|NODE:PORT]", "List the jobs, or those that use a place", 0, 1, get(c, "jobs", printJobs, "place")))
	return []*cobra.Command{job}
}

func printJobs(w io.Writer, jobs []api.Job) {
	rows(w, "NAME\tSERVERS\tADAPTERS\tRING\tALL-TO-ALL\tLIMITED BY\tHOSTS", jobs, func(w io.Writer, j api.Job) {
		adapters, shares := strconv.Itoa(j.Adapters), "-\t-\t-"
		if j.Absent > 0 {
			adapters += fmt.Sprintf(" (%d absent)", j.Absent)
		}
		if p := j.Predicted; p != nil {
			shares = fmt.Sprintf("%.2f\t%.2f\t%s", p.Ring.Share, p.AllToAll.Share, p.Limit())
		}
		fmt.Fprintf(w, "%s\t%d\t%s\t%s\t%s\n", j.Name, j.Servers, adapters, shares, j.Hosts)
	})
}
