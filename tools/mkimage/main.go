// Mkimage packs static Linux binaries of the runner into one multi-platform OCI
// image, with no Docker daemon and no base image. scripts/release runs it. It
// reads the files that it is given, and writes only to the directory or the
// registry that a flag names.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"time"
)

type options struct {
	binaries     []string
	version      string
	created      int64
	layout, push string
}

func main() {
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "mkimage:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	o, err := parse(args)
	if err != nil {
		return err
	}
	index, err := release{o.version, time.Unix(o.created, 0).UTC()}.index(o.binaries)
	if err != nil {
		return err
	}
	if o.layout != "" {
		if err := writeLayout(index, o.layout, tagOf(o.version), out); err != nil {
			return err
		}
	}
	if o.push != "" {
		return push(ctx, index, o.push, tagOf(o.version), out)
	}
	return nil
}

func parse(args []string) (options, error) {
	var o options
	flags := flag.NewFlagSet("mkimage [flags] BINARY...", flag.ContinueOnError)
	flags.StringVar(&o.version, "version", "dev", "the image's version, and its tag where --push names none")
	flags.Int64Var(&o.created, "created", 0, "the image's date, in Unix seconds")
	flags.StringVar(&o.layout, "layout", "", "write an OCI layout to this directory")
	flags.StringVar(&o.push, "push", "", "push to this repository or tag")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	o.binaries = flags.Args()
	if len(o.binaries) == 0 {
		return o, errors.New("nothing to pack: give one binary for each architecture")
	}
	if o.layout == "" && o.push == "" {
		return o, errors.New("the image has nowhere to go: give --layout or --push")
	}
	return o, nil
}
