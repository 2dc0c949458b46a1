package command

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// onSignals returns two contexts. The first signal to stop cancels the first, and the next signal the second.
func onSignals() (first, second context.Context, stopListening func()) {
	first, endFirst := context.WithCancel(context.Background())
	second, endSecond := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		<-signals
		endFirst()
		<-signals
		endSecond()
	}()
	return first, second, func() { signal.Stop(signals); close(signals) }
}
