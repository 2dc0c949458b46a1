// Package server is the Drone server's side of a stage: polling, reports, logs
// and cancellation. It talks to that server, and keeps logs on disk until they are stored there.
//
// # When a report keeps failing
//
// A step's reports, log and card are tried for as long as the stage lives. While the
// server or its database is down, nothing is cut. If the server takes other requests:
//
//   - A log that is too large is halved until it is taken. After a minute of any other
//     failure, halves are tried down to 64 KiB, and the step's result goes ahead of its log.
//   - A report is tried without four-byte characters, then in ASCII, and then with a fixed error.
//   - A card is given up after a minute. MySQL drops one of 64 KiB or more without an error.
//   - Once the stage has ended, a log or a step's report is given up after two minutes.
//
// # Steps' IDs
//
// The protocol tells them only in the answer to the steps' announcement. If that is lost,
// they are read from the API of the server's pages, which works only for a public
// repository on a server that is not in private mode. Otherwise the stage fails.
//
// # Reading a stage's details
//
// Each read can do harm, as version.go explains. After the first, they are read again only:
//
//   - after a conflict, if an earlier answer was lost or an inherited version is not exact;
//   - after a conflict on a step of a stage that is alive;
//   - after a read that failed;
//   - by a successor that needs a new pod, lacks some of the pod's inputs, or finds a Lease with no steps;
//   - by a successor whose lease ran out over a minute ago, since the server may have another database by then.
package server
