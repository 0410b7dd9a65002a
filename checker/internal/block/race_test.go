//go:build race

package block

// share divides the long series under the race detector, which makes them ten times slower and has little to find in them.
const share = 10
