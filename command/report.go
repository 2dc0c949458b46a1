package command

import "github.com/alecthomas/kingpin/v2"

func registerReport(*kingpin.Application, streams) {}
