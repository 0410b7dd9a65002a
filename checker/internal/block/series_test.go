package block

import "flag"

var fullSeries = flag.Bool("series.full", false, "check ten times as many random histories")

// scaled gives a count of the full series for this one.
func scaled(full int) int {
	if *fullSeries {
		return full
	}
	return full / 10
}
