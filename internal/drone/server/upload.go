package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"net"
	"net/http"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/logtail"
)

// uploader stores one step's log and card.
type uploader struct {
	stage  *remoteStage
	slots  slots
	stepID int64
}

// log stores the log, or as much of its end as the server takes. It calls
// refused whenever a healthy server has taken none of it for longRetry.
func (u uploader) log(ctx context.Context, tail *logtail.Tail, refused func()) error {
	limit, failed := int64(logtail.MaxSize), false
	try := func(ctx context.Context) error {
		if failed && tail.Size() > smallUpload {
			// Encoding a long log again is wasted on a server that is down.
			if err := u.stage.probe(ctx); isTransient(err) {
				return err
			}
		}
		err := u.sendLog(ctx, tail, limit)
		for isTooLarge(err) && min(limit, tail.Size()) > 1 {
			limit = min(limit, tail.Size()) / 2
			err = u.sendLog(ctx, tail, limit)
		}
		failed = true
		return err
	}
	// A proxy or a database may refuse a large log with any error. If the halves
	// fail too, size is not the cause, and the next try is with the whole again.
	tryHalves := func(ctx context.Context) error {
		err := u.sendLog(ctx, tail, limit)
		for size := min(limit, tail.Size()); size > smallUpload && (isTransient(err) || isTooLarge(err)); size /= 2 {
			err = u.sendLog(ctx, tail, size/2)
		}
		if isTransient(err) {
			refused()
		}
		return err
	}
	return u.stage.deliver(ctx, try, tryHalves)
}

func (u uploader) sendLog(ctx context.Context, tail *logtail.Tail, limit int64) error {
	return u.send(ctx, min(limit, tail.Size()), func() (request, error) {
		return request{method: http.MethodPost, path: stepPath(u.stepID) + "/logs/upload", body: encodeLines(tail.Stored(limit))}, nil
	})
}

// cardLost is a card for which the runner had no space.
type cardLost struct{ error }

func (e cardLost) Error() string { return "a card was left out: " + e.error.Error() }

func isCardLost(err error) bool { return errors.As(err, new(cardLost)) }

// card stores the card, and gives its schema.
func (u uploader) card(ctx context.Context, card *logtail.Tail) (schema string, err error) {
	build := func() (request, error) {
		text, err := card.Text()
		if err != nil {
			return request{}, cardLost{err}
		}
		var input drone.CardInput
		err = json.Unmarshal([]byte(text), &input)
		schema = input.Schema
		return request{method: http.MethodPost, path: stepPath(u.stepID) + "/card", body: encode(input)}, err
	}
	err = u.stage.deliver(ctx, func(ctx context.Context) error {
		err := u.send(ctx, card.Size(), build)
		if answerOf(err).Status == http.StatusNotFound && u.stage.rpc.ping(ctx) == nil {
			return errNoCards
		}
		return err
	}, func(context.Context) error { return errCardRefused })
	return schema, err
}

var (
	errNoCards     = errors.New("this Drone server knows no cards")
	errCardRefused = errors.New("the Drone server has failed on it for a minute, while it takes other requests")
)

func (u uploader) send(ctx context.Context, size int64, build func() (request, error)) error {
	if size > smallUpload {
		return u.stage.writeInSlot(ctx, u.slots, build)
	}
	return u.stage.writeInSlot(ctx, make(slots, 1), build)
}

// encodeLines gives a JSON array in pieces, as one buffer would be copied each time that it grows.
func encodeLines(lines iter.Seq[drone.Line]) (body net.Buffers) {
	const pieceSize = 32 << 10
	piece := bytes.NewBufferString("[")
	encoder := json.NewEncoder(piece)
	encoder.SetEscapeHTML(false)
	separator := ""
	for line := range lines {
		piece.WriteString(separator)
		separator = ","
		_ = encoder.Encode(&line) // a line cannot fail to encode
		if piece.Len() >= pieceSize {
			body = append(body, bytes.Clone(piece.Bytes()))
			piece.Reset()
		}
	}
	return append(body, append(piece.Bytes(), ']'))
}
