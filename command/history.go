package command

import "github.com/alecthomas/kingpin/v2"

func registerHistory(*kingpin.Application, streams) {}
