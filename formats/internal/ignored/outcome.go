package ignored

import (
	"regexp"
	"slices"
	"strings"

	"github.com/stampede/stampede/formats/internal/edn"
)

// reports lists, by squashed name, the keys in which other programs tell how an operation ended.
var reports = map[string]func(edn.Value) (failed bool){}

func init() {
	for names, failed := range map[string]func(edn.Value) bool{
		"ok isok success issuccess successful succeeded acked ack acknowledged committed applied swapped completed done":  deniesSuccess,
		"status statuscode httpstatus httpcode code rc returncode retcode exitcode sqlstate":                              badStatus,
		"error errors err errno errmsg errormessage errormsg errorcode errcode iserror exception exc fail failed failure": namesError,
		"timeout timedout aborted cancelled canceled unknown indeterminate":                                               isTrue,
		"result res ret retval returned type state response reply reason":                                                 soundsBad,
	} {
		for _, name := range strings.Fields(names) {
			reports[name] = failed
		}
	}
}

// CheckOutcome fails a line with no "outcome" that reports a failure under
// another name, since to take that for a success would accuse the system.
func CheckOutcome(r *edn.Record) {
	for name, value := range r.Unread() {
		if failed := reports[squash(name)]; failed != nil && failed(value) {
			r.Failf(`%.40q is %s, but "outcome" is missing and would be "ok": give it as "ok", "fail" or "unknown"`, name, value.Brief())
		}
	}
}

var (
	goodWords = []string{"true", "yes", "ok", "okay", "success", "succeeded", "successful", "done", "complete", "completed", "committed", "acked", "good"}
	noWords   = []string{"", "false", "no", "none", "null", "nil", "<nil>", "0"}
	goodCode  = regexp.MustCompile(`^(0+|2\d\d)( |$)`)
	badWords  = regexp.MustCompile(`fail|err|time.?out|timed.?out|unknown|abort|refus|reject|cancel|conflict|mismatch|unavail|indeterm|exception|^(false|info|eio|enospc)$`)
)

func deniesSuccess(v edn.Value) bool {
	// A number above 0 may be the time of an acknowledgement, or a count of them.
	n, _ := v.Uint()
	return n == 0 && !slices.Contains(goodWords, v.Name())
}

func badStatus(v edn.Value) bool {
	return v.Given() && (v.Kind() != edn.String || v.Name() != "") && !slices.Contains(goodWords, v.Name()) && !goodCode.MatchString(v.Name())
}

func namesError(v edn.Value) bool {
	// A list or a map has no name, and is longer than 1 unless it is empty.
	return len(v) > 1 || v.Name() == "true" || !slices.Contains(noWords, v.Name()) && v.Name() != "ok" && v.Name() != "success"
}

func isTrue(v edn.Value) bool { return v.Name() == "true" || v.Name() == "yes" || v.Name() == "1" }

func soundsBad(v edn.Value) bool {
	n, _ := v.Int()
	return n < 0 || badWords.MatchString(v.Name())
}
