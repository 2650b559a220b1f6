package main

import "github.com/weft-sm/weft/internal/ctl"

func init() { commands = append(commands, ctl.NewCommand) }
