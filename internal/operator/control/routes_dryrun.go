package control

import (
	"cmp"
	"context"
	"net/url"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/operator/inspect"
	"github.com/weft-sm/weft/internal/sm/forecast"
	"github.com/weft-sm/weft/internal/sm/jobs"
	"github.com/weft-sm/weft/internal/sm/linkpolicy"
	"github.com/weft-sm/weft/internal/text/exit"
)

// An intent makes a command's checks, and enters in a change what the command would do.
type intent func(f *inspect.Fabric, q url.Values, c *forecast.Change) error

// action is command for one that takes dry_run.
func (s *Server) action(usage, about string, do func(context.Context, url.Values) (string, error), intend intent) route {
	return change(usage, about, func(ctx context.Context, q url.Values) (answer api.Action, err error) {
		if !isOn(q, "dry_run") {
			answer.Message, err = do(ctx, q)
			return answer, err
		}
		s.forecasting.Lock() // each may need as much memory as all the tables
		defer s.forecasting.Unlock()
		f := s.fabric()
		c := f.Unchanged()
		c.Multicast, c.Jobs = !s.SA.Groups().Unused(), jobs.Rails(s.Shared, f.Subnet)
		if err := cmp.Or(ctx.Err(), intend(f, q, &c)); err != nil {
			return answer, err
		}
		answer.Message = "This is a dry run, and nothing has been changed."
		answer.Forecast, err = f.Forecast(c, jobs.List(s.Shared))
		return answer, err
	})
}

func (s *Server) intendDrain(f *inspect.Fabric, q url.Values, c *forecast.Change) error {
	e, err := placeOf(f, q.Get("place"))
	if err = cmp.Or(s.needTables(), err); err != nil {
		return err
	}
	c.Unused = append(c.Unused, f.Place(e))
	return exit.BadInput(linkpolicy.CheckDrain(s.Shared, f.Subnet, f.Place(e)))
}

func (s *Server) intendDisable(f *inspect.Fabric, q url.Values, c *forecast.Change) error {
	place, _, err := disabling(f, q)
	if err = cmp.Or(s.needTables(), err); err != nil {
		return err
	}
	c.Unused = append(c.Unused, place)
	c.Off, err = linkpolicy.CheckDisable(s.Shared, f.Subnet, place, false)
	return err
}

func (s *Server) intendReroute(_ *inspect.Fabric, _ url.Values, c *forecast.Change) error {
	c.Reroute = true
	return s.needTables()
}

func (s *Server) intendReload(_ *inspect.Fabric, _ url.Values, c *forecast.Change) (err error) {
	if c.Next, err = s.Commands.ReadPolicy(); err != nil {
		return exit.BadInput(err)
	}
	if s.State != nil {
		c.Book, _ = s.State.ReadOnly().LoadLIDs() // without it, only ports that are away lose their claims
	}
	return nil
}
