package title

import "testing"

func TestWhatVariesIsLeftOut(t *testing.T) {
	for reason, want := range map[string]string{
		"the log ends with 1 request unanswered, so it is cut; look there": "the log ends with N requests unanswered",
		"the log ends with 1,024 requests unanswered: why":                 "the log ends with N requests unanswered",
		"qcow2 at 0xc000123456 in /tmp/x1/d.img hung for 1m2.5s\nmore":     "qcow2 at N in d.img hung for N",
		"--storage data: no error was injected: make it longer":            "--storage data: no error was injected",
		"run 9f3a00c1d2e4b5a6 took 20ms":                                   "run N took N",
	} {
		if got := OfReason(reason); got != want {
			t.Errorf("%q: got %q, want %q", reason, got, want)
		}
	}
}
