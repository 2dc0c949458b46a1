// Package e2e tests the runner's binary from outside, on a real cluster. Its
// tests have the build tag e2e: run them with scripts/test e2e. Package harness
// says how to write one.
package e2e
