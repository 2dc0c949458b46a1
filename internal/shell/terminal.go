package shell

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
	"k8s.io/client-go/tools/remotecommand"
)

const (
	// sizeEvery is how often the terminal's size is read. Not every system has a signal for a change.
	sizeEvery = 100 * time.Millisecond
	// resetModes undoes what an editor or a prompt leaves when it is cut off: the alternate screen, a hidden cursor, bracketed
	// paste, mouse reports, application keys, colours and a scrolling region. It ends on the last row, where nothing is overwritten.
	resetModes = "\x1b[?1047l\x1b[?25h\x1b[?2004l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1l\x1b>\x1b[0m\x1b[r\x1b[999;1H"
)

// Terminal is the one that a person has started the command in. It serves one shell at a time.
type Terminal struct {
	in, out *os.File
	// keys gives what is typed. A read of a terminal cannot be given up, so one reader serves all shells.
	keys func() <-chan []byte
}

// TerminalOf gives nil unless both streams are a terminal.
func TerminalOf(in io.Reader, out io.Writer) *Terminal {
	inFile, _ := in.(*os.File)
	outFile, _ := out.(*os.File)
	if inFile == nil || outFile == nil || !term.IsTerminal(int(inFile.Fd())) || !term.IsTerminal(int(outFile.Fd())) {
		return nil
	}
	return &Terminal{in: inFile, out: outFile, keys: sync.OnceValue(func() <-chan []byte { return readKeys(inFile) })}
}

func readKeys(in io.Reader) <-chan []byte {
	keys := make(chan []byte)
	go func() {
		defer close(keys)
		for {
			typed := make([]byte, 4096)
			n, err := in.Read(typed)
			if err != nil {
				return
			}
			keys <- typed[:n]
		}
	}()
	return keys
}

// lend gives the terminal to run, in raw mode, and restores it however run ends.
func (t *Terminal) lend(ctx context.Context, run func(remotecommand.StreamOptions) error) error {
	before, err := term.MakeRaw(int(t.in.Fd()))
	if err != nil {
		return fmt.Errorf("cannot set the terminal up: %w", err)
	}
	defer func() { _ = term.Restore(int(t.in.Fd()), before) }() // it fails only for a terminal that is gone
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	input, feed := io.Pipe()
	defer input.Close()
	go t.copyKeys(ctx, feed)

	err = run(remotecommand.StreamOptions{Stdin: input, Stdout: t.out, Tty: true, TerminalSizeQueue: &sizes{of: t.out, done: ctx.Done()}})
	if err != nil {
		_, _ = io.WriteString(t.out, resetModes+"\r\n")
	}
	return err
}

func (t *Terminal) copyKeys(ctx context.Context, to io.Writer) {
	for {
		select {
		case typed, open := <-t.keys():
			if !open {
				return
			}
			_, _ = to.Write(typed) // it fails only once the shell has ended
		case <-ctx.Done():
			return
		}
	}
}

// sizes gives a terminal's size, and then each new one.
type sizes struct {
	of   *os.File
	done <-chan struct{}
	last remotecommand.TerminalSize
}

func (s *sizes) Next() *remotecommand.TerminalSize {
	for {
		width, height, err := term.GetSize(int(s.of.Fd()))
		size := remotecommand.TerminalSize{Width: uint16(width), Height: uint16(height)}
		if err == nil && size != s.last {
			s.last = size
			return &size
		}
		select {
		case <-time.After(sizeEvery):
		case <-s.done:
			return nil
		}
	}
}
