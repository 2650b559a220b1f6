package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/weft-sm/weft/internal/telemetry/version"
)

// overview is the body of weft(8), in Markdown.
const overview = `weft discovers, addresses and routes an InfiniBand fabric, repairs it when links fail,
and answers the hosts' path and multicast queries. It takes OpenSM's flags and reads OpenSM's files.
**weft run** is the daemon, and **weft ctl** talks to it. The manual is in /usr/share/doc/weft.

# FILES
**/etc/opensm/opensm.conf**
: Options. Flags override them.

**/etc/default/weft**
: Flags for the units weft.service and weft@GUID.service.

**/var/cache/opensm**
: The state directory, unless --state-dir or OSM_CACHE_DIR names another. It holds guid2lid and the control socket.

# SIGNALS
SIGHUP reloads every file. SIGUSR1 reopens the log. SIGTERM and SIGINT hand the fabric to a standby and stop.

# EXIT STATUS
0 is success, 1 a job that failed, and 2 bad usage or input.`

func newManualCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "manual DIR",
		Short:  "Write the man pages, for packaging",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cmd.Root().DisableAutoGenTag, cmd.Root().Long = true, overview
			return doc.GenManTree(cmd.Root(), &doc.GenManHeader{Section: "8", Manual: "weft", Source: "weft " + version.String()}, args[0])
		},
	}
}
